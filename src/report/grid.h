/* grid: one CSV table of results, with a row for every task.
 *
 * The columns are known only after the last result. So rows wait in a nameless file, each as wide
 * as the table was then, and are padded on their way out: no result is parsed twice or kept. */
#pragma once

#include "base/json.h"
#include "report/view.h"

enum { GRID_MAX_COLUMNS = 20000 };

struct grid;

/* The view must outlive the grid. A value that is no object goes into `value_column`. */
struct grid *grid_open(const struct view *view, const char *path, const char *value_column,
                       struct error *err);
/* Adds the rows of one task's value. Tasks must come in the order of the list.
 * With `whole`, it is a whole result, whose `errors` become analysis_errors. */
void grid_add(struct grid *grid, size_t task, const struct json *value, bool whole);
/* Replaces the file at `path`. */
bool grid_commit(struct grid *grid, struct strvec *warnings, struct error *err);
void grid_free(struct grid **grid); /* for AUTO; accepts NULL */
