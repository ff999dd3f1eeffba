/* destructive: the common programs that remove or overwrite their last argument. */
#pragma once

#include "base/error.h"
#include "command/shell.h"

/* Refuses to append to a simple command whose program is one of them and already has its files, as
 * in `rm {out}/x` or `mv a {out}/`. With `is_script`, the last word is that command, for a shell.
 * `placeholder` is how the user writes what would be appended. */
bool destructive_check_append(const struct shell_text *words, size_t count, bool is_script,
                              const char *placeholder, struct error *err);
