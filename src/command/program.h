/* program: the files that a campaign's command runs. */
#pragma once

#include "base/error.h"
#include "command/container.h"
#include "model/spec.h"

/* Refuses a program that this host, or else the container, cannot start, with the cause: it is
 * missing, not executable, or names an interpreter that is. `fixed` is what the command's template
 * executes, or NULL if that depends on the task. Of a shell script only the first command is
 * judged. */
bool program_check(const struct spec *spec, const struct container *container, const char *fixed,
                   struct error *err);

/* Whether the function of --python has a parameter for this value, as far as its source shows. */
bool program_function_takes(const struct spec *spec, const char *value);

/* A hash of the program and of the scripts that the command names, as they are now. */
uint64_t program_hash(const struct spec *spec);
/* The command, its --env settings and those scripts, one after another, to be searched for what
 * the user has set. The caller frees it. */
char *program_text(const struct spec *spec);
/* The same of those that are installed, and so are no dependency. */
uint64_t program_installed_hash(const struct spec *spec);
/* Whether the file is a program from outside the project, a path that ends with a slash. */
bool program_is_installed(const char *path, bool found_on_path, const char *project);
/* What a task's shell would find on its PATH, or NULL. The caller frees it. */
char *program_find(const struct spec *spec, const char *name);
