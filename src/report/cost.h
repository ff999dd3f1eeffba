/* cost: what a campaign reserved, and how much of that did any good. */
#pragma once

#include "report/view.h"

enum cost_part {
    COST_USED,     /* by attempts whose result is current: peak memory, CPU time, all of the rest */
    COST_UNUSED,   /* reserved by those */
    COST_RUNNING,  /* so far */
    COST_REPLACED, /* by results that were redone, or are stale or withdrawn */
    COST_LOST,     /* by attempts that gave no result */
    COST_UNASSIGNED, /* held by a scheduler's job, and given to no attempt */
    COST_PART_COUNT,
};

/* Request times elapsed time, in the units of struct spending: all that was reserved is in one of
 * these parts. */
struct cost {
    struct spending parts[COST_PART_COUNT];
    size_t attempts, attempts_of[COST_PART_COUNT]; /* a batch's attempt counts once */
    size_t interrupted;                            /* of the lost ones */
    size_t batches, batched_tasks;                 /* of the attempts that stand */
    size_t jobs;                                   /* of the scheduler, that have started */
    struct spending job_total;                     /* what those were charged */
    size_t unlimited; /* attempts with no memory limit: their peak stands for their request */
    int64_t largest_peak_bytes;
    /* What the tasks reserved since they were last redone, and what they would have, had each run
     * once with the largest request that any of them ended with. */
    struct spending since_redo, flat;
    struct request flat_request;
    /* The price of the attempts that the site's dearest tier holds: where they ran, and there. */
    const struct tier *dearest; /* or NULL */
    double routed_price, dearest_price;
};

struct cost cost_of(const struct view *view);
void cost_add(struct cost *sum, const struct cost *more); /* all but the comparisons */
/* So far, for one that runs; until its writer was last heard, for one whose end nobody saw. */
double cost_elapsed_s(const struct attempt *attempt);
double cost_reserved(const struct cost *cost, enum budget_kind kind);
/* What a budget has been charged for the tasks of a shard. It takes a pass over all of them. */
struct spending cost_spent(const struct ledger *ledger, struct shard shard);
