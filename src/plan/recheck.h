/* recheck: holds a published result to an --expect, --check or --collect that came after it. The
 * values' `out` is where it is published. The first two return why it fails, or NULL; the caller
 * frees that. */
#pragma once

#include "plan/job_def.h"
#include "store/ledger.h"

/* --expect, then --check, which runs on this host. Safe on any thread. */
char *recheck_files(const struct job_def *def, const struct template_values *values);
char *recheck_collect(const struct job_def *def, struct ledger *ledger,
                      const struct history *history, const struct template_values *values);

/* Makes the file of --collect, if there is one, the end's result, which borrows from `text`. */
bool recheck_take_result(const struct job_def *def, const struct ledger *ledger,
                         const struct history *history, const struct template_values *values,
                         struct strbuf *text, struct end *end, struct error *err);
