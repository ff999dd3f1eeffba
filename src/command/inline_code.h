/* inline_code: holes in the code that a command hands to an interpreter, as in python -c "...".
 * No variable can stand for the value there, so one that would change the code is refused. */
#pragma once

#include "command/shell_reader.h"

/* Sets `code` for each such hole in the words of one simple command. */
void inline_code_mark(struct shell_holes *holes, const struct shell_word *words, size_t count);
/* The first character of the value that the interpreter would not take for text, or NULL. Outside
 * its strings, a value is meant as code, such as a number, unless it is a file's name. */
const char *inline_code_find_unsafe(const struct shell_code *code, const char *value, bool is_path);
