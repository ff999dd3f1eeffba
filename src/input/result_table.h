/* result_table: a CSV or TSV result, turned into JSON a piece at a time. */
#pragma once

#include "base/error.h"
#include "model/spec.h"

struct result_table;

/* Borrows the text. `columns` is --collect-columns, or NULL. On failure: NULL, and err->what, here
 * and below, is one line that can stand as the detail of `incomplete`. */
struct result_table *result_table_open(enum collect format, const char *columns, const char *text,
                                       size_t length, struct error *err);
/* Appends about piece_bytes of rows to `json`: a list of objects, or the object alone where the
 * whole table has one row. Sets *more if another piece follows, which may be an empty list. */
bool result_table_next(struct result_table *table, size_t piece_bytes, struct strbuf *json,
                       bool *more, struct error *err);
/* Refuses a header of plain words, unless `code`, the command and its scripts, has each of them. */
bool result_table_confirm(const struct result_table *table, const char *code, struct error *err);
void result_table_close(struct result_table **table); /* for AUTO; accepts NULL */
