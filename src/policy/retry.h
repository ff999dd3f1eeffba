/* retry: what follows a failed attempt.
 *
 * Only the resource that ran out grows, and only under a cap that the user gave. Where the next
 * step is not snug's to take, the decision is a proposal: a request, and the flags that would
 * allow it. A proposal's cost is budget_worst() of its request. */
#pragma once

#include "model/history.h"
#include "model/spec.h"
#include "policy/budget.h"
#include "policy/size.h"

#define RETRY_FAILED_REASON "--retry-failed was given"

/* What holds for a whole campaign. Everything is borrowed. */
struct recovery {
    const struct spec *spec;
    const struct caps *caps; /* merged with those recorded */
    const struct site *site;
    const struct budget *budget; /* with the failed attempt charged and released; NULL: none */
    struct request reserve;      /* what a scheduler job adds to mem and time; else zeroed */
    uint64_t command_hash;       /* of the command as it is now */
    uint64_t program_hash;       /* of its program and scripts as they are now; 0: not known */
    const char *program_text;    /* the command with its environment and scripts, or NULL */
    bool command_gets_mem; /* a placeholder gives it the memory limit, or a value made from that */
    bool learns_mem;       /* the memory requests are snug's own guesses */
    uint32_t first_run;    /* the attempts of this run and later ones are "this run" */
};

/* What holds for one task. Zeroed fields are fine. */
struct retry_case {
    const struct history *history;
    /* What the formulas say of its last attempt: the spill margin and the --shrink names. It may
     * be NULL where the spec has neither. */
    const struct sizing *sizing;
    /* Under `auto`: the next mem_bytes or time_s that what was learned suggests, or 0. */
    int64_t learned_mem_bytes, learned_time_s;
    bool forced; /* the user asks for more even where more has not helped */
};

/* The history's last attempt has ended. Overwrites *decision, which the caller frees. `request`
 * is always set, and `reason` is unless the attempt was ok. */
void retry_decide(const struct recovery *recovery, const struct retry_case *task,
                  struct decision *decision);
/* How long the next attempt must still wait. Under --retries it comes 1 s after the first error,
 * 2 s after the second, 4 s after the third, and so on. `now_s` is since 1970. */
double retry_wait_s(const struct spec *spec, const struct history *history, double now_s);
/* How many of the task's attempts count towards --attempts. */
int64_t retry_attempts_used(const struct history *history);
/* Whether the attempt ran short under its request, so that the same request would fail again. */
bool retry_would_recur(const struct attempt *attempt);
/* Whether the attempt ran the command and the scripts as they are now. */
bool retry_is_unchanged(const struct recovery *recovery, const struct attempt *attempt);
/* For an attempt, first or later, that budget_allows() answered with BUDGET_NO. */
void retry_over_budget(const struct recovery *recovery, const struct request *request,
                       struct decision *decision);
/* The same where `worst` is what its job could be charged. */
void retry_job_over_budget(const struct recovery *recovery, const struct request *request,
                           const struct spending *worst, struct decision *decision);
void retry_decision_free(struct decision *decision); /* for AUTO */

/* The attempt whose checkpoint files the next one should copy, or NULL. One whose end nobody saw
 * is returned too: its files have not been checked yet. `shrunk` is the next one's: other values
 * make another command. */
const struct attempt *retry_checkpoint_source(const struct recovery *recovery,
                                              const struct history *history,
                                              const struct pairs *shrunk);
/* How the detail of an `incomplete` attempt begins if its --check ran out of time. */
#define RETRY_CHECK_TIMED_OUT "--check did not finish: "
bool retry_check_timed_out(const struct attempt *attempt);
/* Whether it was decided that more memory cannot help. `decision` may be NULL. */
bool retry_met_own_limit(const struct decision *decision);
