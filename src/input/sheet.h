/* sheet: the rows of a table, as text, whatever its format and encoding. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/map.h"

struct layout_options;

struct sheet_row {
    char **cells; /* may be fewer than the columns; NULL is empty */
    const char *json;
    char **written; /* a JSON row's values in its own order, then NULL */
    uint32_t count, line;
};

struct sheet {
    struct strvec columns;
    struct map column_index; /* by task_column_key */
    struct sheet_row *rows;
    size_t count;
    struct arena arena;
};

/* The position of the column, which is added if no spelling of its name is there yet. */
size_t sheet_column(struct sheet *sheet, const char *name);
struct sheet_row *sheet_add_row(struct sheet *sheet, size_t cell_count, uint32_t line);
const char *sheet_cell(const struct sheet_row *row, size_t column); /* "" where there is none */
void sheet_free(struct sheet *sheet);

/* The readers, which take UTF-8. */
bool sheet_read_delimited(struct sheet *sheet, const struct strbuf *text,
                          const struct layout_options *options, struct error *err);
bool sheet_read_json(struct sheet *sheet, const struct strbuf *text, struct error *err);
bool sheet_is_json(const char *text, const char *name);

/* Rewrites 1,5 and 1.234,5 as 1.5 and 1234.5, and refuses numbers that could be read two ways. */
bool sheet_convert_decimal_commas(struct sheet *sheet, struct error *err);
