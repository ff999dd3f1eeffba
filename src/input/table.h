/* table: a task for each row of a CSV, TSV, JSON Lines or JSON file, however it was saved. */
#pragma once

#include "base/error.h"
#include "model/task.h"

/* Fills the empty `tasks` with at least one task, and uses up `text`. The suffix of `name` is a
 * hint to the format. `columns` (--table-columns) and `id_column` may be NULL. If that is a
 * template, the ids are the rows' values for now. An error names the line but not the file. */
bool table_read(struct strbuf *text, const char *name, const char *columns, const char *id_column,
                struct tasklist *tasks, struct error *err);

/* Refuses a table whose first row holds one of the names that the command has in braces in vain:
 * its header was a title, which nothing in the table itself could show. */
bool table_check_header(const struct tasklist *tasks, const struct strvec *names,
                        struct error *err);
/* Refuses a header of plain words above plain words, which may as well be the first row. For a
 * campaign that names no column. */
bool table_check_plain_header(const struct tasklist *tasks, struct error *err);
/* A cell such as 1,5 that stays as it is, in a column of nothing but numbers, or NULL. Where
 * semicolons do not separate the cells, it may as well be a list. */
const char *table_find_decimal_comma(const struct tasklist *tasks, const char **column);
