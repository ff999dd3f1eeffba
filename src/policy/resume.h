/* resume: which tasks a run starts, and under which request. */
#pragma once

#include "policy/retry.h"

struct resume_case {
    struct retry_case task; /* its history may be NULL */
    struct request first;   /* what the formulas give now, lowered to the caps */
    bool input_changed;
    /* Read only after STATUS_OUT_OF_STORAGE. Of the file systems that tasks write to: whether all
     * have room, and the fewest bytes free on any (0: not known). */
    bool disk_has_room;
    int64_t disk_free_bytes;
};

struct resumption {
    bool run;
    bool redo;    /* its attempts so far no longer count: record that before it starts */
    bool resumed; /* the request comes from its history, and differs from `first` */
    /* If it runs: NEXT_RETRY with its request, and a reason unless it is a first attempt.
     * If not: why, and what would help. The caller frees it. */
    struct decision decision;
};

/* For a task that is neither done nor live. Allocates nothing for one that never started. */
void resume_decide(const struct recovery *recovery, const struct resume_case *task,
                   struct resumption *resumption);
