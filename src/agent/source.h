/* source: where an agent gets its attempts. Locally that is the coordinator's queue, in memory;
 * in a scheduler job it is chunks in the run directory.
 *
 * The source owns each spec. The agent has it from `take` until it passes it to `ended`,
 * `give_back` or `leave`, or `take_back` takes it. The functions marked optional may be NULL. */
#pragma once

#include "model/attempt_spec.h"

/* What an attempt's end shows that its record does not. */
struct end_report {
    bool disk_full;  /* a file system is still out of room */
    bool read_stdin; /* it used up snug's standard input */
};

struct source_ops {
    enum supply (*take)(void *context, struct attempt_spec **spec);
    /* Optional. The attempt has begun. */
    void (*started)(void *context, struct attempt_spec *spec);
    /* Its end is recorded. Returns whether it will run again once the disk has room. */
    bool (*ended)(void *context, struct attempt_spec *spec, struct end_report report);
    /* It did not run, and should be the next to be taken. */
    void (*give_back)(void *context, struct attempt_spec *spec);
    /* It did not run, and this agent will not run it. */
    void (*leave)(void *context, struct attempt_spec *spec);
    /* Optional. Running attempts leave no room for it. Returns whether the source has taken it
     * back, to run elsewhere. */
    bool (*take_back)(void *context, struct attempt_spec *spec);
    /* Optional. It has used `amount` of a resource: returns a better next limit than the usual
     * step, or 0. */
    int64_t (*suggest)(void *context, const struct attempt_spec *spec, enum resource which,
                       int64_t amount, double elapsed_s);
    /* Optional. Whether its request may become `limits`, which are within its ceiling. */
    bool (*may_grow)(void *context, struct attempt_spec *spec, const struct request *limits);
    /* Optional. Called after each event, and a few times a second when there is none.
     * `waiting_for` is why nothing starts, or NULL. */
    void (*tick)(void *context, int64_t mem_in_use_bytes, const char *waiting_for);
};

struct source {
    const struct source_ops *ops;
    void *context;
};
