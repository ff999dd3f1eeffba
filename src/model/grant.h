/* grant: the GPUs that one attempt was given. */
#pragma once

#include "base/str.h"
#include "model/card.h"

/* Zeroed: none, and nothing is said to the task about devices. Everything is owned. */
struct grant {
    struct portion portion;
    struct strvec devices; /* UUIDs */
    int64_t total_bytes;   /* of the smallest of them; 0 where not known */
    struct strvec env;     /* NAME=VALUE sets, NAME alone removes */
};

static inline void grant_free(struct grant *grant)
{
    strvec_free(&grant->devices);
    strvec_free(&grant->env);
    *grant = (struct grant){0};
}
