/* files: the tasks that INPUT arguments stand for: files, directories and globs. */
#pragma once

#include "base/error.h"
#include "model/spec.h"
#include "model/task.h"

/* Adds the tasks of each of spec->inputs. No file is examined more than once for an INPUT. */
bool files_list(const struct spec *spec, struct tasklist *tasks, struct error *err);
