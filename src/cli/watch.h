/* watch: runs one campaign for the user to see: progress, its tasks' output, tables, a summary. */
#pragma once

#include "cli/drive.h"

/* Returns the exit status. *go_on is whether campaigns after it should still run, and *detached
 * whether it was left to the scheduler. `sequels_json` has their specs, or is NULL. */
int watch_campaign(struct plan *plan, const struct invocation *call, const char *sequels_json,
                   bool *go_on, bool *detached, struct error *err);
