/* result: what --collect takes from a task, whatever form it was written in. */
#pragma once

#include "base/json.h"
#include "model/spec.h"

enum { RESULT_MAX_BYTES = 256 << 20 }; /* a result is parsed in memory: read no more than this */

struct result {
    /* JSON as it was. JSON Lines are a list. A table is an object, or with several rows a list of
     * them. NULL is JSON's null. */
    struct json *value;
};

/* On false, err->what is one line that can stand as the detail of `incomplete`. */
bool result_parse(enum collect format, const char *text, size_t length, struct result *result,
                  struct error *err);
void result_free(struct result *result); /* for AUTO */

/* Its top-level `errors` object as one line, "name: message; name: message". Owned; NULL if it
 * has none. This is `analysis_errors`. */
char *result_errors(const struct result *result);
/* The same for one row, appended to those that `out` holds. */
void result_add_errors(struct strbuf *out, const struct json *row);

/* A list of objects is a row for each; any other value is one row. */
struct rows {
    const struct json *value;
    size_t count;
    bool is_list;
};

struct rows result_rows(const struct json *value);
const struct json *result_row(struct rows rows, size_t index); /* NULL past the end of a list */
