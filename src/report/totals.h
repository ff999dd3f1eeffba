/* totals: a campaign in brief. How many tasks stand where, the failures by cause, and the caps
 * that would let more of them finish. It is one pass over the tasks, in bounded memory. */
#pragma once

#include "plan/stale.h"
#include "report/view.h"

/* Tasks that ended alike: the same status, and the same detail but for names and numbers. */
struct failure_group {
    struct task_view example; /* the first of them */
    size_t count;
    char *key;
};

/* Tasks that the same flags would let go on. */
struct proposal {
    struct task_view example;
    size_t count;
    char *key;              /* the flags' names */
    struct strvec flag;     /* name, value, ...: each the largest that any of the tasks needs */
    double rank[16];        /* of those values */
    struct spending cost;   /* of one more attempt each */
    struct request largest; /* the most that any of them asks for, of each resource */
    struct spending grace;  /* of the time after their limits, which a budget need not cover */
    double seconds;         /* of those attempts together */
    bool in_jobs;           /* a scheduler charges for more than the attempts */
    bool unlimited;         /* some have no time limit, so `cost` goes by how long they last ran */
};

struct totals {
    struct ledger *ledger;
    size_t total, counts[STATUS_COUNT]; /* the total leaves out the withdrawn */
    size_t recovered;                   /* ok after a failed attempt */
    size_t with_errors;                 /* ok, with analysis errors */
    size_t published;                   /* ok, with an {out} */
    size_t shrunk;                      /* ok, under --shrink */
    size_t outdated;        /* ok, by another version of the program than the latest run had */
    bool detached;          /* the run that is summed up goes on without this process */
    size_t left;            /* those that repeating the command would start */
    size_t retried;         /* of those, the ones that are shown as failed */
    size_t unchecked;       /* stale until repeating the command has run --check on them */
    size_t waiting;         /* for another campaign's result */
    struct redo_cost asked; /* the stale tasks that repeating the command would not redo */
    struct redo_cost by_cost[2];
    bool example_is_ready; /* the first waiting task's earlier stages have succeeded since */
    size_t out_of_storage;
    size_t unfixable;   /* failures that no flag helps */
    size_t still_short; /* of those, shortages, which --retry-failed does not repeat as they were */
    int64_t max_attempts_used; /* that any of those failures has used */
    struct task_view with_errors_example, left_example, waiting_example, unfixable_example,
        asked_example, unchecked_example;
    struct task_view unlimited_example; /* one that ran out of memory with no limit; or zeroed */
    const char *written_word;     /* for --writes, if tasks may have changed a file themselves */
    struct failure_group *causes; /* after totals_finish: by status, the commonest first */
    size_t cause_count;
    struct proposal *proposals;
    size_t proposal_count;
    struct map cause_index;
};

/* Start from {.ledger = ...}, add each task, then finish. The ledger must outlive the totals. */
void totals_add(struct totals *totals, const char *id);
void totals_finish(struct totals *totals);
struct totals totals_of(const struct view *view); /* the same, for all its tasks */
void totals_free(struct totals *totals);          /* for AUTO */
