#include "learn/learner.h"

#include <math.h>
#include <string.h>

#include "base/show.h"

enum {
    KEPT =
        2 * FORECAST_MAX_SAMPLES, /* older ones serve to judge the experts as of a task's start */
    MAX_OUT = 16,
    CANDIDATES_BELOW = 20,
    CANDIDATES = 56,
};

#define MIN_STEP 1.15    /* between two rungs */
#define MIN_WEIGHT 0.03  /* experts below it are left out */
#define STRETCH_LOSS 0.1 /* a stretch is refused now and then, and the work is lost */
#define STRETCH_STEP_BEYOND 1.2
#define HIGH_RISK 0.05     /* of a final limit above `high` */
#define POOLED_EXCESS 1.03 /* of a limit that was raised in small steps, over the peak */

const struct learn_tuning learn_defaults = {
    .kernel = {.floor = 0.0003, .newness = 0.06, .narrow = 0.1, .wide = 0.38, .steepest = 2},
    .memory = 0.98,
    .sharpness = 0.6,
    .doubt = 0.05,
    .beyond = 0.15,
    .penalty_share = 0.15,
    .penalty_bytes = GIB,
    .penalty_byte_s = 20 * GIB,
    .penalty_max = 64,
};

struct learner {
    const struct learn_tuning *tuning;
    struct sample samples[KEPT]; /* the latest, oldest first */
    size_t count, known;
    double scores[FORECAST_EXPERTS];
    struct out {
        uint32_t task;
        struct sample sample;
    } out[MAX_OUT];
    size_t out_count;
};

/* The mixture for one task, at the requests worth considering. */
struct candidates {
    double request[CANDIDATES]; /* rising */
    double above[CANDIDATES];   /* P(y > request) */
    double expected;
    struct forecast forecast;
    double shares[FORECAST_EXPERTS];
};

struct learner *learner_new(const struct learn_tuning *tuning)
{
    struct learner *learner = xcalloc(1, sizeof *learner);
    learner->tuning = tuning;
    return learner;
}

void learner_free(struct learner **learner)
{
    free(STEAL(*learner));
}

size_t learner_known(const struct learner *learner)
{
    return learner->known;
}

static void judge_experts(struct learner *learner, const struct sample *outcome, size_t known_then)
{
    size_t since = learner->known - known_then;
    if (since >= learner->count) /* it was asked for blind: the experts take it as if it were new */
        since = 0;
    size_t end = learner->count - since, count = MIN(end, FORECAST_MAX_SAMPLES);
    struct forecast forecast;
    forecast_make(&forecast, &learner->tuning->kernel, learner->samples + end - count, count,
                  learner->known - since, outcome->x);
    for (int e = 0; e < FORECAST_EXPERTS; e++)
        learner->scores[e] = learner->tuning->memory * learner->scores[e] +
                             log(forecast_density(&forecast, e, outcome->log_y) + 0.01);
}

void learner_add(struct learner *learner, struct sample sample, size_t known_at_start)
{
    if (learner->count)
        judge_experts(learner, &sample, MIN(known_at_start, learner->known));
    if (learner->count == KEPT) {
        size_t dropped = KEPT / 8;
        learner->count -= dropped;
        memmove(learner->samples, learner->samples + dropped, learner->count * sizeof sample);
    }
    learner->samples[learner->count++] = sample;
    learner->known++;
}

static void forget_out(struct learner *learner, size_t i)
{
    memmove(&learner->out[i], &learner->out[i + 1],
            (--learner->out_count - i) * sizeof(struct out));
}

void learner_settle(struct learner *learner, uint32_t task)
{
    for (size_t i = learner->out_count; i-- > 0;)
        if (learner->out[i].task == task)
            forget_out(learner, i);
}

void learner_exceeded(struct learner *learner, uint32_t task, struct sample sample)
{
    learner_settle(learner, task);
    if (learner->out_count == MAX_OUT)
        forget_out(learner, 0);
    learner->out[learner->out_count++] =
        (struct out){task, sample_of(sample.x, sample.y * MIN_STEP, sample.seconds)};
}

/* The latest outcomes, then the tasks that are known to have exceeded their requests. */
static size_t gather(const struct learner *learner, struct sample *samples)
{
    size_t count = MIN(learner->count, FORECAST_MAX_SAMPLES - learner->out_count);
    memcpy(samples, learner->samples + learner->count - count, count * sizeof *samples);
    for (size_t i = 0; i < learner->out_count; i++)
        samples[count++] = learner->out[i].sample;
    return count;
}

