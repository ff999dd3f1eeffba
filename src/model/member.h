/* member: one of the several tasks that a run of the command stands for. Under --batch they are the
 * campaign's own, and under --gather those of the campaigns that it gathers. */
#pragma once

#include "model/task.h"

struct member {
    const struct task *task;
    struct pairs upstream, probes; /* as in struct attempt_spec */
};

/* In input order. */
struct members {
    struct member *items;
    size_t count;
};

static inline void members_free(struct members *members)
{
    for (size_t i = 0; i < members->count; i++) {
        pairs_free(&members->items[i].upstream);
        pairs_free(&members->items[i].probes);
    }
    free(members->items);
    *members = (struct members){0};
}
