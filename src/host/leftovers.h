/* leftovers: whether killing the processes that outlive a task would leave its work unfinished. */
#pragma once

#include "host/tree.h"

/* Says how, as "while writing 'r'", if a member writes in `out` or may yet do so; else NULL.
 * With `but_worker`, the first process and the fork that it waits for are left out. */
char *leftovers_find_unfinished(struct tree *tree, const char *out, bool but_worker);
/* The same if a member writes any file that may be a result. `tmpdir`, the task's, may be NULL. */
char *leftovers_find_written(struct tree *tree, const char *tmpdir);
/* Whether, at the last look, a member waited for `sleep`, and so had more to do. */
bool leftovers_have_next_step(const struct tree *tree);
