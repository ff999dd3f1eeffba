/* value: a part of a result, as the tables write it. However long a list is, little of it is held.
 *
 * A path into {out} becomes the path of the published result, since that is where the file is now.
 * `move` says how, and may be NULL or zeroed. */
#pragma once

#include "base/json_scan.h"
#include "report/view.h"
#include "store/outputs.h"

/* Zeroed for a task that has no published {out}. The caller frees it. */
struct out_move value_move_of(const struct ledger *ledger, const struct task_view *task_view);
void value_move_paths(struct strbuf *text, const struct out_move *move);

/* Appends the next part of *rest as compact JSON that any parser reads: NaN and Infinity become
 * null, and bytes that are not UTF-8 are escaped. Numbers are as written. True if more is left. */
bool value_add_json(struct strbuf *out, struct json_span *rest, const struct out_move *move);
/* These two append to `line`, and move it on to `stream` whenever it grows long. The second writes
 * a CSV cell: a string's own text, a number as written (NaN too), nothing for null, else JSON. */
void value_write_json(struct strbuf *line, FILE *stream, struct json_span value,
                      const struct out_move *move);
void value_write_cell(struct strbuf *line, FILE *stream, struct json_span value,
                      const struct out_move *move);
void value_flush(struct strbuf *line, FILE *stream);

/* Appends any bytes as a JSON string, escaped only if they are not UTF-8. */
void value_add_string(struct strbuf *out, const char *bytes, size_t length);
/* Appends a member's key as a column's name, which has no NUL. */
void value_add_key(struct strbuf *out, struct json_span key, const struct out_move *move);
