/* lines: the end of a log as a terminal would show it, without colours or empty lines. */
#pragma once

#include "base/str.h"

/* Appends at most the last `most` lines. A carriage return ends a line too, the middle of a
 * very long one is left out, and an error's heading is joined to its text. */
void lines_split(struct strvec *lines, const char *log, size_t length, size_t most);

/* A line as part of a message: trimmed, printable and short. Owned. */
char *lines_excerpt(const char *line);
