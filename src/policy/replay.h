/* replay: what the learner would have asked for, on tasks whose outcomes are on record. Pure.
 *
 * Task i is sized from its own x and the outcomes of tasks 0 to i - parallel, so the first
 * `parallel` ask for their presets. A request below the peak fails, and tells only that. */
#pragma once

#include "policy/learn.h"

struct replayed {
    double x, peak_bytes, seconds, preset_bytes;
};

struct replay_setup {
    const struct learn_tuning *tuning;
    size_t parallel;
    double cap_bytes; /* at least the largest peak */
    /* Called for each attempt, if set. */
    void (*attempted)(void *context, size_t task, int attempt, double request_bytes);
    void *context;
};

struct replay_totals {
    double reserved_byte_s;
    size_t failures;
};

/* Replays one group of tasks, in order, and adds to the totals. */
void replay_group(const struct replay_setup *replay, const struct replayed *tasks, size_t count,
                  struct replay_totals *totals);
