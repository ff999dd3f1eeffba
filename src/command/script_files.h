/* script_files: the user's own code that a command's scripts load or run, as far as their text
 * shows: what a shell script sources or starts, what Python imports, and what R's source(), Julia's
 * include() and Perl's require name. Data files that a script names are not looked for, since it
 * may as well write them. */
#pragma once

#include "command/shell_paths.h"
#include "model/spec.h"

struct script_files;

/* Borrows both. `project` is the working directory, with a slash at the end. */
struct script_files *script_files_new(const struct spec *spec, const char *project);
void script_files_free(struct script_files **self); /* for AUTO */

/* Takes the words of a command in their order. Most are no scripts, and add nothing. */
void script_files_add_word(struct script_files *self, const char *word, enum path_use use);
void script_files_add_function(struct script_files *self); /* that of --python */
/* Whether the file is code, by its name, its #! line or its mode. */
bool script_files_is_code(const char *path);
/* The files found so far, which may include the scripts themselves. */
const struct strvec *script_files_found(const struct script_files *self);
