/* vary: multiplies tasks by the values of each --vary. */
#pragma once

#include "base/error.h"
#include "model/spec.h"
#include "model/task.h"

enum { VARY_MAX_TASKS = 20000000 };

/* Replaces each task by one for every combination of values, the last name changing fastest.
 * An empty list becomes the combinations alone, as rows. An id gains ",NAME=VALUE" for each name,
 * in the order of the alphabet, so that reordering the flags changes none. */
bool vary_tasks(const struct settings *vary, struct tasklist *tasks, struct error *err);
