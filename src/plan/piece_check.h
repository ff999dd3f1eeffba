/* piece_check: compares the pieces that a campaign has listed with those that their files give now.
 *
 * A piece's result depends on its own bytes alone, so an edit redoes only the pieces that it
 * reaches. A file is cut as its latest run cut it, and one that is missing has not changed. */
#pragma once

#include "model/spec.h"
#include "model/task.h"
#include "store/ledger.h"

struct piece_check;

/* `listed` is a run's own tasks, which it borrows, or NULL. It reads each other file that has
 * changed since it was cut, and writes nothing. */
struct piece_check *piece_check_open(struct ledger *ledger, const struct spec *spec,
                                     const struct tasklist *listed, const char *work_dir);
void piece_check_close(struct piece_check *check); /* accepts NULL */

/* Tells the ledger of the pieces that are no longer cut. */
void piece_check_withdraw(const struct piece_check *check, struct ledger *ledger);
/* Whether the task is a piece whose bytes are not those of its last attempt. Threads may share it.
 */
bool piece_check_differs(const struct piece_check *check, const struct history *history);
