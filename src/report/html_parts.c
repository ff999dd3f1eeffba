#include "report/html_parts.h"

#include "report/terminal.h"

enum { LOG_LINES = 8 };

char *html_visible(const char *text)
{
    struct strbuf visible = {0};
    for (size_t at = 0, length = strlen(text), step; at < length; at += MAX(step, 1)) {
        step = text[at] == '\n' ? 1 : terminal_visible_length(text + at, length - at);
        if (step)
            strbuf_add(&visible, text + at, step);
        else
            strbuf_printf(&visible, "\\x%02x", (unsigned char)text[at]);
    }
    return strbuf_take(&visible);
}

void html_text(FILE *stream, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO(str_free) char *text = str_vprintf(format, args);
    va_end(args);
    AUTO(str_free) char *visible = html_visible(text);
    for (const char *at = visible; *at; at++) {
        if (strchr("<>&\"", *at))
            fprintf(stream, "&#%d;", *at);
        else
            fputc(*at, stream);
    }
}

const char *html_kind(enum status status)
{
    static const char *const kinds[] = {
        [TINT_NONE] = "open", [TINT_GOOD] = "good", [TINT_BAD] = "bad", [TINT_WARN] = "warn"};
    return kinds[terminal_tint(status)];
}

char *html_log(struct ledger *ledger, const struct task_view *task_view,
               const struct secrets *secrets)
{
    AUTO(strvec_free) struct strvec lines = {0};
    if (task_view->last)
        task_view_log_lines(ledger, task_view, task_view->last, STREAM_STDERR, LOG_LINES, &lines);
    if (task_view->last && !lines.count)
        task_view_log_lines(ledger, task_view, task_view->last, STREAM_STDOUT, LOG_LINES, &lines);
    AUTO(str_free) char *log = lines.count ? strvec_join(&lines, "\n") : NULL;
    return secrets_mask_output(secrets, log);
}
