/* renamed: under --id and --chunk an id no longer stands for one file, and a file not for one id.
 * This finds the results that would otherwise count twice, or for the wrong input. */
#pragma once

#include "model/spec.h"
#include "model/task.h"
#include "store/ledger.h"

/* Whether any run of the campaign had an --id template or --chunk. */
bool renamed_is_possible(const struct ledger *ledger);

/* Whether the attempt that ended so had another file or word than the task has now. */
bool renamed_input_differs(const struct task *task, const struct end *end);

/* The same for a batch: the input of the first such member, or NULL. */
const char *renamed_find_other_member(const struct tasklist *listed, struct batch batch,
                                      const struct end *end);

/* Calls `visit` for each earlier task that `listed` lacks and has replaced: its input is listed
 * under another id or cut in another way, or it is a piece of a file that has a new name. */
void renamed_find_replaced(struct ledger *ledger, const struct tasklist *listed,
                           void (*visit)(void *context, const char *id, const char *why),
                           void *context);
