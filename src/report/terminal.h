/* terminal: what a stream can show, and text made fit for it. */
#pragma once

#include <stdio.h>

#include "base/str.h"
#include "model/status.h"

enum tint { TINT_NONE, TINT_BOLD, TINT_DIM, TINT_GOOD, TINT_BAD, TINT_WARN };

struct terminal {
    bool redraws;         /* it is a terminal that can erase a line */
    bool colour;          /* and NO_COLOR is not set */
    size_t columns, rows; /* 0 where it is no terminal */
};

struct terminal terminal_of(FILE *stream);
enum tint terminal_tint(enum status status);

/* Appends formatted text with its control characters escaped, so never a line end. */
void terminal_add(struct strbuf *out, bool colour, enum tint tint, const char *format, ...)
    PRINTF(4, 5);
/* The same for text that is printable already. */
void terminal_add_tinted(struct strbuf *out, bool colour, enum tint tint, const char *text);
/* Appends "PURPOSE:" and, on a line of its own, a command that is already printable. */
void terminal_add_command(struct strbuf *out, bool colour, const char *purpose,
                          const char *command);
/* Appends one line of a log as it last looked: no colour codes, nothing that a carriage return
 * overwrote, tabs as spaces, and all else that is not printable escaped. */
void terminal_add_log_line(struct strbuf *out, const char *bytes, size_t length);
/* Cuts what follows `start`, with "...", to at most `limit` bytes. */
void terminal_cut(struct strbuf *out, size_t start, size_t limit);
/* Appends text with its control characters escaped, cut in that way. */
void terminal_add_cut(struct strbuf *out, const char *text, size_t limit);
/* A word that a shell reads back unchanged, and that holds no control character: $'..' if need be.
 */
void terminal_add_word(struct strbuf *out, const char *word);
/* The length of the character at `text` if a terminal just shows it, else 0. */
size_t terminal_visible_length(const char *text, size_t available);

/* These take printable text, which may have colour codes. The last two count a line that wraps as
 * several rows, and the last keeps whole lines. */
size_t terminal_width(const char *line);
size_t terminal_count_rows(const char *lines, size_t columns);
void terminal_keep_rows(struct strbuf *lines, size_t columns, size_t rows);
