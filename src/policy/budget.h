/* budget: what attempts spend, and whether another may start.
 *
 * Spending is request times elapsed time. Work starts only if the budget covers what is spent,
 * the worst case of all that is live, and its own. `price` is always what the request costs for
 * an hour (policy/route.h), or NAN without prices. */
#pragma once

#include "base/error.h"
#include "model/caps.h"
#include "model/history.h"
#include "model/shard.h"
#include "model/site.h"

enum { BUDGET_UNHEARD_S = 30 }; /* how long work may go on after its writer's last record */

/* One run's account. */
struct budget {
    struct spending total; /* as the user gave it; 0: no limit of that kind */
    struct shard shard;    /* each shard gets an equal part */
    struct spending spent; /* by this shard's tasks */
    struct spending spent_elsewhere;
    struct spending live; /* the worst cases that are held */
    size_t live_count;
};

struct spending budget_spending(const struct request *request, double price, double seconds);
/* Up to its time limit. With no limit, INFINITY of each kind that it uses. */
struct spending budget_worst(const struct request *request, double price);
/* What an attempt has spent: the one rule for what is enforced and what is shown. One whose end
 * nobody saw is charged for as long as it can have run. */
struct spending budget_of_attempt(const struct attempt *attempt, const struct site *site);
void spending_add(struct spending *sum, const struct spending *more);

struct budget budget_open(const struct caps *caps, struct shard shard);
/* Charges every ended attempt of a task, but those whose jobs are charged whole: call it for each
 * history, once, before starting any. */
void budget_charge_history(struct budget *budget, const struct history *history,
                           const struct site *site);
void budget_charge(struct budget *budget, const struct spending *spent);
/* Hold the worst case of an attempt or job while it is live, and release that same amount. */
void budget_hold(struct budget *budget, const struct spending *worst);
void budget_release(struct budget *budget, const struct spending *worst);

enum budget_answer {
    BUDGET_YES,
    BUDGET_LATER, /* it may be covered once live work has ended */
    BUDGET_NO,
};

enum budget_answer budget_allows(const struct budget *budget, const struct spending *worst);
/* The flags that would cover `more` on top of what is spent and live, such as
 * "--budget core-hours=12". Owned; NULL if it is covered already. */
char *budget_flag(const struct budget *budget, const struct spending *more);

/* Up front, for each planned request: a budget needs a time limit, gib-hours a memory limit, and
 * cost a price. */
bool budget_check(const struct caps *caps, const struct request *request, double price,
                  struct error *err);
