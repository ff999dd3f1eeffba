/* leftovers: looks at the processes that outlive a task, and ends those that have nothing to do.
 *
 * A first process that still runs is a worker. It is no leftover, and nor is the fork that it
 * waits for. `out` and `tmpdir` are the task's, and may be NULL. */
#pragma once

#include "host/tree.h"

/* Kills the idle leftovers if all the others only wait for them, and says so in `killed`. Returns
 * NULL if none is left, or else one of the rest, as "('gzip') while it was writing 'r'".
 * `working` is whether they have lately kept a core busy. */
char *leftovers_end_idle(struct tree *tree, const char *out, const char *tmpdir, bool working,
                         bool *killed);

enum worker_helpers {
    HELPERS_WAIT,  /* for the worker, or there are none */
    HELPERS_WORK,  /* one does something else, perhaps only for a moment */
    HELPERS_WRITE, /* one writes in `out`, or may yet do so */
};

/* What the other processes of a worker that has answered are doing. */
enum worker_helpers leftovers_of_worker(struct tree *tree, const char *out);
