/* tasks: the task lists of a campaign, in tasks/. */
#pragma once

#include "model/task.h"
#include "store/ledger.h"
#include "store/task_file.h"

/* Fills an empty list with every task that any run was given, in input order, each as last
 * given. Sizes and timestamps are not recorded (see the attempts' stamps). A damaged list is a
 * warning. */
void tasks_load(struct ledger *ledger, struct tasklist *tasks);
/* The same, but it borrows strings from `held`, which may be NULL and must outlive `tasks`. Of the
 * tasks that are in no list, it takes only those of the ledger's first `history_count` histories.
 */
void tasks_load_beside(struct ledger *ledger, size_t history_count, const struct tasklist *held,
                       struct tasklist *tasks);
/* Whether `tasks` is the last run's list, and tasks_load would add no task or column to it. */
bool tasks_are_all(struct ledger *ledger, const struct tasklist *tasks);
char *tasks_digest(const struct tasklist *tasks); /* the caller frees it */
/* The same for the list of one run. False if it lacks tasks, because of damage. */
bool tasks_load_list(struct ledger *ledger, const char *digest, struct tasklist *tasks);
/* Appends the ids of that list which `held` lacks, in its order. It keeps no other task in memory.
 */
void tasks_load_missing(struct ledger *ledger, const char *digest, const struct tasklist *held,
                        struct strvec *ids);
/* Writes the list unless an equal one is there; if it is much like an earlier one, only how they
 * differ. Returns its digest, which the caller frees. */
char *tasks_store(struct ledger *ledger, const struct tasklist *tasks, struct error *err);
/* Appends the digests of the runs' lists, each once, in the order of their last use. */
void tasks_digests(const struct ledger *ledger, struct strvec *digests);
/* Calls `visit`, at least once, for each id of any list. Damage becomes a warning of the ledger. */
void tasks_visit_ids(struct ledger *ledger, void (*visit)(void *context, const char *id),
                     void *context);
