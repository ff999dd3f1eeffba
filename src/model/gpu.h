/* gpu: this host's GPUs as far as sharing them out goes, and what one attempt gets of them. */
#pragma once

#include "base/str.h"

enum { MAX_GPUS = 64 }; /* so that a set of them is one uint64_t */

/* JAX's two names for its part of a card. Every release reads the older one. With both set, a
 * newer release uses the CPU; but it takes an empty value for none. So snug sets one and leaves the
 * other empty, which also stops a default of ColabFold's or of an image from being used. */
#define JAX_OLDER_FRACTION "XLA_PYTHON_CLIENT_MEM_FRACTION"
#define JAX_NEWER_FRACTION "XLA_CLIENT_MEM_FRACTION"

/* A card, or one MIG slice. */
struct gpu_state {
    int64_t total_bytes;   /* 0: not known */
    int64_t others_bytes;  /* what the driver and other programs hold */
    int64_t granted_bytes; /* the shares of our tasks, and what they hold beyond them */
    int32_t tasks;
    bool taken; /* by a task that has it alone */
    bool slice, faulty;
    bool exclusive; /* the driver lets only one process use it at a time */
    bool display;   /* too small beside the others to be meant for computing */
};

struct gpu_states {
    struct gpu_state items[MAX_GPUS];
    size_t count;
};

/* One attempt's part of the cards. */
struct gpu_share {
    uint64_t gpus; /* a bit for each position */
    int64_t bytes; /* on each; 0: not known */
    bool alone;    /* no other task joins it */
    bool partial;  /* it could have much more of the same cards */
};

static inline bool gpu_set_has(uint64_t set, size_t position)
{
    return set >> position & 1;
}

/* Counts a share as given out (sign 1) or as given back (-1). */
static inline void gpu_states_add(struct gpu_states *gpus, const struct gpu_share *share, int sign)
{
    for (size_t i = 0; i < gpus->count; i++) {
        if (!gpu_set_has(share->gpus, i))
            continue;
        gpus->items[i].granted_bytes += sign * share->bytes;
        gpus->items[i].tasks += sign;
        gpus->items[i].taken = sign > 0 && share->alone;
    }
}

/* What one attempt was given. Zeroed: no GPU, and the task is told nothing about devices. */
struct gpu_assignment {
    struct gpu_share share;
    struct strvec devices; /* UUIDs */
    int64_t total_bytes;   /* of the smallest of them; 0 where not known */
    struct strvec env;     /* NAME=VALUE sets, NAME alone removes */
};

static inline void gpu_assignment_free(struct gpu_assignment *assignment)
{
    strvec_free(&assignment->devices);
    strvec_free(&assignment->env);
    *assignment = (struct gpu_assignment){0};
}
