/* json: reading JSON. The only module that knows json-c.
 *
 * A getter takes NULL as it takes null, and a value of the wrong type gives the fallback, so
 * lookups chain without checks. Members and items are borrowed from the parsed root. */
#pragma once

#include "base/error.h"

struct json;

enum json_kind { JSON_NULL, JSON_BOOL, JSON_NUMBER, JSON_STRING, JSON_LIST, JSON_OBJECT };

/* One value, strictly, with nothing but white space after it. The text "null" gives true and
 * *root NULL. Python's NaN and Infinity are numbers. */
bool json_parse(const char *text, size_t length, struct json **root, struct error *err);
void json_free(struct json **root); /* for AUTO */

enum json_kind json_kind(const struct json *value);
const struct json *json_get(const struct json *object, const char *key);
size_t json_count(const struct json *list);
const struct json *json_at(const struct json *list, size_t index);

/* Members in the order written: for (struct json_member m = {0}; json_next(object, &m);) */
struct json_member {
    const char *key;
    const struct json *value;
    const void *position;
};

bool json_next(const struct json *object, struct json_member *member);

bool json_is_true(const struct json *value);
int64_t json_int(const struct json *value, int64_t fallback);
double json_double(const struct json *value, double fallback);
/* A string's text as it stands, or NULL. */
const char *json_string(const struct json *value);
/* A string that base/emit.h wrote, with the \xNN escape undone: appended, or owned (or NULL). */
void json_add_bytes(struct strbuf *out, const struct json *value);
char *json_dup_bytes(const struct json *value);
/* Any value as compact JSON, numbers as they were written. Borrowed from the value. */
const char *json_source(const struct json *value);

/* For values that are passed on, not interpreted: as json_parse, but an integer of any length
 * keeps its text, and Python's \udc80 to \udcff are the bytes that they stand for. */
bool json_parse_exact(const char *text, size_t length, struct json **root, struct error *err);
/* Where the value that begins at `text` ends, judged by brackets and quotes alone; 0 if it may go
 * on past `length`. This cuts a stream into pieces that are small enough to parse. */
size_t json_extent(const char *text, size_t length);
/* Moves `item` to the end of *list, which is made if NULL. */
void json_append(struct json **list, struct json *item);
bool json_is_number(const char *text, size_t length); /* by RFC 8259, so not NaN, 007 or 1. */

/* Appends compact JSON that any parser reads: NaN and Infinity become null, and bytes that are not
 * UTF-8 are escaped. Numbers are as they were written. */
void json_add_valid(struct strbuf *out, const struct json *value);
/* Appends a value as a table's cell shows it: a string's own bytes, a number as written (NaN too),
 * nothing for null, and otherwise valid JSON. */
void json_add_text(struct strbuf *out, const struct json *value);
