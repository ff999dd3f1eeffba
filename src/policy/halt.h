/* halt: stopping a run that is going wrong, and choosing the tasks that try it out. */
#pragma once

#include "base/error.h"
#include "model/spec.h"
#include "model/status.h"

enum { HALT_FIRST_TASKS = 20 };

struct halt {
    int64_t limit; /* --halt N, HALT_NEVER, or 0 for the rule of the first tasks */
    int64_t failures;
    size_t alike; /* how many of the first tasks failed in the way that `key` stands for */
    uint64_t key;
    bool cleared; /* the rule of the first tasks can no longer apply */
};

/* `proven`: some task of the campaign is ok already. */
struct halt halt_open(const struct spec *spec, bool proven);

/* A task that this run has finished with: no retry follows. */
struct halt_ending {
    bool is_among_first; /* the HALT_FIRST_TASKS that this run started first */
    const char *id, *detail;
    enum status status;
};

/* True if no more tasks should start, with `why` set. */
bool halt_note(struct halt *halt, const struct halt_ending *ending, struct error *why);

/* Picks `wanted` of `count` tasks, evenly by rank of size from the smallest to the largest (by
 * position where sizes are equal, or negative for unknown). Writes their positions to `picked`,
 * which has room for `wanted`, and returns how many. */
size_t halt_pick_canaries(const int64_t *sizes, size_t count, size_t wanted, size_t *picked);
