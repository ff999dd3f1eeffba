/* The report's first section: is it done, and what must the user decide? */
#include <ctype.h>

#include "report/advice.h"
#include "report/html_parts.h"
#include "report/phrase.h"

enum { MAX_CAUSES_OF_A_STATUS = 10 };

struct html_page {
    FILE *stream;
    const struct secrets *secrets;
};

static void write_element(const struct html_page *page, const char *open, const char *text,
                          const char *close)
{
    if (!text || !*text)
        return;
    AUTO(str_free) char *masked = secrets_mask(page->secrets, text);
    fputs(open, page->stream);
    html_text(page->stream, "%s", masked);
    fprintf(page->stream, "%s\n", close);
}

static void write_count(FILE *stream, size_t count, enum status status)
{
    fprintf(stream, "<span class=%s>%s %s</span>", html_kind(status),
            show_count((int64_t)count).text, status_name(status));
}

static void write_counts(const struct totals *totals, FILE *stream)
{
    fputs("<div class=bar aria-hidden=true>", stream);
    for (int i = 0; i < STATUS_COUNT; i++)
        if (totals->counts[phrase_status_at(i)])
            fprintf(stream, "<i class=fill-%s style=flex-grow:%zu></i>",
                    html_kind(phrase_status_at(i)), totals->counts[phrase_status_at(i)]);
    fputs("</div>\n<ul class=counts>", stream);
    for (int i = 0; i < STATUS_COUNT; i++) {
        if (!totals->counts[phrase_status_at(i)])
            continue;
        fputs("<li>", stream);
        write_count(stream, totals->counts[phrase_status_at(i)], phrase_status_at(i));
    }
    fputs("</ul>\n", stream);
}

static void write_command(const struct html_page *page, const char *command)
{
    write_element(page, "<div class=paste><pre>", command, "</pre></div>");
}

static void write_cause(const struct totals *totals, const struct failure_group *cause,
                        const struct html_page *page)
{
    FILE *stream = page->stream;
    const struct task_view *example = &cause->example;
    const struct attempt_notes *notes = example->last ? example->last->notes : NULL;
    AUTO(str_free) char *log = html_log(totals->ledger, example, page->secrets);
    AUTO(str_free) char *detail = secrets_mask_output(page->secrets, example->detail);
    AUTO(str_free)
    char *evidence = secrets_mask_output(page->secrets, notes ? notes->evidence : NULL);
    AUTO(str_free)
    char *explain = suggest_command(totals->ledger, "explain", example->id, FOR_ANYONE);
    AUTO(strbuf_free) struct strbuf next = {0};
    task_view_add_next(&next, example);
    AUTO(str_free) char *place = suggest_place_within(totals->ledger);
    AUTO(str_free) char *placed = next.length ? suggest_with_place(next.data, place) : NULL;
    fputs("<details class=cause><summary>", stream);
    write_count(stream, cause->count, example->status);
    html_text(stream, " %s", detail ? detail : "");
    fputs("</summary>\n", stream);
    write_element(page, "<p><span class=quiet>For example</span> ", example->id, "</p>");
    write_element(page, "<p><span class=quiet>Evidence</span> ", evidence, "</p>");
    write_element(page, "<pre>", log, "</pre>");
    write_element(page, "<p><span class=quiet>Next</span> ", placed, "</p>");
    write_command(page, explain);
    fputs("</details>\n", stream);
}

static void write_causes(const struct totals *totals, const struct html_page *page)
{
    FILE *stream = page->stream;
    size_t shown[STATUS_COUNT] = {0}, rest = 0;
    for (size_t i = 0; i < totals->cause_count; i++) {
        const struct failure_group *cause = &totals->causes[i];
        if (shown[cause->example.status]++ < MAX_CAUSES_OF_A_STATUS)
            write_cause(totals, cause, page);
        else
            rest += cause->count;
    }
    if (rest)
        fprintf(stream, "<p class=quiet>The table has %s with rarer causes.</p>\n",
                phrase_count(rest, "task").text);
}

static void write_decisions(const struct totals *totals, const struct html_page *page)
{
    FILE *stream = page->stream;
    AUTO(advice_free) struct advice advice = advice_for(totals, NULL, FOR_ANYONE);
    for (size_t i = advice.count; i--;) {
        const struct step *step = &advice.steps[i];
        fputs("<div class=decision><p><b>", stream);
        AUTO(str_free) char *what = secrets_mask(page->secrets, step->what);
        html_text(stream, "%c%s", toupper((unsigned char)what[0]), what + 1);
        fputs("</b>", stream);
        write_element(page, " <span class=quiet>(", step->cost, ")</span>");
        fputs("</p>", stream);
        write_command(page, step->command);
        fputs("</div>\n", stream);
    }
}

