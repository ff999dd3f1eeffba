/* measure: the size, lines, records, residues and pattern counts of files, packed or not.
 *
 * A file is read once, in constant memory, for every measure that was announced. What was read
 * is remembered while the file's size and modification time stay the same. */
#pragma once

#include "model/facts.h"

struct measurer;

/* Borrows `tasks` (or NULL), whose files need no second stat. `spool_dir` is for pieces. */
struct measurer *measurer_new(const struct tasklist *tasks, const char *spool_dir);
void measurer_free(struct measurer **measurer); /* for AUTO; accepts NULL */

/* Announces a measure that formulas may ask for, so that one pass yields them all. Call it before
 * any measuring. Fails on a pattern that does not compile. One that was never announced still
 * works, at the price of another pass. */
bool measurer_want(struct measurer *measurer, struct measure what, struct error *err);

/* The `measure` callback of struct facts; `context` is the measurer. Threads may share it. */
bool measurer_get(void *context, const char *path, struct measure what, double *value,
                  struct error *err);

/* The cache is derived: a missing or damaged file, or line, only costs reading again. */
void measurer_load(struct measurer *measurer, const char *path);
/* Merges with what is there and replaces it by rename, so shards may save at once. Writes
 * nothing if no file was read. No other thread may be measuring. */
bool measurer_save(struct measurer *measurer, const char *path, struct error *err);
