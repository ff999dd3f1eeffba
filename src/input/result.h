/* result: what --collect takes from a task, whatever form it was written in. */
#pragma once

#include "base/json.h"
#include "input/result_table.h"

enum {
    RESULT_MAX_BYTES = 256 << 20, /* its text is held in memory: read no more than this */
    RESULT_PIECE_BYTES = 1 << 18, /* parsed, a text takes up to a hundred times its size */
};

struct result {
    /* JSON as it was. JSON Lines are a list. A table is an object, or with several rows a list of
     * them. NULL is JSON's null. A long list of objects comes in pieces, each of them a list. */
    struct json *value;
    bool more; /* another piece follows, which may be empty */

    struct result_table *table; /* NULL for JSON, which has the fields below */
    const char *text;
    size_t length, at;
    bool in_list; /* of JSON, between the brackets */
};

/* Gives the first piece, and borrows the text. `columns` is --collect-columns, or NULL. On false,
 * here and below, err->what is one line that can stand as the detail of `incomplete`. */
bool result_parse(enum collect format, const char *columns, const char *text, size_t length,
                  struct result *result, struct error *err);
bool result_next(struct result *result, struct error *err); /* only while `more` */
void result_free(struct result *result);                    /* for AUTO */

/* Parses every piece. *errors is then its top-level `errors` object as one line, "name: message;
 * name: message". Owned; NULL if it has none. This is `analysis_errors`. */
bool result_check(enum collect format, const char *columns, const struct strbuf *text,
                  char **errors, struct error *err);
/* Sets err, and returns false. */
bool result_too_large(struct error *err);
/* The errors of one row, appended to those that `out` holds. */
void result_add_errors(struct strbuf *out, const struct json *row);

/* A list of objects is a row for each; any other value is one row. */
struct rows {
    const struct json *value;
    size_t count;
    bool is_list;
};

struct rows result_rows(const struct json *value);
const struct json *result_row(struct rows rows, size_t index); /* NULL past the end of a list */
