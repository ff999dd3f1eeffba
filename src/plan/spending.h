/* spending: what a campaign has been charged. A scheduler's job counts whole, for as long as it
 * held its nodes, and the attempts in it do not count again. Other attempts count one by one. */
#pragma once

#include "policy/budget.h"
#include "store/ledger.h"

/* The most that a job on this tier can be charged. `tier` may be NULL. */
struct spending spending_worst(const struct tier *tier, const struct request *request,
                               uint32_t agents);
/* These two are of the whole scheduler job that `job` is one agent of. */
struct spending spending_worst_of_job(const struct ledger *ledger, const struct job *job);
struct spending spending_of_job(const struct ledger *ledger, const struct job *job); /* so far */

/* Charges every job so far, and every attempt that has ended outside one. */
void spending_charge_jobs(struct budget *budget, const struct ledger *ledger);
void spending_charge_all(struct budget *budget, const struct ledger *ledger,
                         const struct site *site);
