/* account: a run's budget. An attempt is handed out only if the budget covers its worst case, which
 * is then held until the attempt is back. On a cluster the same goes for whole jobs instead, and
 * their attempts are free. Without a budget, everything is covered. */
#pragma once

#include "model/attempt_spec.h"
#include "plan/plan.h"

struct account;

/* What is held for one attempt. */
struct hold {
    struct spending worst;
    bool has_grace; /* it covers the grace after the time limit too */
};

/* Borrows the plan, and charges all that its ledger has spent. */
struct account *account_open(const struct plan *plan);
/* The definition's budget has changed. What is held must then be released and held again. */
void account_follow_caps(struct account *account);
void account_close(struct account *account);
const struct budget *account_budget(const struct account *account); /* NULL: there is none */

/* Holds the attempt's worst case, if the answer is BUDGET_YES. */
enum budget_answer account_hold(struct account *account, const struct attempt_spec *attempt,
                                struct hold *hold);
/* The same whatever is left, for an attempt that a job already has. */
void account_hold_anyway(struct account *account, const struct attempt_spec *attempt,
                         struct hold *hold);
/* Holds the worst case of `request` instead, if that is covered. */
bool account_resize(struct account *account, const struct attempt_spec *attempt,
                    const struct request *request, struct hold *hold);
void account_release(struct account *account, const struct hold *hold);
void account_charge(struct account *account, const struct attempt *ended);

/* How many of the wanted jobs, each with this worst case, are covered now; -1 if one never will be.
 */
int64_t account_covers_jobs(const struct account *account, const struct spending *worst,
                            int64_t wanted);
/* Whether what is spent and what the open jobs could spend come to more than the budget. */
bool account_is_overdrawn(const struct account *account);
/* Counts it as spent, for as long as this run lasts. */
void account_set_aside(struct account *account, const struct spending *amount);
/* What a second of a detached coordinator costs; nothing, until this is called. */
void account_price_coordinator(struct account *account, struct spending per_s);
/* A detached coordinator that stays to the end has no time limit, and so no worst case. It is paid
 * for a minute ahead, and for as long as each job may last. These are what is still due for it to
 * run `wanted_s` more, and paying that if it is covered. */
struct spending account_coordinator_due(const struct account *account, int64_t wanted_s);
bool account_pay_coordinator(struct account *account, int64_t wanted_s);
/* Once each for a scheduler's job, by any of its agents: when it is first followed, and when all
 * of them are over. */
void account_hold_job(struct account *account, const struct job *job);
void account_charge_job(struct account *account, const struct job *job);
