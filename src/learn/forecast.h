/* forecast: what past tasks say about the next one's use of memory or time. Pure.
 *
 * All is in logarithms, since use varies by factors. With x a task's size and y its use:
 *
 * - A window picks past tasks: the 5, 14 or 40 nearest in x, the latest 8, or all.
 * - A carry moves each of their y to the new x: unchanged, along the window's power law, or along
 *   its straight line. The moved values are a cloud of what the new y might be.
 * - A kernel, narrow or wide, smooths the cloud into a distribution. It is Student's t with two
 *   degrees of freedom, whose heavy tail is the only safety margin.
 *
 * Each combination is an expert. learn/learner.h weighs them by how well they have done. */
#pragma once

#include "base/alloc.h"

enum {
    FORECAST_MAX_SAMPLES = 256,
    FORECAST_CLOUDS = 5 * 3,
    FORECAST_EXPERTS = FORECAST_CLOUDS * 2,
};

/* A finished task. All three are positive. */
struct sample {
    double x, y, seconds;
    double log_x, log_y, log_seconds;
};

struct sample sample_of(double x, double y, double seconds);

/* A kernel's width, in logs, is
 *     floor + newness / n^1.5 + (narrow or wide) * deviation / m^(1/3)
 * for n tasks known and m in the window. */
struct kernel_tuning {
    double floor, newness, narrow, wide;
    double steepest; /* the largest exponent of a power law */
};

struct cloud {
    float log_y[FORECAST_MAX_SAMPLES], weight[FORECAST_MAX_SAMPLES]; /* the weights sum to 1 */
    size_t count;
    double mean, top;
};

struct forecast {
    struct cloud clouds[FORECAST_CLOUDS]; /* expert e smooths cloud e / 2 */
    double width[FORECAST_EXPERTS];
    double seconds; /* how long the task is expected to take */
};

/* From 1 to FORECAST_MAX_SAMPLES samples, oldest first, of `known` in all. */
void forecast_make(struct forecast *forecast, const struct kernel_tuning *tuning,
                   const struct sample *samples, size_t count, size_t known, double x);
double forecast_density(const struct forecast *forecast, int expert, double log_y);
/* Adds share * P(log y > at[i]) to above[i]. */
void forecast_add_tails(const struct forecast *forecast, int expert, double share, const double *at,
                        size_t count, double *above);
