/* shell_numbers: holes whose value a script keeps in a variable, and then uses as a number. Bash
 * evaluates such a value, and runs the command in one like a[$(command)]. */
#pragma once

#include "command/shell_reader.h"

/* Marks those in the assignments or the `for` that the words of a command in `script` are. */
void shell_numbers_mark(struct shell_holes *holes, const struct shell_text *script,
                        const struct shell_word *words, size_t count);
