/* wrappers: the programs that run another, which their arguments name, as env and srun do. */
#pragma once

#include "command/shell_reader.h"

/* The position of the word that names what a simple command runs in the end, past its assignments
 * and wrappers; `count` if there is none. */
size_t wrappers_skip(const struct shell_word *words, size_t count);
