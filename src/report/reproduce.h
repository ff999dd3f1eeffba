/* reproduce: a shell command that does what an attempt did, without snug. */
#pragma once

#include "report/view.h"

/* One line that is safe on a terminal; the caller frees it. Its {out} is a directory of its own, so
 * that what the attempt left is not disturbed. NULL for a worker's task, which has no command.
 * `lacking` gets what the line cannot do: the names of the --env values that have placeholders or
 * are another user's, and "--setup" if that is another user's. */
char *reproduce_command(struct ledger *ledger, const struct task *task,
                        const struct attempt *attempt, struct strvec *lacking);
