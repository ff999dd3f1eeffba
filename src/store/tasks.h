/* tasks: the task lists in tasks/, and a task as a line of them. */
#pragma once

#include "model/task.h"
#include "store/ledger.h"
#include "store/lines.h"

/* Fills an empty list with every task that any run was given, in input order, each as last
 * given. Sizes and timestamps are not recorded (see the attempts' stamps). A damaged list is a
 * warning. */
void tasks_load(struct ledger *ledger, struct tasklist *tasks);
/* Writes the list unless an equal one is there. Returns its digest, which the caller frees. */
char *tasks_store(struct ledger *ledger, const struct tasklist *tasks, struct error *err);
/* Appends the digests of the runners' lists, each once, in the order of their last use. */
void tasks_digests(const struct ledger *ledger, struct strvec *digests);
/* Calls `visit` for each id of a list. Damage becomes a warning of the ledger. */
void tasks_visit_ids(struct ledger *ledger, const char *digest,
                     void (*visit)(void *context, const char *id), void *context);

/* Appends the line of one of the list's tasks, with its size and timestamp as listed. */
void tasks_add_line(struct strbuf *out, const struct tasklist *tasks, const struct task *task);
/* Adds the task of such a line to a list that has the same columns. NULL if it is no task. */
const struct task *tasks_read_line(const struct line *line, struct tasklist *tasks);
