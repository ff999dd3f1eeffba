#include "base/emit.h"

#include <math.h>

#include "base/text.h"

void emit_quoted(struct strbuf *out, const char *text, size_t length)
{
    size_t copied = 0;
    strbuf_putc(out, '"');
    for (size_t at = 0; at < length; at++) {
        unsigned char c = (unsigned char)text[at];
        bool high_control = c == 0xc2 && at + 1 < length && (unsigned char)text[at + 1] < 0xa0;
        if (c >= 0x20 && c != '"' && c != '\\' && c != 0x7f && !high_control)
            continue;
        strbuf_add(out, text + copied, at - copied);
        if (high_control) /* terminals act on U+0080 to U+009F too */
            c = (unsigned char)text[++at];
        copied = at + 1;
        if (c == '"' || c == '\\')
            strbuf_add(out, (char[]){'\\', (char)c}, 2);
        else if (c == '\n' || c == '\t')
            strbuf_puts(out, c == '\n' ? "\\n" : "\\t");
        else
            strbuf_printf(out, "\\u%04x", c);
    }
    if (length > copied)
        strbuf_add(out, text + copied, length - copied);
    strbuf_putc(out, '"');
}

/* Adds the text in quotes, unless it needs an escape. Nearly every key and value is such. */
static bool add_if_plain(struct strbuf *out, const char *text, size_t length)
{
    strbuf_reserve(out, length + 2);
    char *to = out->data + out->length;
    for (size_t i = 0; i < length; i++) {
        if (text[i] < ' ' || text[i] > '~' || text[i] == '"' || text[i] == '\\')
            return false;
        to[i + 1] = text[i];
    }
    to[0] = to[length + 1] = '"';
    strbuf_resize(out, out->length + length + 2);
    return true;
}

static void add_string(struct strbuf *out, const char *bytes, size_t length)
{
    if (add_if_plain(out, bytes, length))
        return;
    size_t plain = 0;
    while (plain < length && (signed char)bytes[plain] > 0 && bytes[plain] != '\\')
        plain++;
    if (plain == length) {
        emit_quoted(out, bytes, length);
        return;
    }
    AUTO(strbuf_free) struct strbuf escaped = {0};
    text_add_escaped(&escaped, bytes, length);
    emit_quoted(out, strbuf_text(&escaped), escaped.length);
}

static void begin_value(struct strbuf *out, const char *key)
{
    const char *last = out->length ? &out->data[out->length - 1] : "\n";
    if (*last != '{' && *last != '[' && *last != '\n')
        strbuf_putc(out, ',');
    if (key) {
        add_string(out, key, strlen(key));
        strbuf_putc(out, ':');
    }
}

void emit_raw(struct strbuf *out, const char *key, const char *json)
{
    begin_value(out, key);
    strbuf_puts(out, json);
}

void emit_object(struct strbuf *out, const char *key)
{
    emit_raw(out, key, "{");
}

void emit_object_end(struct strbuf *out)
{
    strbuf_putc(out, '}');
}

void emit_list(struct strbuf *out, const char *key)
{
    emit_raw(out, key, "[");
}

void emit_list_end(struct strbuf *out)
{
    strbuf_putc(out, ']');
}

void emit_bytes(struct strbuf *out, const char *key, const char *bytes, size_t length)
{
    begin_value(out, key);
    add_string(out, bytes, length);
}

void emit_utf8(struct strbuf *out, const char *key, const char *text, size_t length)
{
    begin_value(out, key);
    emit_quoted(out, text, length);
}

void emit_string(struct strbuf *out, const char *key, const char *text)
{
    if (text)
        emit_bytes(out, key, text, strlen(text));
    else
        emit_raw(out, key, "null");
}

void emit_strings(struct strbuf *out, const char *key, const struct strvec *list)
{
    emit_list(out, key);
    for (size_t i = 0; i < list->count; i++)
        emit_string(out, NULL, list->items[i]);
    emit_list_end(out);
}

void emit_pairs(struct strbuf *out, const char *key, const struct pairs *pairs)
{
    emit_object(out, key);
    for (size_t i = 0; i < pairs->count; i++)
        emit_string(out, pairs->items[i].name, pairs->items[i].value);
    emit_object_end(out);
}

/* Writes value / 10^decimals. Several numbers go into every journal line, and printf is slow. */
static void add_scaled(struct strbuf *out, int64_t value, int decimals)
{
    char digits[32];
    char *at = digits + sizeof digits;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    for (; decimals && rest % 10 == 0; decimals--)
        rest /= 10;
    for (int place = 0; rest || place <= decimals; place++, rest /= 10) {
        if (place && place == decimals)
            *--at = '.';
        *--at = (char)('0' + rest % 10);
    }
    if (value < 0)
        *--at = '-';
    strbuf_add(out, at, (size_t)(digits + sizeof digits - at));
}

void emit_int(struct strbuf *out, const char *key, int64_t value)
{
    begin_value(out, key);
    add_scaled(out, value, 0);
}

void emit_limit(struct strbuf *out, const char *key, int64_t value)
{
    if (value > 0)
        emit_int(out, key, value);
    else
        emit_raw(out, key, "null");
}

void emit_double(struct strbuf *out, const char *key, double value, int decimals)
{
    double scaled = value;
    for (int i = 0; i < decimals; i++)
        scaled *= 10;
    begin_value(out, key);
    if (!isfinite(value))
        strbuf_puts(out, "null");
    else if (fabs(scaled) < 9e15)
        add_scaled(out, llround(scaled), decimals);
    else
        strbuf_printf(out, "%.17g", value);
}

void emit_bool(struct strbuf *out, const char *key, bool value)
{
    emit_raw(out, key, value ? "true" : "false");
}
