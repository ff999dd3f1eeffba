#include "learn/backtest.h"

#include <math.h>

#include "base/show.h"

static size_t known_at_start(const struct backtest_setup *replay, size_t task)
{
    return task < replay->parallel ? 0 : task - replay->parallel + 1;
}

static double next_request(const struct backtest_setup *replay, const struct learner *learner,
                           const struct learner_query *query)
{
    double request = learner_least_waste(learner, query).request;
    if (learner_known(learner) || query->exceeded > 0)
        request = fmax(ceil(request / MIB - 1e-9), 1) * MIB;
    return fmin(request, replay->cap_bytes);
}

void backtest_group(const struct backtest_setup *replay, const struct past_outcome *tasks,
                    size_t count, struct backtest_totals *totals)
{
    AUTO(learner_free) struct learner *learner = learner_new(replay->tuning);
    for (size_t i = 0; i < count; i++) {
        if (known_at_start(replay, i)) {
            const struct past_outcome *ended = &tasks[i - replay->parallel];
            learner_add(learner, sample_of(ended->x, ended->peak_bytes, ended->seconds),
                        known_at_start(replay, i - replay->parallel));
        }
        struct learner_query query = {.x = tasks[i].x, .preset = tasks[i].preset_bytes};
        for (int attempt = 1; query.exceeded < tasks[i].peak_bytes; attempt++) {
            query.exceeded = next_request(replay, learner, &query);
            totals->reserved_byte_s += query.exceeded * tasks[i].seconds;
            totals->failures += attempt > 1;
            if (replay->attempted)
                replay->attempted(replay->context, i, attempt, query.exceeded);
        }
    }
}
