/* json_scan: the one reader of JSON. It works on the text where it lies and allocates nothing, so a
 * value of any size costs no memory, and a number keeps its text. base/json.h builds a tree on it,
 * and store/codec.h fills structs with it.
 *
 * Beyond RFC 8259 it takes what scientific programs print: Python's NaN and Infinity, numbers such
 * as `1.` and `.5`, and any bytes inside a string. The text needs no NUL at its end. */
#pragma once

#include "base/str.h"

enum { JSON_MAX_DEPTH = 200 };

enum json_kind { JSON_NULL, JSON_BOOL, JSON_NUMBER, JSON_STRING, JSON_LIST, JSON_OBJECT };

struct json_fault {
    const char *at;   /* the end of the text, if that came too soon */
    const char *what; /* such as "a colon is missing" */
};

/* Each returns the position after what begins at `at`. The last two check one string, from its
 * quote, or one whole value, and return NULL, with *fault set, if it is not JSON. */
static inline const char *json_scan_space(const char *at, const char *end)
{
    while (at < end && (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r'))
        at++;
    return at;
}
const char *json_scan_string(const char *at, const char *end, struct json_fault *fault);
const char *json_scan_value(const char *at, const char *end, struct json_fault *fault);

/* The text of one value that json_scan_value accepted. A zeroed span reads as null. */
struct json_span {
    const char *start, *end;
};

static inline size_t json_span_length(struct json_span span)
{
    return (size_t)(span.end - span.start);
}

enum json_kind json_span_kind(struct json_span value);

/* The members of an object or the items of a list, in the order written; nothing of other values:
 *
 *     for (struct json_item item = {0}; json_span_next(object, &item);)
 */
struct json_item {
    struct json_span key; /* a string, with its quotes; zeroed in a list */
    struct json_span value;
};

bool json_span_next(struct json_span container, struct json_item *item);
/* The last member of that name; zeroed if there is none. */
struct json_span json_span_get(struct json_span object, const char *key);
/* Takes the next token off the front of *rest: a string, a number, a word, or one of {}[]:, */
bool json_span_token(struct json_span *rest, struct json_span *token);

/* Appends a string's bytes. Python's \udc80 to \udcff are the bytes that they stand for. */
void json_span_add_string(struct strbuf *out, struct json_span string);
/* Writes those bytes, with no NUL, and returns their number. They are never longer than the text
 * between the quotes, so `bytes` may be that text itself. */
size_t json_span_decode(char *bytes, struct json_span string);
/* Appends the value on one line, without white space, numbers as written. It stops early once `out`
 * is longer than limit_bytes. */
void json_span_add_compact(struct strbuf *out, struct json_span value, size_t limit_bytes);

bool json_is_number(const char *text, size_t length); /* by RFC 8259, so not NaN, 007 or 1. */
