#include "base/json_scan.h"

#include "base/emit.h"

enum { REPLACEMENT_CHARACTER = 0xfffd, UNICODE_ESCAPE_BYTES = 6 };
static const char escape_letters[] = "\"\\/bfnrt", escape_meanings[] = "\"\\/\b\f\n\r\t";

static const char *fail(struct json_fault *fault, const char *at, const char *what)
{
    *fault = (struct json_fault){at, what};
    return NULL;
}

static const char *scan_digits(const char *at, const char *end)
{
    while (at < end && *at >= '0' && *at <= '9')
        at++;
    return at;
}

/* NULL if no number begins here. An integer such as 007 is none: it may be a name. */
static const char *scan_number(const char *at, const char *end)
{
    const char *digits = at + (at < end && *at == '-'), *point = scan_digits(digits, end);
    at = point < end && *point == '.' ? scan_digits(point + 1, end) : point;
    if (point == digits && at - point < 2)
        return NULL;
    if (at < end && (*at == 'e' || *at == 'E')) {
        const char *exponent = at + 1 + (at + 1 < end && (at[1] == '+' || at[1] == '-'));
        at = scan_digits(exponent, end);
        return at > exponent ? at : NULL;
    }
    return at == point && *digits == '0' && point - digits > 1 ? NULL : at;
}

bool json_is_number(const char *text, size_t length)
{
    const char *end = text + length;
    if (!length || scan_number(text, end) != end)
        return false;
    const char *digits = text + (*text == '-'), *point = scan_digits(digits, end);
    bool bare_point = point < end && *point == '.' && scan_digits(point + 1, end) == point + 1;
    return point > digits && (*digits != '0' || point - digits == 1) && !bare_point;
}

static const char *scan_word(const char *at, const char *end)
{
    static const char *const words[] = {"null", "true", "false", "NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < ARRAY_LEN(words); i++) {
        size_t length = strlen(words[i]);
        if ((size_t)(end - at) >= length && memcmp(at, words[i], length) == 0)
            return at + length;
    }
    return NULL;
}

/* The value of the \uXXXX at `at`, or -1. */
static int unicode_escape(const char *at, const char *end)
{
    char digits[5] = {0};
    if (end - at < UNICODE_ESCAPE_BYTES || at[0] != '\\' || at[1] != 'u')
        return -1;
    memcpy(digits, at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? (int)strtol(digits, NULL, 16) : -1;
}

const char *json_scan_string(const char *at, const char *end, struct json_fault *fault)
{
    for (const char *quote = at++; at < end; at += 2) {
        if (quote < at)
            quote = memchr(at, '"', (size_t)(end - at)) ?: end;
        at = memchr(at, '\\', (size_t)(quote - at));
        if (!at && quote < end)
            return quote + 1;
        if (!at || at + 1 == end)
            break;
        if (!(at[1] && strchr(escape_letters, at[1])) && unicode_escape(at, end) < 0)
            return fail(fault, at, "a backslash begins no escape");
    }
    return fail(fault, end, "a string is not closed");
}

static const char *scan_scalar(const char *at, const char *end, struct json_fault *fault)
{
    if (at < end && *at == '"')
        return json_scan_string(at, end, fault);
    return scan_number(at, end) ?: scan_word(at, end) ?: fail(fault, at, "a value is expected");
}

static const char *scan_value(const char *at, const char *end, int depth, struct json_fault *fault);

/* An item of a list or, with `keyed`, a member of an object. */
static const char *scan_item(const char *at, const char *end, bool keyed, int depth,
                             struct json_item *item, struct json_fault *fault)
{
    if (keyed) {
        if (at == end || *at != '"')
            return fail(fault, at, "a key in double quotes is expected");
        item->key = (struct json_span){at, json_scan_string(at, end, fault)};
        if (!item->key.end)
            return NULL;
        at = json_scan_space(item->key.end, end);
        if (at == end || *at != ':')
            return fail(fault, at, "a colon is missing");
        at = json_scan_space(at + 1, end);
    }
    item->value = (struct json_span){at, scan_value(at, end, depth, fault)};
    return item->value.end;
}

static const char *scan_value(const char *at, const char *end, int depth, struct json_fault *fault)
{
    if (at == end || (*at != '{' && *at != '['))
        return scan_scalar(at, end, fault);
    if (depth == JSON_MAX_DEPTH)
        return fail(fault, at, "the nesting is too deep");
    char closing = *at == '{' ? '}' : ']';
    at = json_scan_space(at + 1, end);
    if (at < end && *at == closing)
        return at + 1;
    for (struct json_item item;; at = json_scan_space(at + 1, end)) {
        if (!(at = scan_item(at, end, closing == '}', depth + 1, &item, fault)))
            return NULL;
        at = json_scan_space(at, end);
        if (at < end && *at == closing)
            return at + 1;
        if (at == end || *at != ',')
            return fail(fault, at, "a comma or a closing bracket is missing");
    }
}

const char *json_scan_value(const char *at, const char *end, struct json_fault *fault)
{
    return scan_value(at, end, 0, fault);
}

enum json_kind json_span_kind(struct json_span value)
{
    switch (value.start ? *value.start : 'n') {
    case 'n':
        return JSON_NULL;
    case 't':
    case 'f':
        return JSON_BOOL;
    case '"':
        return JSON_STRING;
    case '[':
        return JSON_LIST;
    case '{':
        return JSON_OBJECT;
    default:
        return JSON_NUMBER;
    }
}

bool json_span_next(struct json_span container, struct json_item *item)
{
    enum json_kind kind = json_span_kind(container);
    if (kind != JSON_LIST && kind != JSON_OBJECT)
        return false;
    const char *end = container.end;
    const char *mark = item->value.end ? json_scan_space(item->value.end, end) : container.start;
    struct json_fault past_the_last;
    return mark < end && (mark == container.start || *mark == ',') &&
           scan_item(json_scan_space(mark + 1, end), end, kind == JSON_OBJECT, 0, item,
                     &past_the_last);
}

static bool string_equals(struct json_span string, const char *text)
{
    size_t length = json_span_length(string) - 2;
    if (!memchr(string.start + 1, '\\', length))
        return length == strlen(text) && memcmp(string.start + 1, text, length) == 0;
    AUTO(strbuf_free) struct strbuf bytes = {0};
    json_span_add_string(&bytes, string);
    return bytes.length == strlen(text) && str_equal(bytes.data, text);
}

struct json_span json_span_get(struct json_span object, const char *key)
{
    struct json_span found = {0};
    if (json_span_kind(object) != JSON_OBJECT)
        return found;
    for (struct json_item member = {0}; json_span_next(object, &member);)
        if (string_equals(member.key, key))
            found = member.value;
    return found;
}

bool json_span_token(struct json_span *rest, struct json_span *token)
{
    const char *at = json_scan_space(rest->start, rest->end);
    struct json_fault punctuation;
    if (at == rest->end)
        return false;
    bool is_mark = *at == ',' || *at == ':' || *at == '{' || *at == '}' || *at == '[' || *at == ']';
    const char *end = is_mark ? NULL : scan_scalar(at, rest->end, &punctuation);
    *token = (struct json_span){at, end ? end : at + 1};
    rest->start = token->end;
    return true;
}

static char *put_utf8(char *to, int point)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *to++ = (char)(leads[more] | point >> (6 * more));
    while (more--)
        *to++ = (char)(0x80 | (point >> (6 * more) & 0x3f));
    return to;
}

