/* emit: writes JSON into a buffer, with no tree in between.
 *
 * `key` names a member, and is NULL inside a list or at the top. Commas come by themselves.
 * Strings may hold any bytes: they pass through the reversible escape of base/text.h. */
#pragma once

#include "base/str.h"

void emit_object(struct strbuf *out, const char *key);
void emit_object_end(struct strbuf *out);
void emit_list(struct strbuf *out, const char *key);
void emit_list_end(struct strbuf *out);

void emit_string(struct strbuf *out, const char *key, const char *text); /* NULL is null */
void emit_bytes(struct strbuf *out, const char *key, const char *bytes, size_t length);
void emit_strings(struct strbuf *out, const char *key, const struct strvec *list);
void emit_pairs(struct strbuf *out, const char *key, const struct pairs *pairs);
void emit_int(struct strbuf *out, const char *key, int64_t value);
/* A limit: null where it is 0 or less. */
void emit_limit(struct strbuf *out, const char *key, int64_t value);
/* At most `decimals` (0 to 9) digits after the point; null unless finite. */
void emit_double(struct strbuf *out, const char *key, double value, int decimals);
void emit_bool(struct strbuf *out, const char *key, bool value);
void emit_raw(struct strbuf *out, const char *key, const char *json); /* already JSON */
/* For text that is valid UTF-8 and must reach another program unchanged: no \xNN escape. */
void emit_utf8(struct strbuf *out, const char *key, const char *text, size_t length);
/* The same string alone, with no key and no comma before it. */
void emit_quoted(struct strbuf *out, const char *text, size_t length);
