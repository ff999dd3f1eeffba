/* campaign: one command over its inputs, made ready to run. Opening and planning write nothing,
 * so whatever can be refused is refused before anything is spent. */
#pragma once

#include "input/measure.h"
#include "policy/retry.h"
#include "policy/size.h"
#include "runner/probe.h"
#include "runner/runner.h"

struct adviser;
struct upstream;

/* Fill in the first group and zero the rest. They are borrowed. */
struct campaign {
    const struct spec *spec;
    const struct site *site;
    const struct log_rules *rules; /* the user's, or NULL */
    struct reserve reserve;        /* zero unless it runs on a cluster */
    bool assume_upstream;          /* plan as if the campaigns before it had succeeded */
    const uint8_t *forced;         /* or NULL: an enum choice for each task, to take as it is */
    uint32_t first_runner;         /* with `forced`: the runner that began the detached run */

    /* For a cluster's jobs, as JSON: the whole spec, and a list of the specs that come after it. */
    const char *spec_json, *sequels_json;

    bool detached; /* its session has left the rest to the scheduler */
    struct tasklist tasks;
    struct ledger *ledger;
    struct caps caps; /* given, else recorded */
    struct sizer *sizer;
    struct recipe *recipe;
    struct diagnoser *diagnoser;
    struct measurer *measurer;
    struct prober *prober;
    struct facts facts;
    bool recalled;
    struct upstream *upstream;
    struct pairs identity; /* what makes it this command: see engine/identity.h */
    uint64_t command_hash, program_hash;

    struct plan plan;
    struct adviser *adviser;
    uint8_t *choices; /* enum choice, for each task */
    /* For each task that has attempts and is not ok: how it goes on, or why it does not. */
    struct ruling {
        uint32_t task;
        struct decision decision;
    } * rulings;
    size_t ruling_count;
    int signal; /* the one that stopped the planning, or 0 */
};

/* What this call does with a task. */
enum choice {
    CHOICE_NOT_OURS, /* another shard's, or left out by --only */
    CHOICE_KEEP_OK,
    CHOICE_KEEP_FAILED,
    CHOICE_WAIT,  /* for a result of another campaign */
    CHOICE_ADOPT, /* a live scheduler job has it */
    /* These are in the plan. */
    CHOICE_RUN,
    CHOICE_RUN_CHANGED, /* its input changed, so its attempts so far no longer count */
    CHOICE_RUN_AGAIN,   /* the same, by --rerun */
};

/* Lists the inputs, unless the caller fills in `tasks` itself. */
bool campaign_list(struct campaign *campaign, struct error *err);
/* Folds the journals and compiles. Close the campaign whatever the result. */
bool campaign_open(struct campaign *campaign, struct error *err);
/* Only compiles, for a caller that has filled in `tasks`, `ledger` and `caps` itself. */
bool campaign_compile(struct campaign *campaign, struct error *err);
void campaign_close(struct campaign *campaign);

/* Chooses what is left to do, and sizes it. Infeasible tasks are no failure. It may be called
 * again after the ledger has changed. */
bool campaign_plan(struct campaign *campaign, struct error *err);
/* Frees the plan's items and the rulings. */
void campaign_drop_plan(struct campaign *campaign);
/* Refuses a plan that cannot work. With `here`, the program must be on this host too. */
bool campaign_check(const struct campaign *campaign, bool here, struct error *err);

/* Measures and probes' answers, from earlier runs and for later ones. Failing is harmless. */
void campaign_recall(struct campaign *campaign);
void campaign_remember(struct campaign *campaign);

/* The campaign, and one task of it, as policy/retry.h takes them. The case borrows the zeroed
 * `sizing`, which the caller frees. */
struct recovery campaign_recovery(const struct campaign *campaign);
/* Whether the memory limit, or a value made from it, reaches the command by a placeholder. */
bool campaign_passes_mem(const struct campaign *campaign);
struct retry_case campaign_retry_case(const struct campaign *campaign, uint32_t task,
                                      struct sizing *sizing);
