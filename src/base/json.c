#include "base/json.h"

#include <ctype.h>
#include <errno.h>
#include <json-c/json.h>
#include <json-c/json_visit.h>
#include <limits.h>
#include <math.h>

#include "base/emit.h"
#include "base/show.h"
#include "base/text.h"

enum { MAX_DEPTH = 200 };

static struct json_object *native(const struct json *value)
{
    return (struct json_object *)value;
}

bool json_parse(const char *text, size_t length, struct json **root, struct error *err)
{
    *root = NULL;
    if (length >= INT_MAX)
        return error_set(err, "the JSON text is larger than 2 GiB");
    struct json_tokener *tokener = json_tokener_new_ex(MAX_DEPTH);
    if (!tokener)
        abort();
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    errno = 0;
    struct json_object *value = json_tokener_parse_ex(tokener, text, (int)length);
    size_t used = json_tokener_get_parse_end(tokener);
    /* Only a NUL tells the tokener that a bare number or word has ended. */
    if (json_tokener_get_error(tokener) == json_tokener_continue)
        value = json_tokener_parse_ex(tokener, "", 1);
    enum json_tokener_error failure = json_tokener_get_error(tokener);
    bool starved = errno == ENOMEM; /* json-c 0.16 then just stops early */
    json_tokener_free(tokener);
    if (failure == json_tokener_success && used == length) {
        *root = (struct json *)value;
        return true;
    }
    json_object_put(value);
    if (starved) {
        err->code = ENOMEM;
        return error_set(err, "snug has too little memory to parse %s of JSON",
                         show_bytes((int64_t)length).text);
    }
    return error_set(err, "invalid JSON at byte %zu: %s", used + 1,
                     failure ? json_tokener_error_desc(failure) : "unexpected character");
}

void json_free(struct json **root)
{
    json_object_put(native(*root));
    *root = NULL;
}

enum json_kind json_kind(const struct json *value)
{
    static const enum json_kind kinds[] = {
        [json_type_null] = JSON_NULL,     [json_type_boolean] = JSON_BOOL,
        [json_type_double] = JSON_NUMBER, [json_type_int] = JSON_NUMBER,
        [json_type_object] = JSON_OBJECT, [json_type_array] = JSON_LIST,
        [json_type_string] = JSON_STRING,
    };
    return kinds[json_object_get_type(native(value))];
}

const struct json *json_get(const struct json *object, const char *key)
{
    struct json_object *member = NULL;
    json_object_object_get_ex(native(object), key, &member);
    return (const struct json *)member;
}

size_t json_count(const struct json *list)
{
    return json_kind(list) == JSON_LIST ? json_object_array_length(native(list)) : 0;
}

const struct json *json_at(const struct json *list, size_t index)
{
    if (index >= json_count(list))
        return NULL;
    return (const struct json *)json_object_array_get_idx(native(list), index);
}

bool json_next(const struct json *object, struct json_member *member)
{
    if (json_kind(object) != JSON_OBJECT)
        return false;
    const struct lh_entry *entry = member->position;
    entry = entry ? entry->next : json_object_get_object(native(object))->head;
    if (entry)
        *member = (struct json_member){entry->k, entry->v, entry};
    return entry != NULL;
}

bool json_is_true(const struct json *value)
{
    return json_kind(value) == JSON_BOOL && json_object_get_boolean(native(value));
}

int64_t json_int(const struct json *value, int64_t fallback)
{
    if (json_object_get_type(native(value)) == json_type_int)
        return json_object_get_int64(native(value));
    double real = json_double(value, 1e19);
    return real > -9e18 && real < 9e18 ? (int64_t)real : fallback;
}

double json_double(const struct json *value, double fallback)
{
    return json_kind(value) == JSON_NUMBER ? json_object_get_double(native(value)) : fallback;
}

const char *json_string(const struct json *value)
{
    return json_kind(value) == JSON_STRING ? json_object_get_string(native(value)) : NULL;
}

void json_add_bytes(struct strbuf *out, const struct json *value)
{
    const char *text = json_string(value);
    if (text)
        text_add_unescaped(out, text, (size_t)json_object_get_string_len(native(value)));
}

char *json_dup_bytes(const struct json *value)
{
    if (json_kind(value) != JSON_STRING)
        return NULL;
    struct strbuf bytes = {0};
    json_add_bytes(&bytes, value);
    return strbuf_take(&bytes);
}