/* Writes what the escape at `at` stands for, moves *to past it, and returns the position after it.
 */
static const char *put_escape(char **to, const char *at, const char *end)
{
    if (at[1] != 'u') {
        *(*to)++ = escape_meanings[strchr(escape_letters, at[1]) - escape_letters];
        return at + 2;
    }
    int point = unicode_escape(at, end);
    at += UNICODE_ESCAPE_BYTES;
    int low = point >= 0xd800 && point <= 0xdbff ? unicode_escape(at, end) : -1;
    if (low >= 0xdc00 && low <= 0xdfff) {
        *to = put_utf8(*to, 0x10000 + ((point & 0x3ff) << 10) + (low & 0x3ff));
        return at + UNICODE_ESCAPE_BYTES;
    }
    if (point >= 0xdc80 && point <= 0xdcff)
        *(*to)++ = (char)(point & 0xff);
    else
        *to = put_utf8(*to, point >= 0xd800 && point <= 0xdfff ? REPLACEMENT_CHARACTER : point);
    return at;
}

size_t json_span_decode(char *bytes, struct json_span string)
{
    const char *at = string.start + 1, *end = string.end - 1;
    char *to = bytes;
    for (const char *escape; (escape = memchr(at, '\\', (size_t)(end - at)));) {
        memmove(to, at, (size_t)(escape - at));
        to += escape - at;
        at = put_escape(&to, escape, end);
    }
    if (to != at)
        memmove(to, at, (size_t)(end - at));
    return (size_t)(to - bytes) + (size_t)(end - at);
}

void json_span_add_string(struct strbuf *out, struct json_span string)
{
    strbuf_reserve(out, json_span_length(string));
    out->length += json_span_decode(out->data + out->length, string);
    out->data[out->length] = '\0';
}

void json_span_add_compact(struct strbuf *out, struct json_span value, size_t limit_bytes)
{
    for (struct json_span token; out->length <= limit_bytes && json_span_token(&value, &token);) {
        if (*token.start != '"') {
            strbuf_add(out, token.start, json_span_length(token));
            continue;
        }
        AUTO(strbuf_free) struct strbuf bytes = {0};
        json_span_add_string(&bytes, token);
        emit_quoted(out, bytes.data, bytes.length);
    }
}
