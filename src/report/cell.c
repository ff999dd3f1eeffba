#include "report/cell.h"

#include <strings.h>

#include "base/text.h"
#include "report/terminal.h"

/* Whether a tab or a line end is here. A lone return is neither: on a terminal, what follows would
 * hide what came before. */
static bool is_spacing(const char *at, size_t available)
{
    return *at == '\t' || *at == '\n' || (*at == '\r' && available > 1 && at[1] == '\n');
}

/* Whether the cell is a sign alone, as for a strand or a missing value, or a signed number. */
static bool is_harmless_signed(const char *text)
{
    const char *rest = text + 1;
    char *end = NULL;
    if (!*rest || strcasecmp(rest, "inf") == 0 || strcasecmp(rest, "infinity") == 0)
        return true;
    if (rest[strspn(rest, "0123456789.eE+-")] || *rest == '+' || *rest == '-')
        return false;
    (void)strtod(rest, &end);
    return !*end;
}

static bool is_formula(const char *text)
{
    if (*text == '+' || *text == '-')
        return !is_harmless_signed(text);
    return *text == '=' || *text == '@' || *text == '\t' || *text == '\r';
}

static void add_doubling_quotes(struct strbuf *out, const char *text)
{
    for (const char *quote; (quote = strchr(text, '"')); text = quote + 1) {
        strbuf_add(out, text, (size_t)(quote + 1 - text));
        strbuf_putc(out, '"');
    }
    strbuf_puts(out, text);
}

/* Guards and quotes the cell that begins at `start`, if it needs that. */
static void finish(struct strbuf *out, size_t start)
{
    const char *text = strbuf_text(out) + start;
    bool formula = is_formula(text), quoted = text[strcspn(text, ",\"\n\r")] != '\0';
    if (!formula && !quoted)
        return;
    AUTO(str_free) char *copy = str_dup(text);
    strbuf_resize(out, start);
    strbuf_puts(out, quoted ? "\"" : "");
    strbuf_puts(out, formula ? "'" : "");
    add_doubling_quotes(out, copy);
    strbuf_puts(out, quoted ? "\"" : "");
}

static void add_escaped(struct strbuf *out, const char *bytes, size_t length)
{
    size_t copied = 0;
    for (size_t at = 0; at < length; at++) {
        if (!is_spacing(bytes + at, length - at))
            continue;
        text_add_printable(out, bytes + copied, at - copied);
        strbuf_putc(out, bytes[at]);
        copied = at + 1;
    }
    text_add_printable(out, bytes + copied, length - copied);
}

static bool is_clean(const char *bytes, size_t length)
{
    for (size_t at = 0, step; at < length; at += step) {
        step = is_spacing(bytes + at, length - at)
                   ? 1
                   : terminal_visible_length(bytes + at, length - at);
        if (!step)
            return false;
    }
    return true;
}

static void add_cleaned(struct strbuf *out, const char *bytes, size_t length)
{
    if (is_clean(bytes, length))
        strbuf_add(out, bytes, length);
    else
        add_escaped(out, bytes, length);
}

void cell_add_text(struct strbuf *out, const char *bytes, size_t length)
{
    size_t start = out->length;
    if (!length)
        return;
    add_cleaned(out, bytes, length);
    finish(out, start);
}

void cell_add_part(struct strbuf *out, const char *bytes, size_t length)
{
    AUTO(strbuf_free) struct strbuf cleaned = {0};
    add_cleaned(&cleaned, bytes, length);
    add_doubling_quotes(out, strbuf_text(&cleaned));
}

void cell_add_name(struct strbuf *out, const char *name, bool one_line)
{
    size_t start = out->length, plain = 0;
    if (!name || !*name)
        return;
    while (name[plain] >= ' ' && name[plain] <= '~' && name[plain] != '\\')
        plain++;
    if (!name[plain])
        strbuf_add(out, name, plain);
    else if (one_line)
        text_add_printable(out, name, strlen(name));
    else
        add_escaped(out, name, strlen(name));
    finish(out, start);
}
