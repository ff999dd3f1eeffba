#include "report/html.h"

#include "base/clock.h"
#include "report/html_parts.h"
#include "report/phrase.h"
#include "report/terminal.h"
#include "version.h"

extern const char embedded_page_html[], embedded_page_css[];
extern const char embedded_page_data_js[], embedded_page_table_js[], embedded_page_plots_js[];

enum { LOG_LINES = 8, NAMES_IN_TITLE = 4 };

void html_text(FILE *stream, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO(str_free) char *text = str_vprintf(format, args);
    va_end(args);
    for (size_t at = 0, length = strlen(text), step; at < length; at += MAX(step, 1)) {
        step = text[at] == '\n' ? 1 : terminal_visible_length(text + at, length - at);
        if (!step)
            fprintf(stream, "\\x%02x", (unsigned char)text[at]);
        else if (strchr("<>&\"", text[at]))
            fprintf(stream, "&#%d;", text[at]);
        else
            fwrite(text + at, 1, step, stream);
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

static void write_title(const struct views *views, FILE *stream)
{
    if (views->count > NAMES_IN_TITLE) {
        fputs(phrase_count(views->count, "campaign").text, stream);
        return;
    }
    for (size_t i = 0; i < views->count; i++)
        html_text(stream, "%s%s", i ? ", " : "", views->items[i].ledger->name);
}

static void write_byline(const struct views *views, FILE *stream)
{
    html_text(stream, "%s as of %s, by snug %s", views->items[0].ledger->dir,
              phrase_moment(clock_wall_s()).text, SNUG_VERSION);
}

static void write_style(const struct views *views, FILE *stream)
{
    (void)views;
    fputs(embedded_page_css, stream);
}

static void write_script(const struct views *views, FILE *stream)
{
    (void)views;
    fprintf(stream, "%s\n%s\n%s", embedded_page_data_js, embedded_page_table_js,
            embedded_page_plots_js);
}

static const struct {
    const char *mark;
    void (*write)(const struct views *views, FILE *stream);
} slots[] = {
    {"{{title}}", write_title},      {"{{byline}}", write_byline},  {"{{style}}", write_style},
    {"{{state}}", html_write_state}, {"{{cost}}", html_write_cost}, {"{{data}}", html_write_data},
    {"{{script}}", write_script},
};

void html_write(const struct views *views, FILE *stream)
{
    for (const char *at = embedded_page_html; *at;) {
        size_t slot = 0;
        while (slot < ARRAY_LEN(slots) && !str_starts(at, slots[slot].mark))
            slot++;
        if (slot == ARRAY_LEN(slots)) {
            fputc(*at++, stream);
            continue;
        }
        slots[slot].write(views, stream);
        at += strlen(slots[slot].mark);
    }
}
