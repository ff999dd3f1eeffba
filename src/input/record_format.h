/* record_format: what a record is in a file that is to be cut into pieces. */
#pragma once

#include "base/error.h"

enum { RECORD_FORMAT_PREVIEW_BYTES = 1 << 20 };

enum record_kind { RECORDS_LINES, RECORDS_SEQUENCES, RECORDS_ROWS };

struct record_format {
    enum record_kind kind;
    char line_end;
    char delimiter;      /* of rows */
    size_t header_bytes; /* of rows: all that stands above the first */
};

/* From the file's name and the start of its unpacked content, which a NUL follows. `columns` is
 * --table-columns, or NULL. Refuses what is no text, and a table whose header is in doubt. */
bool record_format_find(const char *path, const struct strbuf *start, bool is_whole,
                        const char *columns, struct record_format *format, struct error *err);

/* The length of the row that `text` begins with, line end included. A line end inside a quoted
 * cell ends no row. 0 if only more text can tell, which is never so if `is_all`. */
size_t record_format_row_length(const struct record_format *format, const char *text, size_t length,
                                bool is_all);
/* The length of the byte order mark that the text begins with, or 0. */
size_t record_format_mark_length(const char *text, size_t length);