/* Returns the best expert. */
static int weigh_experts(const struct learner *learner, double *shares)
{
    int best = 0;
    double sum = 0;
    for (int e = 0; e < FORECAST_EXPERTS; e++)
        best = learner->scores[e] > learner->scores[best] ? e : best;
    for (int e = 0; e < FORECAST_EXPERTS; e++) {
        double weight =
            exp(learner->tuning->sharpness * (learner->scores[e] - learner->scores[best]));
        sum += shares[e] = weight < MIN_WEIGHT ? 0 : weight;
    }
    for (int e = 0; e < FORECAST_EXPERTS; e++)
        shares[e] /= sum;
    return best;
}

/* In logs, densest around the top of the best expert's cloud, where the choice usually falls.
 * The preset is one of them, since peaks often stop just short of it. */
static void place_candidates(const struct cloud *cloud, const struct learner_query *query,
                             double *at)
{
    double depth = 1.5 * (cloud->top - cloud->mean), growth = 1, log_preset = log(query->preset);
    for (size_t i = 0; query->is_pooled && i < cloud->count; i++)
        depth = fmax(depth, cloud->top - cloud->log_y[i]);
    for (int k = 0; k < CANDIDATES_BELOW; k++) {
        double part = (double)(CANDIDATES_BELOW - k) / CANDIDATES_BELOW;
        at[k] = cloud->top - depth * part * part;
    }
    for (int k = CANDIDATES_BELOW; k < CANDIDATES; k++) {
        at[k] = cloud->top + 0.002 * (growth - 1);
        growth *= 1.25;
    }
    for (int k = 1; k < CANDIDATES; k++)
        if (at[k - 1] < log_preset && log_preset <= at[k])
            at[k] = log_preset;
}

/* Tasks of another size may be another thing altogether, which few samples cannot show. */
static void add_doubt(double share, double low, double high, const double *at, double *above)
{
    for (int k = 0; k < CANDIDATES; k++)
        above[k] = (1 - share) * above[k] + share * fmin(fmax((high - at[k]) / (high - low), 0), 1);
}

static bool look_out(const struct learner *learner, const struct learner_query *query,
                     struct candidates *candidates)
{
    struct sample samples[FORECAST_MAX_SAMPLES];
    size_t count = gather(learner, samples), known = MAX(learner->known, 1);
    if (!count)
        return false;
    struct forecast *forecast = &candidates->forecast;
    forecast_make(forecast, &learner->tuning->kernel, samples, count, known, query->x);
    double *shares = candidates->shares, at[CANDIDATES], largest = 0, largest_x = 0;
    const struct cloud *best = &forecast->clouds[weigh_experts(learner, shares) / 2];
    candidates->expected = exp(best->mean);
    memset(candidates->above, 0, sizeof candidates->above);
    for (size_t i = 0; i < count; i++) {
        largest = MAX(largest, samples[i].y);
        largest_x = MAX(largest_x, samples[i].x);
    }

    place_candidates(best, query, at);
    for (int e = 0; e < FORECAST_EXPERTS; e++)
        if (shares[e] > 0)
            forecast_add_tails(forecast, e, shares[e], at, CANDIDATES, candidates->above);
    double highest = fmax(log(fmax(query->preset, 1.35 * largest)), best->top + log(1.1));
    double doubt =
        learner->tuning->doubt + learner->tuning->beyond * fmax(log(query->x / largest_x), 0);
    add_doubt(fmin(doubt / pow((double)known, 1.5), 0.5), best->mean, highest, at,
              candidates->above);
    for (int k = 0; k < CANDIDATES; k++)
        candidates->request[k] = exp(at[k]);
    return true;
}

/* With nothing to go by, or past the last candidate. */
static struct prediction blind_advice(const struct learner_query *query)
{
    double step = query->stretches ? STRETCH_STEP_BEYOND : 2;
    return (struct prediction){.request =
                                   query->exceeded > 0 ? step * query->exceeded : query->preset};
}

/* P(y > request), between the candidates too. */
static double chance_above(const struct candidates *candidates, double request)
{
    double above = 1;
    for (int k = 0; k < CANDIDATES && candidates->request[k] <= request; k++)
        above = candidates->above[k];
    return fmax(above, 1e-12);
}

/* With S(r) = P(y > r), the expected cost of going on from a rung a that proved too low is
 *
 *     V(a) = min over r >= 1.15 a of  r (S(a) - S(r))  +  failure(r) S(r)  +  V(r)
 *
 * the request held by tasks that fit it, the price of those that do not, and the rungs above. */
struct retry_costs {
    const struct candidates *candidates;
    double failure[CANDIDATES], onward[CANDIDATES];
};

static int best_request(const struct retry_costs *costs, double from, double above_from,
                        double *cost)
{
    const struct candidates *candidates = costs->candidates;
    int best = -1;
    *cost = 4 * from * above_from; /* past the last candidate, about what doubling costs */
    for (int k = CANDIDATES - 1; k >= 0 && candidates->request[k] >= MIN_STEP * from; k--) {
        double total = candidates->request[k] * (above_from - candidates->above[k]) +
                       costs->failure[k] * candidates->above[k] + costs->onward[k];
        if (best < 0 || total < *cost) {
            best = k;
            *cost = total;
        }
    }
    return best;
}

