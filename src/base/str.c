#include "base/str.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

enum { FIRST_CAPACITY = 72 };

char *str_dup(const char *text)
{
    return text ? str_ndup(text, strlen(text)) : NULL;
}

char *str_ndup(const char *text, size_t length)
{
    char *copy = xmalloc(length + 1);
    memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

PRINTF(2, 0) static void strbuf_vprintf(struct strbuf *buffer, const char *format, va_list args)
{
    va_list again;
    va_copy(again, args);
    strbuf_reserve(buffer, 64);
    size_t room = buffer->capacity - buffer->length;
    int written = vsnprintf(buffer->data + buffer->length, room, format, args);
    size_t length = written < 0 ? 0 : (size_t)written;
    if (length >= room) {
        strbuf_reserve(buffer, length);
        vsnprintf(buffer->data + buffer->length, length + 1, format, again);
    }
    va_end(again);
    strbuf_resize(buffer, buffer->length + length);
}

char *str_vprintf(const char *format, va_list args)
{
    struct strbuf buffer = {0};
    strbuf_vprintf(&buffer, format, args);
    return strbuf_take(&buffer);
}

char *str_printf(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = str_vprintf(format, args);
    va_end(args);
    return text;
}

void str_set(char **slot, char *owned)
{
    free(*slot);
    *slot = owned;
}

bool str_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool str_starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool str_ends(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

bool str_list_has(const char *list, char separator, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = list; length && at && (at = strstr(at, word)); at++)
        if ((at == list || at[-1] == separator) && (at[length] == separator || !at[length]))
            return true;
    return false;
}

char *str_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

bool str_to_int(const char *text, int64_t *value)
{
    char *end = NULL;
    errno = 0;
    long long parsed = strtoll(text, &end, 10);
    if (errno || end == text || *end || isspace((unsigned char)*text))
        return false;
    *value = parsed;
    return true;
}

void strbuf_reserve(struct strbuf *buffer, size_t extra)
{
    size_t needed = buffer->length + extra + 1;
    if (buffer->data && needed <= buffer->capacity)
        return;
    buffer->capacity = MAX(needed, MAX(2 * buffer->capacity, FIRST_CAPACITY));
    buffer->data = xrealloc(buffer->data, buffer->capacity, 1);
    buffer->data[buffer->length] = '\0';
}

void strbuf_resize(struct strbuf *buffer, size_t length)
{
    buffer->length = length;
    if (buffer->data)
        buffer->data[length] = '\0';
}

void strbuf_add(struct strbuf *buffer, const void *bytes, size_t length)
{
    strbuf_reserve(buffer, length);
    if (length)
        memcpy(buffer->data + buffer->length, bytes, length);
    strbuf_resize(buffer, buffer->length + length);
}

void strbuf_puts(struct strbuf *buffer, const char *text)
{
    strbuf_add(buffer, text, strlen(text));
}

void strbuf_putc(struct strbuf *buffer, char c)
{
    strbuf_reserve(buffer, 1);
    char *end = buffer->data + buffer->length++;
    end[0] = c;
    end[1] = '\0';
}

void strbuf_printf(struct strbuf *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    strbuf_vprintf(buffer, format, args);
    va_end(args);
}

const char *strbuf_text(const struct strbuf *buffer)
{
    return buffer->data ? buffer->data : "";
}

char *strbuf_take(struct strbuf *buffer)
{
    char *text = buffer->data ? buffer->data : xcalloc(1, 1);
    *buffer = (struct strbuf){0};
    return text;
}

void strbuf_free(struct strbuf *buffer)
{
    free(buffer->data);
    *buffer = (struct strbuf){0};
}

void strvec_take(struct strvec *list, char *owned)
{
    if (!list->items)
        list->items = xcalloc(1, sizeof(char *));
    list->items = array_grow(list->items, list->count + 1, sizeof(char *));
    list->items[list->count++] = owned;
}

void strvec_push(struct strvec *list, const char *text)
{
    strvec_take(list, str_dup(text));
}

void strvec_extend(struct strvec *list, const struct strvec *more)
{
    for (size_t i = 0; i < more->count; i++)
        strvec_push(list, more->items[i]);
}

bool strvec_has(const struct strvec *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], text) == 0)
            return true;
    return false;
}

void strvec_split(struct strvec *list, const char *text, char separator)
{
    for (;;) {
        const char *end = strchrnul(text, separator);
        strvec_take(list, str_ndup(text, (size_t)(end - text)));
        if (!*end)
            return;
        text = end + 1;
    }
}

char *strvec_join(const struct strvec *list, const char *separator)
{
    struct strbuf joined = {0};
    for (size_t i = 0; i < list->count; i++) {
        if (i)
            strbuf_puts(&joined, separator);
        strbuf_puts(&joined, list->items[i]);
    }
    return strbuf_take(&joined);
}

void strvec_free(struct strvec *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strvec){0};
}

void pairs_set(struct pairs *pairs, const char *name, const char *value)
{
    for (size_t i = 0; i < pairs->count; i++) {
        if (strcmp(pairs->items[i].name, name) == 0) {
            str_set(&pairs->items[i].value, str_dup(value));
            return;
        }
    }
    *ARRAY_PUSH(pairs->items, pairs->count) = (struct pair){str_dup(name), str_dup(value)};
}

const char *pairs_get(const struct pairs *pairs, const char *name)
{
    for (size_t i = 0; i < pairs->count; i++)
        if (strcmp(pairs->items[i].name, name) == 0)
            return pairs->items[i].value;
    return NULL;
}

void pairs_free(struct pairs *pairs)
{
    for (size_t i = 0; i < pairs->count; i++) {
        free(pairs->items[i].name);
        free(pairs->items[i].value);
    }
    free(pairs->items);
    *pairs = (struct pairs){0};
}

bool pairs_equal(const struct pairs *a, const struct pairs *b)
{
    for (size_t i = 0; i < a->count; i++)
        if (!str_equal(a->items[i].value, pairs_get(b, a->items[i].name)))
            return false;
    return a->count == b->count;
}
