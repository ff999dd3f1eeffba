/* row_writer: writes the same rows to a CSV file and, if asked, to a file of JSON Lines. The CSV
 * is safe to open in a spreadsheet; the JSON Lines have every value as it is. */
#pragma once

#include "report/value.h"

struct row_writer;

/* `jsonl_path` may be NULL. On failure: NULL. */
struct row_writer *row_writer_open(const char *csv_path, const char *jsonl_path,
                                   const struct strvec *titles, struct error *err);

/* Each fills the next column. A row ends with its last. */
void row_writer_id(struct row_writer *writer, const char *id);
/* NULL is an empty cell, and null in JSON. */
void row_writer_text(struct row_writer *writer, const char *text, size_t length);
void row_writer_value(struct row_writer *writer, struct json_span value,
                      const struct out_move *move);

bool row_writer_commit(struct row_writer *writer, const struct ledger *ledger,
                       struct strvec *warnings, struct error *err); /* replaces the files */
void row_writer_free(struct row_writer **writer);                   /* for AUTO; accepts NULL */
