/* backtest: what the learner would have asked for, on tasks whose outcomes are on record. Pure.
 *
 * Task i is sized from its own x and the outcomes of tasks 0 to i - parallel, so the first
 * `parallel` ask for their presets. A request below the peak fails, and tells only that. */
#pragma once

#include "learn/learner.h"

struct past_outcome {
    double x, peak_bytes, seconds, preset_bytes;
};

struct backtest_setup {
    const struct learn_tuning *tuning;
    size_t parallel;
    double cap_bytes; /* at least the largest peak */
    /* Called for each attempt, if set. */
    void (*attempted)(void *context, size_t task, int attempt, double request_bytes);
    void *context;
};

struct backtest_totals {
    double reserved_byte_s;
    size_t failures;
};

/* Replays one group of tasks, in order, and adds to the totals. */
void backtest_group(const struct backtest_setup *replay, const struct past_outcome *tasks,
                    size_t count, struct backtest_totals *totals);
