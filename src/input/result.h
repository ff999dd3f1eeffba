/* result: what --collect takes from a task, as rows of JSON, whatever form it was written in.
 * No tree is built, so reading takes little memory beyond the text, which may be a mapped file. */
#pragma once

#include "base/error.h"
#include "base/json_scan.h"
#include "model/spec.h"

enum {
    RESULT_MAX_BYTES = 256 << 20,
    RESULT_MAX_TEXT_BYTES = 16 << 20, /* of one string in it */
};

struct result;

/* Checks the whole text, and borrows it. `columns` is --collect-columns, or NULL. On failure: NULL,
 * and err->what, here and below, is one line that can stand as the detail of `incomplete`. */
struct result *result_open(enum collect format, const char *columns, const char *text,
                           size_t length, struct error *err);
/* True for a list of objects, JSON Lines, and a table with no row or several: each object is a row.
 * Any other value is one row, and no list. */
bool result_is_list(const struct result *result);
bool result_next(struct result *result, struct json_span *row); /* which lasts till the next call */
void result_close(struct result **result);                      /* for AUTO; accepts NULL */

/* Whether a task may end with this result. *errors is then its top-level `errors` objects as one
 * line, "name: message; name: message". Owned; NULL if it has none. This is `analysis_errors`.
 * `code` is the command with its scripts, which may confirm a table's header. */
bool result_check(enum collect format, const char *columns, const char *code, const char *text,
                  size_t length, char **errors, struct error *err);
/* Sets err, and returns false. */
bool result_too_large(struct error *err);
/* Appends one row's `errors` member to those that `out` holds, up to 1 MiB in all. */
void result_add_errors(struct strbuf *out, struct json_span errors);

/* The rows of one value, by the rule of result_is_list. */
struct rows {
    struct json_span rest;
    bool is_list;
};

struct rows rows_of(struct json_span value);
bool rows_next(struct rows *rows, struct json_span *row);
