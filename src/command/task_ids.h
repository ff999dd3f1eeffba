/* task_ids: the ids that an --id template gives. It may use the input's path, the columns, the
 * --vary values, and lets that are made of those. */
#pragma once

#include "base/error.h"
#include "model/spec.h"
#include "model/task.h"

/* Renames every task, if --id is a template. An id gains ",NAME=VALUE" for each --vary that the
 * template does not use. An empty id is refused, and so are two tasks with one id. */
bool task_ids_apply(const struct spec *spec, struct tasklist *tasks, struct error *err);
