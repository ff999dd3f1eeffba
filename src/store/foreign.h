/* foreign: finds, before a run, files in a campaign's folder that it would replace or remove
 * although snug did not write them. Each function fails with the file's name. */
#pragma once

#include "store/ledger.h"

/* A folder with no journal is not yet snug's: it must have no file under the names that snug uses.
 */
bool foreign_check_folder(const struct ledger *ledger, struct error *err);
/* No task that is about to run, given by its position in the list, may find its out/<task> there
 * already, unless one of its own attempts can have published that. */
bool foreign_check_results(struct ledger *ledger, const struct tasklist *tasks,
                           const uint32_t *positions, size_t count, struct error *err);
