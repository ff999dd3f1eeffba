#include "base/error.h"

#include <errno.h>

#include "base/text.h"

#define FORMATTED(format)                                                                          \
    ({                                                                                             \
        va_list args;                                                                              \
        va_start(args, format);                                                                    \
        char *formatted = str_vprintf(format, args);                                               \
        va_end(args);                                                                              \
        formatted;                                                                                 \
    })

void error_write_what(struct error *err, const char *format, ...)
{
    str_set(&err->what, FORMATTED(format));
}

void error_write_errno(struct error *err, const char *format, ...)
{
    err->code = errno;
    AUTO(str_free) char *what = FORMATTED(format);
    str_set(&err->what, str_printf("%s: %s", what, strerror(err->code)));
}

void error_where(struct error *err, const char *format, ...)
{
    str_set(&err->where, FORMATTED(format));
}

void error_note(struct error *err, const char *format, ...)
{
    AUTO(str_free) char *note = FORMATTED(format);
    str_set(&err->notes, err->notes ? str_printf("%s\n%s", err->notes, note) : str_dup(note));
}

void error_hint(struct error *err, const char *format, ...)
{
    str_set(&err->hint, FORMATTED(format));
}

static void add_lines(struct strbuf *out, const char *first, const char *rest, const char *text)
{
    AUTO(strvec_free) struct strvec lines = {0};
    if (text)
        strvec_split(&lines, text, '\n');
    for (size_t i = 0; i < lines.count; i++) {
        strbuf_puts(out, i ? rest : first);
        text_add_printable(out, lines.items[i], strlen(lines.items[i]));
        strbuf_putc(out, '\n');
    }
}

void error_print_as(const struct error *err, const char *label, FILE *stream)
{
    AUTO(strbuf_free) struct strbuf out = {0};
    AUTO(str_free) char *what = text_printable(err->what ? err->what : "unknown failure");
    strbuf_printf(&out, "%s: %s\n", label, what);
    add_lines(&out, "  ", "  ", err->where);
    add_lines(&out, "  ", "  ", err->notes);
    add_lines(&out, "help: ", "      ", err->hint);
    fputs(strbuf_text(&out), stream);
}

void error_print(const struct error *err, FILE *stream)
{
    error_print_as(err, "error", stream);
}

void error_clear(struct error *err)
{
    free(err->what);
    free(err->where);
    free(err->notes);
    free(err->hint);
    *err = (struct error){0};
}
