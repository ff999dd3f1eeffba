#include "report/summary.h"

#include "report/cost.h"

#include <unistd.h>

#include "learn/learned.h"
#include "learn/samples_file.h"
#include "plan/recorded.h"
#include "policy/retry.h"
#include "report/advice.h"
#include "report/phrase.h"
#include "report/table_path.h"
#include "report/terminal.h"
#include "store/space.h"

enum { DETAIL_BYTES = 200, CAUSES_AFTER_RUN = 3, CAUSES_IN_STATUS = 10 };

struct summary_text {
    struct strbuf *out;
    bool colour;
};

static void add_counts(const struct summary_text *page, const struct totals *totals)
{
    const char *separator = "";
    for (int i = 0; i < STATUS_COUNT; i++) {
        enum status status = phrase_status_at(i);
        if (!totals->counts[status])
            continue;
        strbuf_puts(page->out, separator);
        terminal_add(page->out, page->colour, terminal_tint(status), "%s %s",
                     show_count((int64_t)totals->counts[status]).text, status_name(status));
        separator = ", ";
    }
    if (totals->counts[STATUS_OK] != totals->total)
        strbuf_printf(page->out, " (of %s)", show_count((int64_t)totals->total).text);
}

static void add_line(const struct summary_text *page, const char *label, const char *text)
{
    strbuf_printf(page->out, "  %s", label);
    terminal_add_cut(page->out, text, 2 * DETAIL_BYTES);
    strbuf_putc(page->out, '\n');
}

struct widths {
    int count, status;
};

static void add_cause_start(const struct summary_text *page, struct widths widths, size_t count,
                            enum status status)
{
    strbuf_printf(page->out, "  %*s  ", widths.count, show_count((int64_t)count).text);
    terminal_add(page->out, page->colour, terminal_tint(status), "%-*s", widths.status,
                 status_name(status));
    strbuf_puts(page->out, "  ");
}

/* What the cause alone does not tell: that a failure will be retried, or why a task that ran short
 * of something gets no more although no cap is missing. */
static const char *remark_on(const struct task_view *task_view)
{
    const struct decision *decision = task_view->decision;
    enum status status = task_view->status;
    bool is_error = status == STATUS_ERROR || status == STATUS_CRASHED;
    if (decision &&
        (status == STATUS_OUT_OF_STORAGE || (is_error && decision->verb == NEXT_RETRY) ||
         (task_view->last && retry_check_timed_out(task_view->last)) ||
         (task_view_ran_short(task_view) && decision->verb != NEXT_PROPOSE)))
        return decision->reason;
    return NULL;
}

static void add_cause(const struct summary_text *page, struct widths widths,
                      const struct failure_group *cause)
{
    add_cause_start(page, widths, cause->count, cause->example.status);
    const char *lines[] = {cause->example.detail, remark_on(&cause->example)};
    for (size_t i = 0; i < ARRAY_LEN(lines); i++) {
        if (!lines[i])
            continue;
        terminal_add_cut(page->out, lines[i], DETAIL_BYTES);
        strbuf_printf(page->out, "\n%*s", widths.count + widths.status + 6, "");
    }
    terminal_add(page->out, page->colour, TINT_DIM, "'%s'", cause->example.id);
    if (cause->count > 1)
        terminal_add(page->out, page->colour, TINT_DIM, " and %s more",
                     show_count((int64_t)cause->count - 1).text);
    strbuf_putc(page->out, '\n');
}

