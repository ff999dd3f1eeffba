/* piped: the lists and tables that this process has read from standard input or a pipe. They cannot
 * be read again, so they are kept, and a later process can be given them in their place. */
#pragma once

#include "base/str.h"

/* Appends the text that was kept for the path ("-" is standard input). False if there is none. */
bool piped_get(const char *path, struct strbuf *text);
/* Keeps a copy, unless the path is a file that can be read again. */
void piped_keep(const char *path, const struct strbuf *text);
bool piped_is_pipe(const char *path); /* by its name, or as it is now */

/* All that was kept, as one text, and the reverse. */
void piped_save(struct strbuf *out);
void piped_load(const struct strbuf *saved);
