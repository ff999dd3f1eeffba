/* grid: one table of results, with a row for every task, as CSV and as JSON Lines.
 *
 * The columns are known only after the last result. So the values wait in a nameless file, each
 * with the number of its column, and are laid out at the end: no result is kept in memory. */
#pragma once

#include "report/value.h"

enum { GRID_MAX_COLUMNS = 20000, GRID_MAX_NAME_BYTES = 4096 };

struct grid;

/* The view must outlive the grid. `jsonl_path` may be NULL. `key` is NULL for whole results, whose
 * `errors` become analysis_errors, and otherwise the top-level key whose values are the rows. */
struct grid *grid_open(const struct view *view, const char *csv_path, const char *jsonl_path,
                       const char *key, struct error *err);
/* Adds one row of a task. Tasks must come in the order of the list. */
void grid_add(struct grid *grid, size_t task, struct json_span row, const struct out_move *move);
/* The same for a row of the task's batch that is no member's. Its id and inputs stay empty. */
void grid_add_unowned(struct grid *grid, size_t task, struct json_span row,
                      const struct out_move *move);
/* Replaces the files. */
bool grid_commit(struct grid *grid, struct strvec *warnings, struct error *err);
void grid_free(struct grid **grid); /* for AUTO; accepts NULL */
