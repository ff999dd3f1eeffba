/* grant: the GPUs that one attempt was given. */
#pragma once

#include "base/str.h"

/* Zeroed: none, and nothing is said to the task about devices. Everything is owned. */
struct grant {
    struct strvec devices;            /* UUIDs */
    int64_t share_bytes, total_bytes; /* on each device; 0 where not known */
    bool shared;                      /* other tasks may have a part of the same card */
    struct strvec env;                /* NAME=VALUE sets, NAME alone removes */
};

static inline void grant_free(struct grant *grant)
{
    strvec_free(&grant->devices);
    strvec_free(&grant->env);
    *grant = (struct grant){0};
}
