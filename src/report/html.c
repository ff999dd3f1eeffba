#include "report/html.h"

#include <time.h>

#include "base/clock.h"
#include "report/html_parts.h"
#include "report/phrase.h"
#include "version.h"

extern const char embedded_page_html[], embedded_page_css[];
extern const char embedded_page_data_js[], embedded_page_table_js[], embedded_page_plots_js[];

enum { NAMES_IN_TITLE = 4 };

static void write_title(const struct views *views, FILE *stream)
{
    if (views->count > NAMES_IN_TITLE) {
        fputs(phrase_count(views->count, "campaign").text, stream);
        return;
    }
    for (size_t i = 0; i < views->count; i++)
        html_text(stream, "%s%s", i ? ", " : "", ledger_name(views->items[i].ledger));
}

static void write_byline(const struct views *views, FILE *stream)
{
    time_t now = (time_t)clock_wall_s();
    struct tm parts;
    char zone[16] = "";
    if (localtime_r(&now, &parts))
        strftime(zone, sizeof zone, "UTC%z", &parts);
    html_text(stream, "%s as of %s %s, by snug %s", ledger_dir(views->items[0].ledger),
              phrase_moment((double)now).text, zone, SNUG_VERSION);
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
