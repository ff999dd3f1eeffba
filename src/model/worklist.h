/* worklist: the tasks that a run would start, each with its first request. */
#pragma once

#include "model/caps.h"
#include "model/site.h"
#include "model/spec.h"
#include "model/task.h"

struct planned {
    struct request request;
    uint32_t task; /* position in the task list; of the leader, for a batch */
    bool feasible;
    bool mem_lowered : 1, time_lowered : 1; /* to the cap */
    bool is_combined : 1;                   /* the request is that of several members */
    uint8_t pays_reserve; /* a bit for each enum resource that was cut by the job's reserve */
    bool resumed;         /* the request comes from its history, not from the formulas */
};

/* Why tasks of this call are not in the plan. */
struct skipped {
    size_t ok, failed, stale, withdrawn, waiting, under_way, other_shards, not_selected;
    size_t ran_short; /* of the failed: those that the same limits would only stop again */
};

struct worklist {
    const struct spec *spec;
    const struct tasklist *tasks;
    const struct site *site;
    struct caps caps;      /* merged with those recorded */
    struct planned *items; /* in input order */
    size_t count, infeasible_count;
    struct skipped skipped;
    const char **changes; /* or NULL: for each task of the list, the change that it is redone for */
    uint32_t *next_member; /* with --batch, for each task of the list; else NULL */
};

#define NO_MEMBER UINT32_MAX

/* Loops over the positions of the tasks that a planned item stands for. */
#define FOR_EACH_MEMBER(position, work, item)                                                      \
    for (uint32_t position = (item)->task; (position) != NO_MEMBER;                                \
         (position) = (work)->next_member ? (work)->next_member[position] : NO_MEMBER)

static inline size_t worklist_task_count(const struct worklist *work, bool only_feasible)
{
    size_t count = 0;
    for (const struct planned *item = work->items; item != work->items + work->count; item++)
        FOR_EACH_MEMBER (task, work, item)
            count += item->feasible || !only_feasible;
    return count;
}
