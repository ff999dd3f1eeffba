#include "report/terminal.h"

#include <locale.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "base/text.h"

enum { USUAL_COLUMNS = 80, USUAL_ROWS = 24 };

struct terminal terminal_of(FILE *stream)
{
    if (!isatty(fileno(stream)))
        return (struct terminal){0};
    struct winsize size = {0};
    ioctl(fileno(stream), TIOCGWINSZ, &size);
    const char *no_colour = getenv("NO_COLOR");
    bool redraws = !str_equal(getenv("TERM"), "dumb");
    return (struct terminal){
        .redraws = redraws,
        .colour = redraws && !(no_colour && *no_colour),
        .columns = size.ws_col ? size.ws_col : USUAL_COLUMNS,
        .rows = size.ws_row ? size.ws_row : USUAL_ROWS,
    };
}

enum tint terminal_tint(enum status status)
{
    if (status < STATUS_STALE)
        return TINT_NONE;
    return status == STATUS_OK ? TINT_GOOD : status_is_failure(status) ? TINT_BAD : TINT_WARN;
}

void terminal_add_tinted(struct strbuf *out, bool colour, enum tint tint, const char *text)
{
    static const char *const codes[] = {
        [TINT_BOLD] = "\033[1m", [TINT_DIM] = "\033[2m",   [TINT_GOOD] = "\033[32m",
        [TINT_BAD] = "\033[31m", [TINT_WARN] = "\033[33m",
    };
    bool tinted = colour && tint != TINT_NONE;
    strbuf_printf(out, "%s%s%s", tinted ? codes[tint] : "", text, tinted ? "\033[0m" : "");
}

void terminal_add(struct strbuf *out, bool colour, enum tint tint, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO(str_free) char *text = str_vprintf(format, args);
    va_end(args);
    AUTO(str_free) char *printable = text_printable(text);
    terminal_add_tinted(out, colour, tint, printable);
}

void terminal_add_command(struct strbuf *out, bool colour, const char *purpose, const char *command)
{
    text_add_printable(out, purpose, strlen(purpose));
    strbuf_printf(out, ":\n  %s%s%s\n", colour ? "\033[1m" : "", command, colour ? "\033[0m" : "");
}

/* The length of the colour or erase code at `bytes`, or 0. */
static size_t code_length(const char *bytes, size_t length)
{
    if (length < 3 || bytes[0] != '\033' || bytes[1] != '[')
        return 0;
    size_t at = 2;
    while (at < length && bytes[at] >= '0' && bytes[at] <= ';')
        at++;
    return at < length && (bytes[at] == 'm' || bytes[at] == 'K') ? at + 1 : 0;
}

void terminal_add_log_line(struct strbuf *out, const char *bytes, size_t length)
{
    while (length && bytes[length - 1] == '\r')
        length--;
    const char *last_return = length ? memrchr(bytes, '\r', length) : NULL;
    AUTO(strbuf_free) struct strbuf plain = {0};
    for (size_t at = last_return ? (size_t)(last_return - bytes) + 1 : 0; at < length;) {
        size_t code = code_length(bytes + at, length - at);
        if (bytes[at] == '\t')
            strbuf_puts(&plain, "    ");
        else if (!code)
            strbuf_putc(&plain, bytes[at]);
        at += code ? code : 1;
    }
    text_add_printable(out, strbuf_text(&plain), plain.length);
}

void terminal_cut(struct strbuf *out, size_t start, size_t limit)
{
    if (out->length - start <= limit)
        return;
    size_t end = start + (limit > 3 ? limit - 3 : 0);
    while (end > start && (out->data[end] & 0xc0) == 0x80)
        end--;
    strbuf_resize(out, end);
    strbuf_add(out, "...", MIN(limit, 3));
}

void terminal_add_cut(struct strbuf *out, const char *text, size_t limit)
{
    size_t start = out->length;
    text_add_printable(out, text, strlen(text));
    terminal_cut(out, start, limit);
}

size_t terminal_visible_length(const char *text, size_t available)
{
    const unsigned char *bytes = (const unsigned char *)text;
    size_t length = text_utf8_length(text, available);
    bool control = length == 1 ? bytes[0] < 0x20 || bytes[0] == 0x7f
                               : length == 2 && bytes[0] == 0xc2 && bytes[1] < 0xa0;
    /* U+202A to 202E and U+2066 to 2069 change the order in which the text after them shows. */
    bool reorders = length == 3 && bytes[0] == 0xe2 &&
                    (bytes[1] == 0x80 ? bytes[2] >= 0xaa && bytes[2] <= 0xae
                                      : bytes[1] == 0x81 && bytes[2] >= 0xa6 && bytes[2] <= 0xa9);
    return control || reorders ? 0 : length;
}

static size_t visible_length(const char *text)
{
    return terminal_visible_length(text, strnlen(text, 4));
}

void terminal_add_word(struct strbuf *out, const char *word)
{
    const char *at = word;
    while (visible_length(at))
        at += visible_length(at);
    if (!*at) {
        text_add_quoted(out, word);
        return;
    }
    strbuf_puts(out, "$'");
    for (at = word; *at; at += MAX(visible_length(at), 1)) {
        if (*at == '\'' || *at == '\\')
            strbuf_putc(out, '\\');
        if (visible_length(at))
            strbuf_add(out, at, visible_length(at));
        else if (*at == '\n')
            strbuf_puts(out, "\\n");
        else
            strbuf_printf(out, "\\%03o", (unsigned char)*at);
    }
    strbuf_putc(out, '\'');
}

/* By the C library's tables for UTF-8, whatever the user's locale. */
static size_t character_width(const char *bytes, size_t length)
{
    static locale_t utf8;
    if (length == 1 || !(utf8 = utf8 ?: newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL)))
        return 1;
    locale_t before = uselocale(utf8);
    wchar_t wide = 0;
    mbrtowc(&wide, bytes, length, &(mbstate_t){0});
    int width = wcwidth(wide);
    uselocale(before);
    return width < 0 ? 1 : (size_t)width;
}

size_t terminal_width(const char *line)
{
    size_t width = 0;
    for (const char *end = strchrnul(line, '\n'); line < end;) {
        size_t code = code_length(line, (size_t)(end - line));
        size_t length = code ?: MAX(text_utf8_length(line, (size_t)(end - line)), 1);
        width += code ? 0 : character_width(line, length);
        line += length;
    }
    return width;
}

/* Takes whole lines while they fit in *rows, and sets that to what they took. Returns their end. */
static const char *take_rows(const char *lines, size_t columns, size_t *rows)
{
    size_t taken = 0;
    while (*lines) {
        size_t more = MAX((terminal_width(lines) + columns - 1) / columns, 1);
        if (taken + more > *rows)
            break;
        taken += more;
        lines = strchrnul(lines, '\n');
        lines += *lines != '\0';
    }
    *rows = taken;
    return lines;
}

size_t terminal_count_rows(const char *lines, size_t columns)
{
    size_t rows = SIZE_MAX;
    take_rows(lines, columns, &rows);
    return rows;
}

void terminal_keep_rows(struct strbuf *lines, size_t columns, size_t rows)
{
    strbuf_resize(lines, (size_t)(take_rows(lines->data, columns, &rows) - lines->data));
}
