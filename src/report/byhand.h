/* byhand: a shell command that does what an attempt did, without snug. */
#pragma once

#include "report/view.h"

/* One line that is safe on a terminal; the caller frees it. Its {out} is a directory of its own, so
 * that what the attempt left is not disturbed. NULL for a worker's task, which has no command. */
char *byhand_command(struct ledger *ledger, const char *id, const struct attempt *attempt);