/* Of each status, the commonest `most` causes, and a count of the rest. */
static void add_causes(const struct summary_text *page, const struct totals *totals, size_t most)
{
    struct widths widths = {0};
    for (int status = STATUS_STALE; status < STATUS_COUNT; status++) {
        if (!totals->counts[status] || status == STATUS_OK || status == STATUS_CANCELLED)
            continue;
        widths.count =
            MAX(widths.count, (int)strlen(show_count((int64_t)totals->counts[status]).text));
        widths.status = MAX(widths.status, (int)strlen(status_name(status)));
    }
    for (size_t first = 0, end = 0; first < totals->cause_count; first = end) {
        enum status status = totals->causes[first].example.status;
        size_t rest = totals->counts[status];
        while (end < totals->cause_count && totals->causes[end].example.status == status)
            end++;
        size_t shown = end - first <= most + 1 ? end - first : most;
        for (size_t i = first; i < first + shown; rest -= totals->causes[i++].count)
            add_cause(page, widths, &totals->causes[i]);
        if (rest) {
            add_cause_start(page, widths, rest, status);
            strbuf_puts(page->out, "with other causes, which run_status.csv lists\n");
        }
    }
}

static void add_body(const struct summary_text *page, const struct totals *totals, bool collects,
                     size_t max_causes)
{
    AUTO(strvec_free) struct strvec remarks = {0};
    add_causes(page, totals, max_causes);
    phrase_add_remarks(&remarks, totals);
    for (size_t i = 0; i < remarks.count; i++)
        add_line(page, "", remarks.items[i]);
    AUTO(str_free) char *table = table_path(totals->ledger, ".csv");
    AUTO(str_free) char *out = table_path(totals->ledger, "/out/");
    if (totals->published)
        add_line(page, "results: ", out);
    if (collects && totals->counts[STATUS_OK] && access(table, F_OK) == 0)
        add_line(page, "table: ", table);
}

/* `campaign` is NULL where it goes without saying. */
static void add_advice(const struct summary_text *page, const struct advice *advice,
                       const char *campaign)
{
    for (const struct step *step = advice->steps; step != advice->steps + advice->count; step++) {
        AUTO(strbuf_free) struct strbuf purpose = {0};
        if (campaign)
            strbuf_printf(&purpose, "%s: ", campaign);
        strbuf_puts(&purpose, step->what);
        if (step->cost)
            strbuf_printf(&purpose, " (%s)", step->cost);
        terminal_add_command(page->out, page->colour, purpose.data, step->command);
    }
}

/* Says how much space failed attempts take. A live run is left out, since a watcher would walk
 * those folders every second. */
static void add_failed_space(const struct summary_text *page, struct ledger *ledger,
                             const struct tasklist *tasks, int64_t min_bytes)
{
    AUTO(error_clear) struct error none = {0};
    struct space space = {0};
    if (!ledger_latest(ledger) || view_activity(ledger).live)
        return;
    AUTO(str_free) char *work_dir = recorded_work_dir(ledger);
    if (!space_of_failed(&(struct space_setup){ledger, tasks, .work_dir = work_dir}, false, &space,
                         &none) ||
        !space.count || space.bytes < min_bytes)
        return;
    AUTO(str_free) char *command = suggest_reader(ledger, "clean --failed", NULL);
    strbuf_printf(page->out, "  failed attempts hold %s, which this frees: %s\n",
                  show_bytes(space.bytes).text, command);
}

void summary_add_run(struct strbuf *out, const struct summary *summary, bool colour)
{
    AUTO(totals_free)
    struct totals totals = {.ledger = summary->ledger, .detached = summary->detached};
    for (size_t i = 0; i < summary->tasks->count; i++) {
        const struct task *task = &summary->tasks->items[i];
        if (shard_holds(summary->spec->shard, task->id) && summary->selects(summary->spec, task))
            totals_add(&totals, task->id);
    }
    totals_finish(&totals);
    totals.outdated = 0; /* the run said so as it began */

    struct summary_text page = {out, colour};
    terminal_add(out, page.colour, TINT_BOLD, "%s: ", ledger_name(summary->ledger));
    add_counts(&page, &totals);
    if (!totals.total)
        strbuf_puts(out, "this shard has no task");
    else if (summary->ended && summary->ended < totals.total - totals.left)
        strbuf_printf(out, "; ran %s in %s", show_count((int64_t)summary->ended).text,
                      show_seconds(summary->elapsed_s).text);
    else if (summary->ended)
        strbuf_printf(out, " in %s", show_seconds(summary->elapsed_s).text);
    strbuf_putc(out, '\n');
    add_body(&page, &totals, summary->spec->collect, CAUSES_AFTER_RUN);
    if (summary->ended)
        add_failed_space(&page, summary->ledger, summary->tasks, 10 * MIB);
    if (summary->stopped && !str_equal(summary->stopped, status_name(STATUS_CANCELLED)))
        add_line(&page, "", summary->stopped);

    AUTO(advice_free) struct advice advice = advice_for(&totals, summary->spec, FOR_OWNER);
    add_advice(&page, &advice, NULL);
}