const char *json_source(const struct json *value)
{
    return json_object_to_json_string_ext(native(value),
                                          JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
}

/* json-c keeps the text of a real number, but turns an integer into 64 bits. So an integer that
 * would not survive is parsed with this exponent, which is then cut off the text that was kept. */
static const char disguise[] = "E-00000000000";
enum { SAFE_DIGITS = 18 };

/* Just past the string that opens at text[at], or 0 if it is not closed. */
static size_t string_end(const char *text, size_t at, size_t length)
{
    for (at++; at < length; at += text[at] == '\\' ? 2 : 1)
        if (text[at] == '"')
            return at + 1;
    return 0;
}

static size_t digits_end(const char *text, size_t at, size_t length)
{
    while (at < length && isdigit((unsigned char)text[at]))
        at++;
    return at;
}

static size_t word_end(const char *text, size_t at, size_t length)
{
    while (at < length && (isalnum((unsigned char)text[at]) || text[at] == '-' || text[at] == '+' ||
                           text[at] == '.'))
        at++;
    return at;
}

static bool is_fragile_integer(const char *word, size_t length)
{
    size_t sign = word[0] == '-';
    return digits_end(word, sign, length) == length &&
           (length - sign > SAFE_DIGITS || (sign && length == 2 && word[1] == '0'));
}

/* The value of the \uXXXX at `text`, or 0. */
static unsigned escape_at(const char *text, size_t available)
{
    char digits[5] = {0};
    if (available < 6 || text[0] != '\\' || text[1] != 'u')
        return 0;
    memcpy(digits, text + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? (unsigned)strtoul(digits, NULL, 16) : 0;
}

/* json-c 0.16 turns some pairs of surrogates into U+FFFD, and so it does the lone ones by which
 * Python writes a byte that is not UTF-8. Both get through as plain bytes. Returns how much of
 * `text`, which begins with a backslash, it has copied or replaced. */
static size_t add_escape(struct strbuf *out, const char *text, size_t available)
{
    unsigned high = escape_at(text, available), low = high ? escape_at(text + 6, available - 6) : 0;
    if (high >= 0xdc80 && high <= 0xdcff) {
        strbuf_putc(out, (char)high);
        return 6;
    }
    if ((high & 0xfc00) != 0xd800 || (low & 0xfc00) != 0xdc00) {
        strbuf_add(out, text, MIN(available, 2));
        return MIN(available, 2);
    }
    unsigned point = 0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff);
    strbuf_putc(out, (char)(0xf0 | point >> 18));
    for (int shift = 12; shift >= 0; shift -= 6)
        strbuf_putc(out, (char)(0x80 | (point >> shift & 0x3f)));
    return 12;
}

/* Leaves `out` empty where nothing needs it. */
static void add_disguised(struct strbuf *out, const char *text, size_t length)
{
    size_t copied = 0;
    bool in_string = false;
    for (size_t at = 0, end; at < length; at = MAX(end, at + 1)) {
        in_string ^= text[at] == '"';
        end = in_string ? at : word_end(text, at, length);
        if (in_string && text[at] == '\\') {
            strbuf_add(out, text + copied, at - copied);
            copied = end = at + add_escape(out, text + at, length - at);
        } else if (end > at && is_fragile_integer(text + at, end - at)) {
            strbuf_add(out, text + copied, end - copied);
            strbuf_puts(out, disguise);
            copied = end;
        }
    }
    if (copied)
        strbuf_add(out, text + copied, length - copied);
}

static int undisguise(struct json_object *value, int flags, struct json_object *parent,
                      const char *key, size_t *index, void *context)
{
    (void)flags, (void)parent, (void)key, (void)index, (void)context;
    char *text =
        json_object_is_type(value, json_type_double) ? json_object_get_userdata(value) : NULL;
    if (text && str_ends(text, disguise))
        text[strlen(text) - strlen(disguise)] = '\0';
    return JSON_C_VISIT_RETURN_CONTINUE;
}

bool json_parse_exact(const char *text, size_t length, struct json **root, struct error *err)
{
    AUTO(strbuf_free) struct strbuf disguised = {0};
    AUTO(error_clear) struct error misplaced = {0};
    add_disguised(&disguised, text, length);
    if (!disguised.length || !json_parse(disguised.data, disguised.length, root, &misplaced))
        return json_parse(text, length, root, err);
    json_c_visit(native(*root), 0, undisguise, NULL);
    return true;
}

size_t json_extent(const char *text, size_t length)
{
    size_t depth = 0;
    for (size_t at = 0; at < length;) {
        char c = text[at];
        if (c == '"') {
            if (!(at = string_end(text, at, length)))
                return 0;
        } else if (c == '{' || c == '[') {
            depth++, at++;
        } else if (!depth) {
            at = MAX(word_end(text, at, length), at + 1);
            return at < length ? at : 0;
        } else {
            depth -= c == '}' || c == ']', at++;
        }
        if (!depth)
            return at;
    }
    return 0;
}

void json_append(struct json **list, struct json *item)
{
    if (!*list)
        *list = (struct json *)json_object_new_array();
    if (!*list || json_object_array_add(native(*list), native(item)) != 0)
        abort();
}

bool json_is_number(const char *text, size_t length)
{
    size_t start = length && text[0] == '-';
    size_t at = digits_end(text, start, length);
    if (at == start || (text[start] == '0' && at > start + 1))
        return false;
    if (at < length && text[at] == '.') {
        start = at + 1;
        if ((at = digits_end(text, start, length)) == start)
            return false;
    }
    if (at < length && (text[at] == 'e' || text[at] == 'E')) {
        start = at + 1 + (at + 1 < length && (text[at + 1] == '+' || text[at + 1] == '-'));
        if ((at = digits_end(text, start, length)) == start)
            return false;
    }
    return at == length;
}

static void emit_text(struct strbuf *out, const char *text, size_t length)
{
    size_t at = 0;
    for (size_t step; at < length && (step = text_utf8_length(text + at, length - at));)
        at += step;
    if (at == length)
        emit_utf8(out, NULL, text, length);
    else
        emit_bytes(out, NULL, text, length);
}

static const char *number_text(const struct json *value)
{
    const char *kept = json_object_get_userdata(native(value));
    return kept ? kept : json_source(value);
}

/* Even in strict mode json-c takes some numbers that others refuse, such as "1." */
static void add_number(struct strbuf *out, const struct json *value)
{
    const char *text = number_text(value);
    if (json_is_number(text, strlen(text)))
        strbuf_puts(out, text);
    else if (isfinite(json_double(value, 0)))
        strbuf_printf(out, "%.17g", json_double(value, 0));
    else
        strbuf_puts(out, "null");
}

/* `scratch` is for single values: emit would put a comma before one that follows a key. */
static void add_valid(struct strbuf *out, const struct json *value, struct strbuf *scratch)
{
    enum json_kind kind = json_kind(value);
    if (kind == JSON_OBJECT) {
        strbuf_putc(out, '{');
        for (struct json_member m = {0}; json_next(value, &m);) {
            emit_text(out, m.key, strlen(m.key));
            strbuf_putc(out, ':');
            add_valid(out, m.value, scratch);
        }
        strbuf_putc(out, '}');
        return;
    }
    if (kind == JSON_LIST) {
        strbuf_putc(out, '[');
        for (size_t i = 0; i < json_count(value); i++) {
            strbuf_puts(out, i ? "," : "");
            add_valid(out, json_at(value, i), scratch);
        }
        strbuf_putc(out, ']');
        return;
    }
    strbuf_resize(scratch, 0);
    if (kind == JSON_STRING)
        emit_text(scratch, json_string(value), (size_t)json_object_get_string_len(native(value)));
    else if (kind != JSON_NUMBER)
        strbuf_puts(scratch, kind == JSON_NULL ? "null" : json_is_true(value) ? "true" : "false");
    else
        add_number(scratch, value);
    strbuf_add(out, scratch->data, scratch->length);
}

void json_add_valid(struct strbuf *out, const struct json *value)
{
    AUTO(strbuf_free) struct strbuf scratch = {0};
    strbuf_reserve(&scratch, 1);
    add_valid(out, value, &scratch);
}

void json_add_text(struct strbuf *out, const struct json *value)
{
    enum json_kind kind = json_kind(value);
    if (kind == JSON_STRING)
        strbuf_add(out, json_string(value), (size_t)json_object_get_string_len(native(value)));
    else if (kind == JSON_NUMBER)
        strbuf_puts(out, number_text(value));
    else if (kind != JSON_NULL)
        json_add_valid(out, value);
}
