#include "base/text.h"

#include <ctype.h>

size_t text_utf8_length(const char *bytes, size_t available)
{
    const unsigned char *b = (const unsigned char *)bytes;
    if (!available)
        return 0;
    if (b[0] < 0x80)
        return 1;
    size_t length = b[0] >= 0xf0 ? 4 : b[0] >= 0xe0 ? 3 : 2;
    if (b[0] < 0xc2 || b[0] > 0xf4 || length > available)
        return 0;
    /* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
    unsigned low = b[0] == 0xe0 ? 0xa0 : b[0] == 0xf0 ? 0x90 : 0x80;
    unsigned high = b[0] == 0xed ? 0x9f : b[0] == 0xf4 ? 0x8f : 0xbf;
    if (b[1] < low || b[1] > high)
        return 0;
    for (size_t i = 2; i < length; i++)
        if ((b[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

static bool is_escape(const char *text, size_t available)
{
    return available >= 4 && text[0] == '\\' && text[1] == 'x' &&
           isxdigit((unsigned char)text[2]) && isxdigit((unsigned char)text[3]);
}

static bool is_control(const char *bytes, size_t length)
{
    const unsigned char *b = (const unsigned char *)bytes;
    return length == 1 ? b[0] < 0x20 || b[0] == 0x7f : b[0] == 0xc2 && b[1] < 0xa0;
}

static void add_escaped(struct strbuf *out, const char *bytes, size_t length, bool controls)
{
    static const char hex[] = "0123456789abcdef";
    size_t copied = 0;
    for (size_t at = 0; at < length;) {
        size_t step = text_utf8_length(bytes + at, length - at);
        if (step && bytes[at] && !is_escape(bytes + at, length - at) &&
            !(controls && is_control(bytes + at, step))) {
            at += step;
            continue;
        }
        unsigned char byte = (unsigned char)bytes[at];
        strbuf_add(out, bytes + copied, at - copied);
        strbuf_add(out, (char[]){'\\', 'x', hex[byte >> 4], hex[byte & 15]}, 4);
        copied = ++at;
    }
    if (length > copied)
        strbuf_add(out, bytes + copied, length - copied);
}

void text_add_escaped(struct strbuf *out, const char *bytes, size_t length)
{
    add_escaped(out, bytes, length, false);
}

void text_add_printable(struct strbuf *out, const char *bytes, size_t length)
{
    add_escaped(out, bytes, length, true);
}

char *text_printable(const char *text)
{
    struct strbuf out = {0};
    text_add_printable(&out, text, strlen(text));
    return strbuf_take(&out);
}

void text_add_unescaped(struct strbuf *out, const char *text, size_t length)
{
    size_t copied = 0;
    for (size_t at = 0; at < length; at++) {
        if (!is_escape(text + at, length - at))
            continue;
        strbuf_add(out, text + copied, at - copied);
        strbuf_putc(out, (char)strtol((char[]){text[at + 2], text[at + 3], '\0'}, NULL, 16));
        at += 3;
        copied = at + 1;
    }
    if (length > copied)
        strbuf_add(out, text + copied, length - copied);
}

void text_add_quoted(struct strbuf *out, const char *word)
{
    static const char bare[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                               "0123456789_@%+=:,./-";
    if (*word && !word[strspn(word, bare)]) {
        strbuf_puts(out, word);
        return;
    }
    strbuf_putc(out, '\'');
    for (; *word; word++) {
        if (*word == '\'')
            strbuf_puts(out, "'\\''");
        else
            strbuf_putc(out, *word);
    }
    strbuf_putc(out, '\'');
}

char *text_command_line(const struct strvec *words)
{
    struct strbuf out = {0};
    for (size_t i = 0; i < words->count; i++) {
        if (i)
            strbuf_putc(&out, ' ');
        text_add_quoted(&out, words->items[i]);
    }
    return strbuf_take(&out);
}

enum { NEAREST_MAX_LENGTH = 63 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, replacements and swaps of neighbours, whatever the case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    unsigned char d[NEAREST_MAX_LENGTH + 1][NEAREST_MAX_LENGTH + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            int best = (int)(i + j);
            if (i && j)
                best = MIN(d[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]),
                           MIN(d[i - 1][j], d[i][j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, d[i - 2][j - 2] + 1);
            d[i][j] = (unsigned char)best;
        }
    }
    return d[a_length][b_length];
}

void nearest_offer(struct nearest *search, const char *name)
{
    size_t typed_length = strlen(search->typed), length = strlen(name);
    if (typed_length > NEAREST_MAX_LENGTH || length > NEAREST_MAX_LENGTH)
        return;
    size_t distance = edit_distance(search->typed, typed_length, name, length);
    size_t tolerated = MAX(typed_length, length) / 3;
    if (distance <= tolerated && (!search->best || distance < search->distance)) {
        search->best = name;
        search->distance = distance;
    }
}
