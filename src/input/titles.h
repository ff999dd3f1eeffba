/* titles: the lines above a header: titles, notes about the file, and a program's log lines. */
#pragma once

#include "input/preview.h"

struct titles {
    size_t count;      /* the position of the header among the preview's rows */
    const char *doubt; /* why that record could be a title as well, or NULL */
    bool one_column;
};

/* The preview has a row at least. `is_output` is as for header_find. */
struct titles titles_find(const struct preview *preview, bool is_output);

/* Whether the record is one cell of text, however many empty ones pad it. */
bool titles_is_lone_cell(const struct record *record);
/* Whether row `at` is names, with values in the row beneath it. */
bool titles_heads_values(const struct preview *preview, size_t at);
