/* cuts: how a campaign's inputs are cut into pieces. A cut is remembered, also from run to run,
 * while the file's size, times and inode stay the same, so an unchanged file is read only once. */
#pragma once

#include "input/cutter.h"
#include "model/task.h"

#define CUTS_CACHE_NAME "pieces.cache" /* in the campaign's folder */

struct cuts;

/* Relative paths start at `work_dir`. The cache is derived: a missing or damaged one only costs
 * reading again. */
struct cuts *cuts_open(const char *cache_path, const char *work_dir);
void cuts_close(struct cuts *cuts); /* accepts NULL */
/* Writes nothing if no file was read. Failing is harmless. */
void cuts_save(struct cuts *cuts);

/* The cut of a file as it is now, which lasts until the next call. NULL on failure. */
const struct cut *cuts_get(struct cuts *cuts, const char *input,
                           const struct cutter_options *options, struct error *err);

/* Replaces each task by one for each piece of its input, with the id ID#000001 and so on. */
bool cuts_apply(struct cuts *cuts, const struct cutter_options *options, struct tasklist *tasks,
                struct error *err);
