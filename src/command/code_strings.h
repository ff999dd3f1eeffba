/* code_strings: the places of the holes in a language whose text stands between quotes. */
#pragma once

#include "command/code_programs.h"

/* For any language but the shell's, sed's and printf's. */
void code_strings_mark(struct shell_holes *holes, const char *program, enum code_language language,
                       const struct shell_text *code);
