/* code_sed: the places of the holes in a script for sed, and in Perl's s/// too. */
#pragma once

#include "command/shell_holes.h"

void code_sed_mark(struct shell_holes *holes, const struct shell_text *script, bool is_extended);
/* For Perl's code, where `at` is the delimiter after an s. Returns the position of the last. */
size_t code_sed_mark_perl(struct shell_holes *holes, const struct shell_text *code, size_t at);
