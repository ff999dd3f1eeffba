/* job_attempts: what a run directory records of one of snug's own scheduler jobs. */
#pragma once

#include "scheduler/scheduler.h"
#include "store/ledger.h"

struct job_attempt {
    const char *id; /* of the task */
    const struct attempt *attempt;
    int32_t index; /* of its job in the array, or NO_INDEX */
};

/* Those of one submission, by index and then by start. They borrow from the ledger. */
struct job_attempts {
    struct ledger *ledger; /* NULL: the job is not snug's, or its run directory was not found */
    struct job_attempt *items;
    size_t count;
};

/* Fills a zeroed list for the row's submission. It looks in the run directory that holds the job's
 * log, and then in `dir`. */
void job_attempts_find(struct job_attempts *attempts, const struct scheduler_ops *ops,
                       const struct job_row *row, const char *dir);
void job_attempts_free(struct job_attempts *attempts);
/* The first of those that the row's job made, and how many there are. */
const struct job_attempt *job_attempts_of(const struct job_attempts *attempts,
                                          const struct job_row *row, size_t *count);

/* Appends a row for each ended job in `dir` that has one of these ids, for when the scheduler has
 * forgotten them. Ids are reused, so only the latest such submission counts. */
void job_attempts_recall(const struct scheduler_ops *ops, const struct strvec *ids, const char *dir,
                         struct job_rows *rows);
