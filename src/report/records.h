/* records: each task's status for programs to read, as a line of JSON or a row of CSV. */
#pragma once

#include "report/view.h"

/* As emit_double, but null for a negative value, which stands for not known. */
void records_emit_known(struct strbuf *out, const char *key, double value, int decimals);
/* Appends the line of `status --json`, with its line end. */
/* `place` (may be NULL) is added to the commands in `next`; see suggest_place. */
void records_add_json(struct strbuf *out, const struct ledger *ledger,
                      const struct task_view *task_view, const char *place);
/* These leave a failed write for the caller to find with ferror. */
void records_write_json(const struct view *view, FILE *stream);
void records_write_csv_header(FILE *stream);
void records_write_csv(const struct view *view, FILE *stream);
