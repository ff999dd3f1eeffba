/* watch: runs one campaign for the user to see: progress, its tasks' output, tables, a summary. */
#pragma once

#include "cli/drive.h"

/* Returns the exit status. *go_on is whether campaigns after it should still run. */
int watch_campaign(struct campaign *campaign, const struct invocation *call, bool *go_on,
                   struct error *err);
