/* withdraw: the tasks that this call's inputs no longer give, and that no longer belong: their row
 * is gone from their table, their file has a new name, id or cut, or --withdraw-unlisted says so.
 */
#pragma once

#include "plan/job_def.h"
#include "store/ledger.h"

/* Tells the ledger of them, and appends their ids. It also tells it of withdrawn tasks that are
 * listed again. Nothing is recorded. A call with --only or --shard withdraws nothing. */
void withdraw_find(const struct job_def *def, struct ledger *ledger, struct strvec *ids);
/* The same for a reader, which has found that the table of the last run now gives these rows. */
void withdraw_gone_rows(const struct spec *spec, const struct tasklist *rows,
                        struct ledger *ledger);
