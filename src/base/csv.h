/* csv: reads delimited records from a buffer, one at a time.
 *
 * Quoting is that of RFC 4180. Lines end with LF, CRLF or CR, and each reads as LF inside a quoted
 * cell. A UTF-8 BOM and empty lines are skipped. A quote that opens no whole cell is just text.
 * Tab-separated text is often not quoted at all, so where every line has as many tabs as the first,
 * no quotation reaches past a tab or a line end. Nor does one in a comment, which begins with "# "
 * or "##". Where the delimiter is a space, a run of them is one, and those at a line's ends are
 * none.
 *
 *     AUTO(csv_free) struct csv csv = {.text = text, .length = length, .delimiter = ','};
 *     while (csv_next(&csv, err))
 *         use(csv.cells, csv.count);
 *     return !csv.failed;
 */
#pragma once

#include "base/error.h"

enum { CSV_MAX_CELL_BYTES = 1 << 20, CSV_MAX_RECORD_BYTES = 16 << 20, CSV_MAX_CELLS = 20000 };

struct csv {
    const char *text; /* borrowed */
    size_t length;
    char delimiter;

    /* The current record, which lasts until the next call. */
    char **cells;
    size_t count;
    size_t start;  /* its place in the text */
    uint32_t line; /* where it begins, from 1 */
    bool failed;

    size_t at;
    uint32_t lines_read;
    enum { CSV_UNSURVEYED, CSV_GRID, CSV_RAGGED } tabs;
    struct strbuf store;
};

/* False at the end, or with `failed` and err set (which names the line, not the file): a quote
 * that is never closed, a NUL byte, or something past the limits above. */
bool csv_next(struct csv *csv, struct error *err);
/* Whether the current record has nothing but white space. */
bool csv_is_blank(const struct csv *csv);
/* Keeps a reader that has read nothing to a part of its text. Lines keep their numbers. */
void csv_narrow(struct csv *csv, size_t start, size_t end);
void csv_free(struct csv *csv);
