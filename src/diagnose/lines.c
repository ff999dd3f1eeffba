#include "diagnose/lines.h"

#include "base/text.h"

enum { ESCAPE = 0x1b, LINE_END_BYTES = 1000, EXCERPT_BYTES = 240 };

static bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

/* The length of the terminal control sequence that `at` begins with. */
static size_t escape_length(const char *at, size_t available)
{
    size_t n = 2;
    if (available <= n)
        return available;
    if (at[1] == '[') {
        while (n < available && at[n] >= ' ' && at[n] < '@')
            n++;
    } else if (at[1] == ']') {
        while (n < available && at[n] != '\a' && at[n] != ESCAPE)
            n++;
        n -= n < available && at[n] == ESCAPE;
    } else if (at[1] != '(' && at[1] != ')') {
        return n;
    }
    return MIN(n + 1, available);
}

/* A heading such as R's "Error in f(x) :" or "Warning message:" has its text on the next line. */
static bool is_continued(const char *line)
{
    static const char *const headings[] = {"Error", "Fatal error", "Warning", "In ", "CUDA error"};
    for (size_t i = 0; i < ARRAY_LEN(headings); i++)
        if (str_starts(line, headings[i]))
            return str_ends(line, ":") && strlen(line) < LINE_END_BYTES;
    return false;
}

static void push_line(struct strvec *lines, const char *line)
{
    char **last = lines->count ? &lines->items[lines->count - 1] : NULL;
    if (last && is_continued(*last) && !str_starts(line, "Traceback"))
        str_set(last, str_printf("%s %s", *last, line + strspn(line, " ")));
    else
        strvec_push(lines, line);
}

static void add_line(struct strvec *lines, const char *at, size_t length)
{
    AUTO(strbuf_free) struct strbuf line = {0};
    for (size_t i = 0; i < length; i++) {
        if (at[i] == ESCAPE)
            i += escape_length(at + i, length - i) - 1;
        else if ((unsigned char)at[i] >= ' ')
            strbuf_putc(&line, at[i]);
        else if (at[i] == '\t' || !at[i])
            strbuf_putc(&line, ' ');
    }
    while (line.length && line.data[line.length - 1] == ' ')
        strbuf_resize(&line, line.length - 1);
    if (line.length > (size_t)2 * LINE_END_BYTES)
        strvec_take(lines, str_printf("%.*s ... %s", LINE_END_BYTES, line.data,
                                      line.data + line.length - LINE_END_BYTES));
    else if (line.length)
        push_line(lines, line.data);
}

void lines_split(struct strvec *lines, const char *log, size_t length, size_t most)
{
    size_t start = length;
    for (size_t seen = 0; start && seen < most; seen++) {
        while (start && is_line_end(log[start - 1]))
            start--;
        while (start && !is_line_end(log[start - 1]))
            start--;
    }
    while (start < length) {
        size_t end = start;
        while (end < length && !is_line_end(log[end]))
            end++;
        add_line(lines, log + start, end - start);
        start = end + 1;
    }
}

char *lines_excerpt(const char *line)
{
    line += strspn(line, " ");
    size_t length = strlen(line), kept = MIN(length, EXCERPT_BYTES);
    while (kept && kept < length && ((unsigned char)line[kept] & 0xc0) == 0x80)
        kept--;
    struct strbuf excerpt = {0};
    text_add_printable(&excerpt, line, kept);
    if (kept < length)
        strbuf_puts(&excerpt, "...");
    return strbuf_take(&excerpt);
}
