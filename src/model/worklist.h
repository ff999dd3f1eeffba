/* worklist: the tasks that a run would start, each with its first request. */
#pragma once

#include "model/caps.h"
#include "model/site.h"
#include "model/spec.h"
#include "model/task.h"

struct planned {
    struct request request;
    uint32_t task; /* position in the task list */
    bool feasible;
    bool mem_lowered, time_lowered; /* to the cap */
    uint8_t pays_reserve; /* a bit for each enum resource that was cut by the job's reserve */
    bool resumed;         /* the request comes from its history, not from the formulas */
};

/* Why tasks of this call are not in the plan. */
struct skipped {
    size_t ok, failed, stale, withdrawn, waiting, under_way, other_shards, not_selected;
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
};
