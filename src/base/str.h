/* str: owned strings, growing buffers and lists of strings. A zeroed struct is empty. */
#pragma once

#include <stdarg.h>
#include <string.h>

#include "base/alloc.h"

char *str_dup(const char *text); /* NULL stays NULL */
char *str_ndup(const char *text, size_t length) __attribute__((returns_nonnull));
char *str_printf(const char *format, ...) PRINTF(1, 2) __attribute__((returns_nonnull));
char *str_vprintf(const char *format, va_list args) PRINTF(1, 0) __attribute__((returns_nonnull));
/* Frees what *slot holds and stores `owned` there. */
void str_set(char **slot, char *owned);

static inline void str_free(char **text)
{
    free(*text);
}

bool str_equal(const char *a, const char *b); /* NULL equals only NULL */
bool str_starts(const char *text, const char *prefix);
bool str_ends(const char *text, const char *suffix);
/* Whether the word is a whole item of the list. NULL has none, and an empty word is in none. */
bool str_list_has(const char *list, char separator, const char *word);
/* Cuts white space off both ends, in place, and returns where the text now begins. */
char *str_trim(char *text);
/* The whole text as a decimal integer. */
bool str_to_int(const char *text, int64_t *value);

/* Bytes, which may include NUL. `data` is NULL until something is added, then NUL-terminated. */
struct strbuf {
    char *data;
    size_t length, capacity;
};

void strbuf_add(struct strbuf *buffer, const void *bytes, size_t length);
void strbuf_puts(struct strbuf *buffer, const char *text);
void strbuf_putc(struct strbuf *buffer, char c);
void strbuf_printf(struct strbuf *buffer, const char *format, ...) PRINTF(2, 3);
/* Makes room for `extra` more bytes after data + length. */
void strbuf_reserve(struct strbuf *buffer, size_t extra);
/* Sets the length, within the capacity, and terminates the text there. */
void strbuf_resize(struct strbuf *buffer, size_t length);
const char *strbuf_text(const struct strbuf *buffer) __attribute__((returns_nonnull));
/* Hands the text to the caller and leaves the buffer empty. */
char *strbuf_take(struct strbuf *buffer) __attribute__((returns_nonnull));
void strbuf_free(struct strbuf *buffer);

/* Owned strings. `items` is NULL while empty, then ends with NULL, as argv does. */
struct strvec {
    char **items;
    size_t count;
};

void strvec_push(struct strvec *list, const char *text);
void strvec_take(struct strvec *list, char *owned);
void strvec_extend(struct strvec *list, const struct strvec *more);
bool strvec_has(const struct strvec *list, const char *text);
/* Appends the pieces of text between separators, empty ones too. */
void strvec_split(struct strvec *list, const char *text, char separator);
char *strvec_join(const struct strvec *list, const char *separator);
void strvec_free(struct strvec *list);

/* A few owned names with values, in the order first set. */
struct pairs {
    struct pair {
        char *name, *value;
    } * items;
    size_t count;
};

void pairs_set(struct pairs *pairs, const char *name, const char *value);
const char *pairs_get(const struct pairs *pairs, const char *name); /* or NULL */
bool pairs_equal(const struct pairs *a, const struct pairs *b);
void pairs_free(struct pairs *pairs);