/* By the cloud itself, since a kernel's heavy tail has no mean. */
static struct final_limit final_limit_in(const struct cloud *cloud, double first)
{
    double mean = 0, square = 0, weight_squares = 0;
    for (size_t i = 0; i < cloud->count; i++) {
        double y = expf(cloud->log_y[i]), weight = cloud->weight[i];
        double limit = y > first ? POOLED_EXCESS * y : first;
        mean += weight * limit;
        square += weight * limit * limit;
        weight_squares += weight * weight;
    }
    double deviation = sqrt(fmax(square - mean * mean, 0));
    return (struct final_limit){mean, deviation, deviation * sqrt(weight_squares),
                                POOLED_EXCESS * exp(cloud->top)};
}

/* By the median of the experts' means, since one that extrapolates may be far off. A mean of more
 * tasks is more precise, and counts for more. */
static struct final_limit final_limit_from(const struct candidates *candidates, double first)
{
    struct final_limit by_cloud[FORECAST_CLOUDS] = {0}, median = {.mean = INFINITY};
    double shares[FORECAST_CLOUDS], sum = 0;
    for (size_t c = 0; c < FORECAST_CLOUDS; c++) {
        sum += shares[c] = (candidates->shares[2 * c] + candidates->shares[2 * c + 1]) *
                           (double)candidates->forecast.clouds[c].count;
        if (shares[c] > 0)
            by_cloud[c] = final_limit_in(&candidates->forecast.clouds[c], first);
    }
    for (size_t c = 0; c < FORECAST_CLOUDS; c++) {
        double at_most = 0;
        for (size_t other = 0; other < FORECAST_CLOUDS; other++)
            at_most += by_cloud[other].mean <= by_cloud[c].mean ? shares[other] : 0;
        if (at_most >= sum / 2 && by_cloud[c].mean < median.mean)
            median = by_cloud[c];
    }
    for (int k = CANDIDATES - 1; k >= 0 && candidates->above[k] <= HIGH_RISK; k--)
        median.high = fmin(median.high, candidates->request[k]);
    return median;
}

/* A task that fits its first limit holds that, and any other costs its peak and a loss. */
static struct prediction advise_pooled(const struct candidates *candidates)
{
    const double *request = candidates->request, *above = candidates->above;
    int best = CANDIDATES - 1;
    double least = INFINITY, of_others = 0;
    for (int k = CANDIDATES - 2; k >= 0; k--) {
        of_others +=
            (1 + STRETCH_LOSS) * (above[k] - above[k + 1]) * sqrt(request[k] * request[k + 1]);
        double cost = request[k] * (1 - above[k]) + of_others;
        best = cost < least ? k : best;
        least = fmin(least, cost);
    }
    return (struct prediction){request[best], candidates->expected, above[best],
                               final_limit_from(candidates, request[best])};
}

struct prediction learner_least_waste(const struct learner *learner,
                                      const struct learner_query *query)
{
    const struct learn_tuning *tuning = learner->tuning;
    struct candidates candidates;
    if (!look_out(learner, query, &candidates))
        return blind_advice(query);
    if (query->is_pooled)
        return advise_pooled(&candidates);
    struct retry_costs costs = {.candidates = &candidates};
    double fixed =
        fmin(tuning->penalty_bytes + tuning->penalty_byte_s / candidates.forecast.seconds,
             tuning->penalty_max * candidates.expected);
    for (int k = CANDIDATES - 1; k >= 0; k--) {
        double request = candidates.request[k];
        costs.failure[k] = query->stretches ? STRETCH_LOSS * request
                                            : (1 + tuning->penalty_share) * request + fixed;
        best_request(&costs, request, candidates.above[k], &costs.onward[k]);
    }
    double cost = 0, above = chance_above(&candidates, query->exceeded);
    int rung = best_request(&costs, query->exceeded, above, &cost);
    if (rung < 0)
        return blind_advice(query);
    return (struct prediction){candidates.request[rung], candidates.expected,
                               .risk = candidates.above[rung] / above};
}

struct prediction learner_within_risk(const struct learner *learner,
                                      const struct learner_query *query, double risk)
{
    struct candidates candidates;
    if (!look_out(learner, query, &candidates))
        return blind_advice(query);
    double above = chance_above(&candidates, query->exceeded);
    for (int k = 0; k < CANDIDATES; k++)
        if (candidates.request[k] >= 2 * query->exceeded && candidates.above[k] <= risk * above)
            return (struct prediction){candidates.request[k], candidates.expected,
                                       .risk = candidates.above[k] / above};
    return blind_advice(query);
}
