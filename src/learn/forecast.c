#include "learn/forecast.h"

#include <math.h>

enum { NEAREST = 40, LATEST = 8 };
enum carry { CARRY_UNCHANGED, CARRY_POWER, CARRY_LINE, CARRY_COUNT };

/* Pulls a slope towards zero while x has hardly varied. */
#define RIDGE 0.05

struct window {
    const struct sample *samples;
    const uint16_t *picked;
    size_t count;
};

/* For the least-squares line of v on u. */
struct moments {
    double mean_u, mean_v, uu, uv;
};

struct sample sample_of(double x, double y, double seconds)
{
    return (struct sample){x, y, seconds, log(x), log(y), log(seconds)};
}

static double clamp(double value, double low, double high)
{
    return value < low ? low : value > high ? high : value;
}

static double field(const struct window *window, size_t i, size_t offset)
{
    return *(const double *)((const char *)&window->samples[window->picked[i]] + offset);
}

#define MOMENTS(window, u, v)                                                                      \
    moments(window, offsetof(struct sample, u), offsetof(struct sample, v))

static inline struct moments moments(const struct window *window, size_t u, size_t v)
{
    struct moments m = {0};
    for (size_t i = 0; i < window->count; i++) {
        m.mean_u += field(window, i, u);
        m.mean_v += field(window, i, v);
    }
    m.mean_u /= (double)window->count;
    m.mean_v /= (double)window->count;
    for (size_t i = 0; i < window->count; i++) {
        double du = field(window, i, u) - m.mean_u;
        m.uu += du * du;
        m.uv += du * (field(window, i, v) - m.mean_v);
    }
    return m;
}

/* Nearest first, and of equals the newest. */
static void find_nearest(const struct sample *samples, size_t count, double log_x,
                         uint16_t nearest[NEAREST])
{
    double distances[NEAREST] = {0};
    size_t found = 0;
    for (size_t i = count; i-- > 0;) {
        double distance = fabs(samples[i].log_x - log_x);
        if (found == NEAREST && distance >= distances[NEAREST - 1])
            continue;
        size_t at = found < NEAREST ? found++ : NEAREST - 1;
        for (; at && distances[at - 1] > distance; at--) {
            distances[at] = distances[at - 1];
            nearest[at] = nearest[at - 1];
        }
        distances[at] = distance;
        nearest[at] = (uint16_t)i;
    }
}

/* Waste is memory times time, so a task that ran long for its size counts for more. Returns the
 * time expected at log_x. */
static double weigh_by_time(const struct window *all, double log_x, float *weights)
{
    struct moments m = MOMENTS(all, log_x, log_seconds);
    double slope = m.uv / (m.uu + RIDGE), sum = 0;
    for (size_t i = 0; i < all->count; i++) {
        const struct sample *s = &all->samples[i];
        double surprise = s->log_seconds - m.mean_v - slope * (s->log_x - m.mean_u);
        weights[i] = expf((float)clamp(surprise, -2, 2));
        sum += weights[i];
    }
    return exp(m.mean_v + clamp(slope, 0, 2) * (log_x - m.mean_u)) * sum / (double)all->count;
}

static void carry(const struct window *window, double steepest, double x, struct cloud *clouds)
{
    struct moments logs = MOMENTS(window, log_x, log_y), plain = MOMENTS(window, x, y);
    double exponent = clamp(logs.uv / (logs.uu + RIDGE), 0, steepest);
    /* Neither the slope nor the intercept of the line may be negative. */
    double slope = clamp(plain.uv / (plain.uu + RIDGE * plain.mean_u * plain.mean_u), 0,
                         plain.mean_v / plain.mean_u);
    double intercept = fmax(plain.mean_v - slope * plain.mean_u, 0), log_x = log(x);
    for (size_t i = 0; i < window->count; i++) {
        const struct sample *s = &window->samples[window->picked[i]];
        double ratio = (intercept + slope * x) / (intercept + slope * s->x);
        clouds[CARRY_UNCHANGED].log_y[i] = (float)s->log_y;
        clouds[CARRY_POWER].log_y[i] = (float)(s->log_y + exponent * (log_x - s->log_x));
        clouds[CARRY_LINE].log_y[i] = (float)(s->log_y + logf((float)ratio));
    }
}

