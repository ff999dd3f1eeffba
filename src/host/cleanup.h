/* cleanup: decides how long to wait for a launch's leftover processes, and whether they leave its
 * work unfinished. host/leftovers.h judges them at one moment; this remembers the earlier ones. */
#pragma once

#include "host/tree.h"

/* What outlives a task's first process is judged after this long, and then as often. */
#define CLEANUP_GAP_S 1.0

struct cleanup;

struct cleanup *cleanup_open(struct tree *tree);
void cleanup_close(struct cleanup *self);
/* Forgets the last launch. */
void cleanup_begin(struct cleanup *self);
/* The launch's first process has ended. */
void cleanup_note_end(struct cleanup *self);

/* Ends idle leftovers, and returns whether to wait for the others. If it must not, for lack of
 * time, the work is unfinished. `out` and `tmpdir` are the task's, and may be NULL. */
bool cleanup_waits(struct cleanup *self, const char *out, const char *tmpdir, bool has_time);
/* Notes a leftover that was given time to finish, and failed. */
void cleanup_note_failure(struct cleanup *self);

bool cleanup_has_killed(const struct cleanup *self);
/* Why the work is unfinished, or NULL. It lasts until cleanup_begin. */
const char *cleanup_unfinished(const struct cleanup *self);
