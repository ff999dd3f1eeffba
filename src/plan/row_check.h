/* row_check: whether a task's row is still the one that its last attempt had. A column that was
 * added since, such as one of notes, cannot have reached a command that takes cells by name. */
#pragma once

#include "model/spec.h"
#include "model/task.h"
#include "store/ledger.h"

struct row_check;

/* Whether the command gets every column, as through {row}. */
bool row_is_taken_whole(const struct spec *spec);

/* Borrows all. `rows` are as they are listed now, and may be empty. */
struct row_check *row_check_open(const struct ledger *ledger, const struct spec *spec,
                                 const struct tasklist *rows);
void row_check_close(struct row_check *check);

enum row_state { ROW_SAME, ROW_HAS_MORE_COLUMNS, ROW_CHANGED };

/* For a task that has an attempt. Safe on any thread. */
enum row_state row_check_compare(struct row_check *check, const struct history *history);
