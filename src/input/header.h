/* header: decides which record of a preview names the columns, and where the rows begin.
 * docs/tables.md gives the rules in the user's terms. */
#pragma once

#include "input/preview.h"

enum header_verdict {
    HEADER_FOUND,
    HEADER_MISSING,     /* the first row looks like data; `detail` is the cell that shows it */
    HEADER_OR_TITLE,    /* `detail` says why the line could be either */
    HEADER_OR_ROW,      /* the names were given, but the first row looks like a header */
    HEADER_OTHER_WIDTH, /* the names were given, and the first row has another number of cells */
    HEADER_NO_ROW,      /* the line beneath the header is a row of `detail`, such as units */
};

struct header_choice {
    enum header_verdict verdict;
    const char *detail;
    uint32_t line;              /* that the verdict is about */
    const struct record *names; /* in the preview; NULL if no record is the header */
    uint32_t rows_after;        /* the last line above the rows */
    size_t titles;              /* how many of the preview's rows stand above the header */
    size_t first;               /* the position of the first row among the preview's rows */
    size_t width;
    size_t agreeing; /* how many records have `width` cells, if that is several */
};

/* `is_output` is true of what a program printed, where a sentence is a log line and no title that
 * the user could remove. */
struct header_choice header_find(const struct preview *preview, bool is_output);
/* For names that the user gave. A record that has just these names is the header; else none is. */
struct header_choice header_find_named(const struct preview *preview, const struct strvec *names,
                                       bool is_output);

/* A header's first cell without the '#' of a comment, and the spaces after it. */
const char *header_unmarked(const char *cell);
/* Whether the record has the names of types, as "#types,int,string", and so is no row. */
bool header_has_types(const struct record *record);
