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

/* The values of one --vary are numbers if they include a range, and each is a number in JSON. So
 * those of 001..100 are text, like those of a list alone, which may be versions or names. */
enum vary_type { VARY_TEXT, VARY_WHOLE, VARY_DECIMAL };
enum vary_type vary_type_of(const char *values);
