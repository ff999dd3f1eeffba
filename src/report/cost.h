/* cost: what a campaign reserved, and how much of that did any good. */
#pragma once

#include "report/view.h"

/* Request times elapsed time, in the units of struct spending: reserved = used + idle + lost. */
struct cost {
    struct spending used; /* by attempts that succeeded: peak memory, CPU time, all of the rest */
    struct spending idle; /* reserved by those and not used, or by jobs and given to no attempt */
    struct spending lost; /* reserved by attempts that failed or were superseded */
    size_t attempts, lost_attempts;
    size_t unlimited; /* attempts with no memory limit: their peak stands for their request */
    int64_t largest_peak_bytes;
    /* Had each task run once, with the largest request that any of them ended with: */
    int64_t flat_bytes;
    double flat_gib_hours;
    /* The price of the attempts that the site's dearest tier holds: where they ran, and there. */
    const struct tier *dearest; /* or NULL */
    double routed_price, dearest_price;
};

struct cost cost_of(const struct view *view);
double cost_reserved(const struct cost *cost, enum budget_kind kind);
/* What a budget has been charged for the tasks of a shard. It takes a pass over all of them. */
struct spending cost_spent(const struct ledger *ledger, struct shard shard);
