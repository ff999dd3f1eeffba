/* sheet: one CSV table of results, with a row for every task.
 *
 * The columns are known only after the last result. So rows wait in a nameless file, each as wide
 * as the table was then, and are padded on their way out: no result is parsed twice or kept. */
#pragma once

#include "base/json.h"
#include "report/view.h"

enum { SHEET_MAX_COLUMNS = 20000 };

struct sheet;

/* The view must outlive the sheet. A value that is no object goes into `value_column`. */
struct sheet *sheet_open(const struct view *view, const char *path, const char *value_column,
                         struct error *err);
/* Adds the rows of one task's value. Tasks must come in the order of the list.
 * With `whole`, it is a whole result, whose `errors` become analysis_errors. */
void sheet_add(struct sheet *sheet, size_t task, const struct json *value, bool whole);
/* Replaces the file at `path`. */
bool sheet_commit(struct sheet *sheet, struct strvec *warnings, struct error *err);
void sheet_free(struct sheet **sheet); /* for AUTO; accepts NULL */
