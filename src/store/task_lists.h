/* task_lists: reads several task lists of a campaign, with their bases. Each file is read once, and
 * a task that many lists share is held once.
 *
 * A list is given as rows. A row is a number for one task with the cells that some list gave it. */
#pragma once

#include "model/task.h"
#include "store/ledger.h"

struct task_lists;

#define ROW_LEFT_OUT UINT32_MAX

struct row_list {
    uint32_t *rows;
    size_t count;
    bool is_whole; /* false if it or a base is damaged, so that it lacks tasks */
};

/* `pool` must be empty. It gets the columns of all the lists now, and each task, as it was first
 * given, when a list that has it is read. `digests` has no digest twice. */
struct task_lists *task_lists_open(struct ledger *ledger, const struct strvec *digests,
                                   struct tasklist *pool);
void task_lists_free(struct task_lists **lists); /* for AUTO; the pool stays as it is */

/* Two ways to save memory where the caller holds many of the tasks already. Call either before the
 * first list is read. With the first, a task that `held` has alike borrows its strings from there.
 * With the second, a task whose id `held` has stays out of the pool, and its row is ROW_LEFT_OUT.
 */
void task_lists_borrow_from(struct task_lists *lists, const struct tasklist *held);
void task_lists_leave_out(struct task_lists *lists, const struct tasklist *held);

/* The list of each digest in turn, which lasts until the next call. NULL after the last. */
const struct row_list *task_lists_next(struct task_lists *lists);
/* A row's task, whose strings belong to the pool; and the position of its id in the pool. */
const struct task *task_lists_task(const struct task_lists *lists, uint32_t row);
uint32_t task_lists_position(const struct task_lists *lists, uint32_t row);

bool task_lists_same_columns(const struct strvec *a, const struct strvec *b);
/* Whether two tasks with one id and the same columns are given alike. */
bool task_lists_same_task(const struct task *a, const struct task *b, size_t column_count);
/* Whether the list's file is there, and that of each base. */
bool task_lists_can_read(const struct ledger *ledger, const char *digest);
