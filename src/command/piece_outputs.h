/* piece_outputs: finds a result that would be lost because it is written beside a piece, in a
 * directory that is removed when the attempt ends. */
#pragma once

#include "command/command.h"

/* Under --chunk, refuses a file such as {.}.out that the command writes and never names again. */
bool piece_outputs_check(const struct spec *spec, const struct command *command, struct error *err);
