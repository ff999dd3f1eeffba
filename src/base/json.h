/* json: a small JSON document as a tree. For large ones, use base/json_scan.h, which it rests on.
 *
 * A getter takes NULL as it takes null, and a value of the wrong type gives the fallback, so
 * lookups chain without checks. Members and items are borrowed from the parsed root. */
#pragma once

#include "base/error.h"
#include "base/json_scan.h"

struct json;

/* One value, with nothing but white space after it. The text "null" gives true and
 * *root NULL. A number keeps its text, however long. Of two members with one key, json_get gives
 * the last. */
bool json_parse(const char *text, size_t length, struct json **root, struct error *err);
/* The same where the cause does not matter: NULL for NULL, or for text that is no JSON. */
struct json *json_try_parse(const char *text);
/* The same check without the tree: it gives the value's text. */
bool json_check(const char *text, size_t length, struct json_span *value, struct error *err);
void json_free(struct json **root); /* for AUTO */

enum json_kind json_kind(const struct json *value);
const struct json *json_get(const struct json *object, const char *key);
size_t json_count(const struct json *list);
const struct json *json_at(const struct json *list, size_t index);

/* Members in the order written: for (struct json_member m = {0}; json_next(object, &m);) */
struct json_member {
    const char *key;
    const struct json *value;
    size_t position;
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