/* Returns the weighted mean absolute deviation. */
static double summarise(struct cloud *cloud, const struct window *window, const float *weights)
{
    double sum = 0, mean = 0, deviation = 0;
    float top = -INFINITY;
    for (size_t i = 0; i < window->count; i++)
        sum += weights[window->picked[i]];
    for (size_t i = 0; i < window->count; i++) {
        cloud->weight[i] = weights[window->picked[i]] * (float)(1 / sum);
        mean += (double)weights[window->picked[i]] * cloud->log_y[i];
        top = MAX(top, cloud->log_y[i]);
    }
    cloud->count = window->count;
    cloud->mean = mean / sum;
    cloud->top = top;
    for (size_t i = 0; i < window->count; i++)
        deviation += cloud->weight[i] * fabs(cloud->log_y[i] - cloud->mean);
    return deviation;
}

void forecast_make(struct forecast *forecast, const struct kernel_tuning *tuning,
                   const struct sample *samples, size_t count, size_t known, double x)
{
    uint16_t in_order[FORECAST_MAX_SAMPLES] = {0}, nearest[NEAREST] = {0};
    float weights[FORECAST_MAX_SAMPLES] = {0};
    for (size_t i = 0; i < count; i++)
        in_order[i] = (uint16_t)i;
    find_nearest(samples, count, log(x), nearest);
    const struct window windows[] = {
        {samples, in_order, count},
        {samples, in_order + count - MIN(count, LATEST), MIN(count, LATEST)},
        {samples, nearest, MIN(count, 5)},
        {samples, nearest, MIN(count, 14)},
        {samples, nearest, MIN(count, NEAREST)},
    };
    forecast->seconds = weigh_by_time(&windows[0], log(x), weights);
    double least = tuning->floor + tuning->newness / pow((double)known, 1.5);
    for (size_t w = 0; w < ARRAY_LEN(windows); w++) {
        carry(&windows[w], tuning->steepest, x, &forecast->clouds[w * CARRY_COUNT]);
        double root = cbrt((double)windows[w].count);
        for (size_t c = w * CARRY_COUNT; c < (w + 1) * CARRY_COUNT; c++) {
            double spread = summarise(&forecast->clouds[c], &windows[w], weights) / root;
            forecast->width[2 * c] = least + tuning->narrow * spread;
            forecast->width[2 * c + 1] = least + tuning->wide * spread;
        }
    }
}

/* The kernel's density is (2 + z^2)^-1.5 / width. */
double forecast_density(const struct forecast *forecast, int expert, double log_y)
{
    const struct cloud *cloud = &forecast->clouds[expert / 2];
    float scale = (float)(1 / forecast->width[expert]), sum = 0;
    for (size_t i = 0; i < cloud->count; i++) {
        float z = ((float)log_y - cloud->log_y[i]) * scale, q = 2 + z * z;
        sum += cloud->weight[i] / (q * sqrtf(q));
    }
    return sum * scale;
}

/* The probability that the distribution exceeds z. */
static double tail(double z)
{
    return (1 - z / sqrt(2 + z * z)) / 2;
}

void forecast_add_tails(const struct forecast *forecast, int expert, double share, const double *at,
                        size_t count, double *above)
{
    const struct cloud *cloud = &forecast->clouds[expert / 2];
    double scale = 1 / forecast->width[expert];
    for (size_t i = 0; i < cloud->count; i++)
        for (size_t k = 0; k < count; k++)
            above[k] += share * cloud->weight[i] * tail((at[k] - cloud->log_y[i]) * scale);
}