static void add_budgets(const struct summary_text *page, const struct ledger *ledger)
{
    const double *limits = ledger_latest(ledger) ? ledger_latest(ledger)->caps.budget.amount : NULL;
    for (int kind = 0; limits && kind < BUDGET_COUNT; kind++) {
        if (!(limits[kind] > 0))
            continue;
        double spent = cost_spent(ledger, (struct shard){0}).amount[kind];
        strbuf_printf(page->out, "  budget: %s spent, %.0f%% of %s\n",
                      phrase_spending(kind, spent).text, 100 * spent / limits[kind],
                      phrase_spending(kind, limits[kind]).text);
    }
}

static void add_samples(const struct summary_text *page, const struct ledger *ledger)
{
    AUTO(samples_free) struct samples samples = {0};
    AUTO(str_free) char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        abort();
    samples_load(ledger, &samples);
    learned_print(&samples, "  ", stream);
    fclose(stream);
    strbuf_add(page->out, text, length);
}

/* A script's first few lines, one beneath the other. */
static void add_command(const struct summary_text *page, const char *command)
{
    enum { MAX_LINES = 4 };
    for (int shown = 0; *(command += strspn(command, "\n")) && shown <= MAX_LINES; shown++) {
        AUTO(str_free) char *line = str_ndup(command, strcspn(command, "\n"));
        command += strlen(line);
        bool is_cut = shown == MAX_LINES && command[strspn(command, "\n")];
        add_line(page, shown ? "         " : "command: ", is_cut ? "..." : line);
    }
}

static void add_campaign(const struct summary_text *page, const struct view *view,
                         const struct totals *totals)
{
    AUTO(strbuf_free) struct strbuf state = {0};
    AUTO(strbuf_free) struct strbuf command = {0};
    phrase_add_state(&state, totals);
    phrase_add_command(&command, view->ledger);
    terminal_add(page->out, page->colour, TINT_BOLD, "%s: %s", ledger_name(view->ledger),
                 state.data);
    strbuf_putc(page->out, '\n');
    add_command(page, strbuf_text(&command));
    strbuf_puts(page->out, "  ");
    add_counts(page, totals);
    strbuf_putc(page->out, '\n');
    add_body(page, totals, view->collect, CAUSES_IN_STATUS);
    add_budgets(page, view->ledger);
    add_failed_space(page, view->ledger, &view->tasks, 0);
    add_samples(page, view->ledger);
}

void summary_add_status(struct strbuf *out, const struct views *views, bool colour)
{
    AUTO(strbuf_free) struct strbuf decisions = {0};
    for (size_t i = 0; i < views->count; i++) {
        const struct view *view = &views->items[i];
        AUTO(totals_free) struct totals totals = totals_of(view);
        AUTO(advice_free) struct advice advice = advice_for(&totals, NULL, FOR_OWNER);
        strbuf_puts(out, i ? "\n" : "");
        add_campaign(&(struct summary_text){out, colour}, view, &totals);
        add_advice(&(struct summary_text){&decisions, colour}, &advice,
                   views->count > 1 ? ledger_name(view->ledger) : NULL);
    }
    if (decisions.length)
        strbuf_printf(out, "\n%s", decisions.data);
}
