/* recorded: what an earlier run was given, from its header. */
#pragma once

#include "model/task.h"
#include "store/ledger.h"

/* Fills a zeroed spec, without the values of --env. It stays empty if the header is NULL or has
 * none. The caller frees it. */
void recorded_spec(const struct header *header, struct spec *spec);
/* The working directory of the last run, as a path from ours. The caller frees it. */
char *recorded_work_dir(const struct ledger *ledger);
/* The same as an absolute path. */
char *recorded_work_dir_absolute(const struct ledger *ledger);
/* Lists the rows of the run's --table, if that file may have changed since; else nothing. True
 * if the file has changed, and was read. */
bool recorded_rows_now(const struct ledger *ledger, const struct spec *spec, const char *work_dir,
                       struct tasklist *rows);
