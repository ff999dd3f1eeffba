/* progress: what a live run says about itself. On a terminal, one line that is redrawn in place;
 * elsewhere, a plain line now and then, ever more seldom. */
#pragma once

#include "base/error.h"
#include "model/progress.h"

struct progress_line;

struct progress_line *progress_open(FILE *stream);
/* Cheap enough to call after every task: it decides for itself when to draw. */
void progress_show(struct progress_line *line, const struct progress *progress);
/* Erases the live line. Call it before anything else is written to the terminal, a task's output
 * included; the next progress_show draws it again. Costs nothing when nothing is drawn. */
void progress_clear(struct progress_line *line);
/* Says whether the last output on the terminal left the cursor within a line. While it does, no
 * live line is drawn, since that would erase the output. */
void progress_hold(struct progress_line *line, bool within_line);
/* One line of news above the live line, with control characters escaped. */
void progress_notice(struct progress_line *line, const char *format, ...) PRINTF(2, 3);
void progress_close(struct progress_line *line); /* erases the line; accepts NULL */

/* The line's text, at most `columns` wide; 0 columns gives the plain form. `left_s` is negative
 * where it is not known. */
void progress_format(struct strbuf *out, const struct progress *progress, double left_s,
                     size_t columns, bool colour);
