/* The report's first section: is it done, and what must the user decide? */
#include <ctype.h>

#include "report/advice.h"
#include "report/html_parts.h"
#include "report/phrase.h"

enum { MOST_CAUSES_OF_A_STATUS = 10 };

static void write_element(FILE *stream, const char *open, const char *text, const char *close)
{
    if (!text || !*text)
        return;
    fputs(open, stream);
    html_text(stream, "%s", text);
    fprintf(stream, "%s\n", close);
}

static void write_count(FILE *stream, size_t count, enum status status)
{
    fprintf(stream, "<span class=%s>%s %s</span>", html_kind(status),
            show_count((int64_t)count).text, status_name(status));
}

static void write_counts(const struct digest *digest, FILE *stream)
{
    fputs("<div class=bar aria-hidden=true>", stream);
    for (int i = 0; i < STATUS_COUNT; i++)
        if (digest->counts[phrase_status_at(i)])
            fprintf(stream, "<i class=fill-%s style=flex-grow:%zu></i>",
                    html_kind(phrase_status_at(i)), digest->counts[phrase_status_at(i)]);
    fputs("</div>\n<ul class=counts>", stream);
    for (int i = 0; i < STATUS_COUNT; i++) {
        if (!digest->counts[phrase_status_at(i)])
            continue;
        fputs("<li>", stream);
        write_count(stream, digest->counts[phrase_status_at(i)], phrase_status_at(i));
    }
    fputs("</ul>\n", stream);
}

static void write_command(FILE *stream, const char *command)
{
    write_element(stream, "<div class=paste><pre>", command, "</pre></div>");
}

static void write_cause(const struct digest *digest, const struct cause *cause, FILE *stream)
{
    const struct standing *example = &cause->example;
    const struct attempt_notes *notes = example->last ? example->last->notes : NULL;
    AUTO(str_free) char *log = html_log(digest->ledger, example);
    AUTO(str_free) char *explain = paste_reader(digest->ledger, "explain", example->id);
    AUTO(strbuf_free) struct strbuf next = {0};
    standing_add_next(&next, example);
    fputs("<details class=cause><summary>", stream);
    write_count(stream, cause->count, example->status);
    html_text(stream, " %s", example->detail ? example->detail : "");
    fputs("</summary>\n", stream);
    write_element(stream, "<p><span class=quiet>For example</span> ", example->id, "</p>");
    write_element(stream, "<p><span class=quiet>Evidence</span> ", notes ? notes->evidence : NULL,
                  "</p>");
    write_element(stream, "<pre>", log, "</pre>");
    write_element(stream, "<p><span class=quiet>Next</span> ", next.data, "</p>");
    write_command(stream, explain);
    fputs("</details>\n", stream);
}

static void write_causes(const struct digest *digest, FILE *stream)
{
    size_t shown[STATUS_COUNT] = {0}, rest = 0;
    for (size_t i = 0; i < digest->cause_count; i++) {
        const struct cause *cause = &digest->causes[i];
        if (shown[cause->example.status]++ < MOST_CAUSES_OF_A_STATUS)
            write_cause(digest, cause, stream);
        else
            rest += cause->count;
    }
    if (rest)
        fprintf(stream, "<p class=quiet>The table has %s with rarer causes.</p>\n",
                phrase_count(rest, "task").text);
}

static void write_decisions(const struct digest *digest, FILE *stream)
{
    AUTO(advice_free) struct advice advice = advice_for(digest, NULL, FOR_ANYONE);
    for (size_t i = advice.count; i--;) {
        const struct step *step = &advice.steps[i];
        fputs("<div class=decision><p><b>", stream);
        html_text(stream, "%c%s", toupper((unsigned char)step->what[0]), step->what + 1);
        fputs("</b>", stream);
        write_element(stream, " <span class=quiet>(", step->cost, ")</span>");
        fputs("</p>", stream);
        write_command(stream, step->command);
        fputs("</div>\n", stream);
    }
}

static void write_remarks(const struct digest *digest, FILE *stream)
{
    AUTO(strvec_free) struct strvec remarks = {0};
    phrase_add_remarks(&remarks, digest);
    for (size_t i = 0; i < remarks.count; i++)
        write_element(stream, "<p class=quiet>", remarks.items[i], "</p>");
    for (size_t i = 0; i < digest->ledger->warning_count; i++) {
        AUTO(str_free) char *warning = view_warning_text(&digest->ledger->warnings[i]);
        write_element(stream, "<p><span class=warn>Damage</span> ", warning, "</p>");
    }
}

static void write_campaign(const struct view *view, FILE *stream)
{
    AUTO(digest_free) struct digest digest = digest_of(view);
    AUTO(strbuf_free) struct strbuf state = {0};
    AUTO(strbuf_free) struct strbuf command = {0};
    phrase_add_state(&state, &digest);
    phrase_add_command(&command, view->ledger);
    state.data[0] = (char)toupper((unsigned char)state.data[0]);
    fputs("<p class=verdict>", stream);
    html_text(stream, "%s. %s of %s succeeded.", state.data,
              show_count((int64_t)digest.counts[STATUS_OK]).text,
              phrase_count(digest.total, "task").text);
    fputs("</p>\n", stream);
    write_element(stream, "<p class=quiet><code>", command.data, "</code></p>");
    write_counts(&digest, stream);
    write_remarks(&digest, stream);
    write_causes(&digest, stream);
    write_decisions(&digest, stream);
}

void html_write_state(const struct views *views, FILE *stream)
{
    for (size_t i = 0; i < views->count; i++) {
        write_element(stream, "<h3>", views->count > 1 ? views->items[i].ledger->name : NULL,
                      "</h3>");
        write_campaign(&views->items[i], stream);
    }
}
