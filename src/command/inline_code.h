/* inline_code: holes in the code that a command hands to another program, as in python -c "...",
 * sed 's/a/.../' and ssh host .... No variable can stand for the value there, so each hole gets a
 * place (code_place.h), by which a value that would change the code is refused. */
#pragma once

#include "command/shell_reader.h"

/* Marks the holes in a script that a command hands to another shell, which may hold more code. */
typedef void script_judge(struct shell_holes *holes, const struct shell_text *script);

/* Marks the holes in the words of one simple command, and in the text that is its standard input,
 * which may be NULL. Returns the number of words before any that a program joins into a script. */
size_t inline_code_mark(struct shell_holes *holes, script_judge *judge,
                        const struct shell_word *words, size_t count,
                        const struct shell_text *input);
