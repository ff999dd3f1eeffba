/* amend: brings the records of finished attempts up to date, without running them again. That is
 * needed after a touch, for --keep-results, for results of format 1, and when --depends, --writes
 * or a check is new. An amended end is a further record of the same attempt. */
#pragma once

#include "plan/currency.h"
#include "plan/job_def.h"
#include "store/journal.h"

struct amender;
struct upstream;

struct amender *amender_open(const struct job_def *def, struct ledger *ledger,
                             const struct upstream *upstream); /* borrows all */
void amender_close(struct amender *amender);                   /* accepts NULL */

/* The `revise` of struct currency_setup, with the amender as its context. It holds a result to the
 * checks that are new, once, which may run --check. */
bool amender_revise(void *context, const struct history *history, struct end *end,
                    struct arena *arena);

/* For a task that was judged and will not run: appends its amended end, if it needs one. */
bool amender_record(struct amender *amender, struct fingerprinter *fingerprinter,
                    const struct history *history, struct journal *journal, struct error *err);