static void write_remarks(const struct totals *totals, const struct html_page *page)
{
    AUTO(strvec_free) struct strvec remarks = {0};
    struct totals masked = *totals;
    AUTO(str_free)
    char *errors = secrets_mask_output(page->secrets, totals->with_errors_example.analysis_errors);
    masked.with_errors_example.analysis_errors = errors;
    phrase_add_remarks(&remarks, &masked);
    for (size_t i = 0; i < remarks.count; i++)
        write_element(page, "<p class=quiet>", remarks.items[i], "</p>");
    for (size_t i = 0; i < ledger_warning_count(totals->ledger); i++) {
        AUTO(str_free) char *warning = view_warning_text(ledger_warning_at(totals->ledger, i));
        write_element(page, "<p><span class=warn>Damage</span> ", warning, "</p>");
    }
}

/* Masks secrets in the reason why the last run stopped, which may end `state` and quote a task. */
static void mask_stop_reason(struct strbuf *state, const struct ledger *ledger,
                             const struct secrets *secrets)
{
    size_t count = ledger_run_count(ledger);
    const char *why = count ? ledger_run_at(ledger, count - 1)->stop_why : NULL;
    if (!why || !str_ends(state->data, why) || str_equal(state->data, why))
        return;
    AUTO(str_free) char *masked = secrets_mask_output(secrets, why);
    strbuf_resize(state, state->length - strlen(why));
    strbuf_puts(state, masked);
}

static void write_withdrawn(const struct totals *totals, FILE *stream)
{
    if (totals->counts[STATUS_WITHDRAWN])
        fputs("<p class=quiet>Withdrawn tasks are no longer among the inputs. They are not in the "
              "total, nor in the results.</p>\n",
              stream);
}

static void write_campaign(const struct totals *totals, const struct html_page *page)
{
    FILE *stream = page->stream;
    AUTO(strbuf_free) struct strbuf state = {0};
    AUTO(strbuf_free) struct strbuf command = {0};
    phrase_add_state(&state, totals);
    phrase_add_command(&command, totals->ledger);
    mask_stop_reason(&state, totals->ledger, page->secrets);
    state.data[0] = (char)toupper((unsigned char)state.data[0]);
    fputs("<p class=verdict>", stream);
    html_text(stream, "%s. %s of %s succeeded.", state.data,
              show_count((int64_t)totals->counts[STATUS_OK]).text,
              phrase_count(totals->total, "task").text);
    fputs("</p>\n", stream);
    write_element(page, "<p class=quiet><code>", command.data, "</code></p>");
    write_counts(totals, stream);
    write_withdrawn(totals, stream);
    write_remarks(totals, page);
    write_causes(totals, page);
    write_decisions(totals, page);
}

/* The campaigns that were to follow these in the same call, and have never run. */
static void find_unstarted(const struct views *views, struct strvec *unstarted)
{
    AUTO(strvec_free) struct strvec started = {0};
    AUTO(error_clear) struct error ignored = {0};
    rundir_campaigns(ledger_dir(views->items[0].ledger), &started, NULL, &ignored);
    for (size_t i = 0; i < views->count; i++) {
        const struct header *latest = ledger_latest(views->items[i].ledger);
        for (size_t k = 0; latest && k < latest->later.count; k++) {
            const char *name = latest->later.items[k];
            if (!strvec_has(&started, name) && !strvec_has(unstarted, name))
                strvec_push(unstarted, name);
        }
    }
}

static void write_overall(const struct totals *each, size_t count, size_t unstarted, FILE *stream)
{
    size_t done = 0, ok = 0, total = 0;
    bool live = false;
    for (const struct totals *totals = each; totals < each + count; totals++) {
        done += totals->counts[STATUS_OK] == totals->total;
        ok += totals->counts[STATUS_OK];
        total += totals->total;
        live |= view_activity(totals->ledger).live;
    }
    fprintf(stream, "<p class=verdict id=overall>%s. %zu of %s done; %s of %s succeeded%s.</p>\n",
            done == count + unstarted ? "Done"
            : live                    ? "Running"
                                      : "Not done",
            done, phrase_count(count + unstarted, "campaign").text, show_count((int64_t)ok).text,
            phrase_count(total, "task").text, unstarted ? " in those that have started" : "");
}

void html_write_state(const struct views *views, FILE *stream)
{
    AUTO(secrets_free) struct secrets *secrets = secrets_of(views);
    AUTO(strvec_free) struct strvec unstarted = {0};
    AUTO(ptr_free) struct totals *each = xcalloc(views->count, sizeof *each);
    const struct html_page *page = &(struct html_page){stream, secrets};
    find_unstarted(views, &unstarted);
    for (size_t i = 0; i < views->count; i++)
        each[i] = totals_of(&views->items[i]);
    bool several = views->count + unstarted.count > 1;
    if (several)
        write_overall(each, views->count, unstarted.count, stream);
    for (size_t i = 0; i < views->count; i++) {
        write_element(page, "<h3>", several ? ledger_name(views->items[i].ledger) : NULL, "</h3>");
        write_campaign(&each[i], page);
        totals_free(&each[i]);
    }
    for (size_t i = 0; i < unstarted.count; i++)
        write_element(page, "<h3>", unstarted.items[i], "</h3>\n<p class=verdict>Not started.</p>");
}
