/* delimited: the one reader of CSV, TSV and their kin, for --table, --collect and replay.
 * It gives the rows one at a time, without titles, comments, empty rows and repeated headers, and
 * its memory does not grow with their number. Errors name the line but not the file. */
#pragma once

#include "input/layout.h"

struct delimited;

/* Borrows the options and the text, which a NUL follows. On failure: NULL, with err set. */
struct delimited *delimited_open(const char *text, size_t length,
                                 const struct layout_options *options, struct error *err);
const struct layout *delimited_layout(const struct delimited *table);
/* The next row, untrimmed and of any width, which the caller may change until the next call.
 * NULL at the end, or with err set. */
struct csv *delimited_next(struct delimited *table, struct error *err);
void delimited_close(struct delimited **table); /* for AUTO; accepts NULL */
