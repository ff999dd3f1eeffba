/* files: the tasks that INPUT arguments stand for: files, directories and globs. */
#pragma once

#include "base/error.h"
#include "model/spec.h"
#include "model/task.h"

/* Tells snug's own entries from the user's, for when the run directory is the working directory. */
typedef bool own_entry_test(const char *run_dir, const char *entry);

/* Adds the tasks of each of spec->inputs. No file is examined more than once for an INPUT. */
bool files_list(const struct spec *spec, own_entry_test *is_own, struct tasklist *tasks,
                struct error *err);
