/* plan: which of a campaign's tasks this call runs, why, and under which requests. It is a plain
 * value, which plan/planner.h makes and all others hold as const. */
#pragma once

#include "plan/currency.h"
#include "plan/job_def.h"
#include "store/journal.h"

struct upstream;

/* What this call does with a task. */
enum choice {
    CHOICE_NOT_OURS, /* another shard's, left out by --only, or withdrawn */
    CHOICE_KEEP_OK,
    CHOICE_KEEP_FAILED, /* or stale */
    CHOICE_WAIT,        /* for a result of another campaign */
    CHOICE_ADOPT,       /* a live scheduler job has it */
    /* These are in the plan. */
    CHOICE_RUN,
    CHOICE_RUN_CHANGED, /* it is not current, so its attempts so far no longer count */
    CHOICE_RUN_AGAIN,   /* the same, by --rerun */
};

struct plan {
    const struct job_def *def;
    bool assume_upstream;  /* plan as if the campaigns before it had succeeded */
    const uint8_t *orders; /* or NULL: the orders of a detached run, as in plan/orders.h */
    uint32_t first_run;    /* with `orders`: the run that began the detached run, */
    uint32_t orders_run;   /* and the one that wrote them */

    struct ledger *ledger;
    struct upstream *upstream;
    uint8_t *choices;     /* enum choice, for each task */
    struct worklist work; /* the tasks to run */
    /* For each task that has attempts and is not ok: how it goes on, or why it does not. */
    struct resume_decision {
        uint32_t task;
        struct decision decision;
    } * resumes;
    size_t resume_count;
    struct strvec withdrawals; /* the ids that this call withdraws */
    struct strvec added_to;    /* the ids of tasks to redo whose results hold the user's files */
    bool kept_unlisted;        /* --keep-results has answered a gather's question */
    int signal;                /* the one that stopped the planning, or 0 */
};

/* What the task waits for in earlier campaigns, or NULL. The caller frees it. */
char *plan_hindrance(const struct plan *plan, const char *id);

/* Refuses a plan that cannot work. With `here`, the program must be on this host too. */
bool plan_check(const struct plan *plan, bool here, struct error *err);
/* Whether the budget of these caps can reckon with one planned task. */
bool plan_check_budget(const struct plan *plan, const struct planned *item, const struct caps *caps,
                       struct error *err);

/* What judging its tasks takes. */
struct currency_setup plan_currency_setup(const struct plan *plan);
/* When the run has ended, judges the tasks of a shard again, for what changed meanwhile. */
void plan_judge_again(const struct plan *plan, struct shard shard);
/* Whether a task of this call is stale. */
bool plan_has_stale(const struct plan *plan);
/* Moves the older results of this call's failed tasks out of out/. */
bool plan_retire_results(const struct plan *plan, struct error *err);

/* One task as policy/retry.h takes it. It borrows the zeroed `sizing`, which the caller frees. */
struct retry_case plan_retry_case(const struct plan *plan, uint32_t task, struct sizing *sizing);
