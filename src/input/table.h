/* table: a task for each row of a CSV, TSV, JSON Lines or JSON file, however it was saved. */
#pragma once

#include "base/error.h"
#include "model/task.h"

/* Fills the empty `tasks` with at least one task, and uses up `text`. The suffix of `name` is a
 * hint to the format. `id_column` may be NULL. An error names the line but not the file. */
bool table_read(struct strbuf *text, const char *name, const char *id_column,
                struct tasklist *tasks, struct error *err);
