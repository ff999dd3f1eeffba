/* cell: writes the cells of a CSV file, so that pandas, R and spreadsheets all read them as text
 * or numbers and never as formulas. Commas between cells are the caller's. */
#pragma once

#include "base/str.h"

/* Text that is valid UTF-8 with no control character but tab and line ends is kept as it is.
 * Other text passes through the reversible escape of base/text.h. */
void cell_add_text(struct strbuf *out, const char *bytes, size_t length);
/* One part of a cell that is too long to hold. The caller puts the parts between quotes. */
void cell_add_part(struct strbuf *out, const char *bytes, size_t length);
/* A name that must be recoverable, such as an id: always through that escape. NULL is empty.
 * With `one_line`, for a terminal, tabs and line ends are escaped too. */
void cell_add_name(struct strbuf *out, const char *name, bool one_line);
