/* text: any bytes, made fit for UTF-8 files, terminals and shells. */
#pragma once

#include "base/str.h"

/* The length of the valid UTF-8 character at `bytes`, or 0. */
size_t text_utf8_length(const char *bytes, size_t available);

/* The reversible escape, for output that must be UTF-8. A NUL, a byte that is not part of a
 * valid character, and a backslash that would read as such an escape each become \xNN.
 * All else is unchanged, so ordinary names look like themselves. */
void text_add_escaped(struct strbuf *out, const char *bytes, size_t length);
void text_add_unescaped(struct strbuf *out, const char *text, size_t length);

/* As text_add_escaped, and control characters too: one line that is safe on a terminal. */
void text_add_printable(struct strbuf *out, const char *bytes, size_t length);
char *text_printable(const char *text);

/* One word that a POSIX shell reads back unchanged; bare where that is safe. */
void text_add_quoted(struct strbuf *out, const char *word);
char *text_command_line(const struct strvec *words);

/* For "did you mean": offer each name that exists, then read `best`, which is NULL unless one
 * is a likely slip for `typed`. Borrows the strings. */
struct nearest {
    const char *typed, *best;
    size_t distance;
};

void nearest_offer(struct nearest *search, const char *name);
