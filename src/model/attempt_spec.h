/* attempt_spec: one attempt to make, from the queue to the process. It holds all that an agent
 * needs beyond the campaign's job_def, so an agent reads no journal but its own. */
#pragma once

#include "model/history.h"
#include "model/member.h"

/* Where an attempt looks for checkpoints: in the attempts before it, newest first. */
struct checkpoint_ref {
    uint32_t oldest;     /* the last attempt to look in; 0: it starts afresh */
    uint64_t input_hash; /* of the input that they were made from; 0: not known */
};

/* Whoever hands one out owns it, with all that it points to. */
struct attempt_spec {
    const struct task *task;
    uint32_t n;
    struct request request;
    struct request ceiling; /* how far the agent may raise mem and time; 0: not at all */
    struct checkpoint_ref checkpoint;
    bool strict_time;       /* it is killed at its time limit, with no grace */
    bool fresh_worker;      /* it may not share a worker with earlier tasks */
    bool whole_gpu;         /* it gets its GPUs to itself */
    bool vram_is_guess;     /* snug raised `vram` after a share of a GPU proved too small */
    float cut_off_s;        /* how long its last attempt had run when it was interrupted, or 0 */
    char *why;              /* it got this request; NULL where the formulas say why */
    struct pairs shrunk;    /* the --shrink names, with their values */
    struct pairs probes;    /* what each probe printed, so that none is run twice */
    struct pairs upstream;  /* each "NAME.out", with its path */
    struct members members; /* of its batch, with `task` first; or those that it gathers */
    struct batch batch;     /* the ids of the former */
    uint64_t members_hash;  /* of the latter: see plan/gather.h */
};

/* The answer to asking for another attempt. */
enum supply {
    SUPPLY_READY,
    SUPPLY_LATER, /* there is more, but not now: ask again soon */
    SUPPLY_NONE,  /* nothing is left, unless an attempt that was taken comes back */
};
