/* piped_text: the text that a script itself gives to a command's standard input, as in
 * `echo wc a | sh` and `sh <<< "wc a"`. */
#pragma once

#include "command/inline_code.h"

/* Has inline_code.h mark the holes in each such text, where the command reads it as code. */
void piped_text_mark(struct shell_holes *holes, script_judge *judge,
                     const struct shell_text *script);
