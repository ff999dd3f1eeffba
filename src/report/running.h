/* running: the table of running tasks, for `status --watch` on a terminal. */
#pragma once

#include "report/terminal.h"
#include "report/view.h"

/* Appends at most `max_lines` lines, none wider than the terminal, with the longest running first.
 * Nothing if no task runs. */
void running_add_table(struct strbuf *out, const struct views *views, struct terminal terminal,
                       size_t max_lines);
