#include "report/view.h"

#include "base/clock.h"
#include "plan/currency.h"
#include "report/terminal.h"
#include "store/live.h"
#include "store/streams.h"
#include "store/tasks.h"

enum { LOG_TAIL_BYTES = 16384, LOG_LINE_BYTES = 300, ASK_EVERY_S = 60 };
/* Clocks differ between hosts, so this only shapes advice: a run that takes over finds out. */
enum { SUSPECT_SILENCE_S = 180 };

struct json *view_settings_of(const struct header *header)
{
    return header ? json_try_parse(header->settings) : NULL;
}

static void read_collect(struct view *view, const struct header *header)
{
    static const char *const formats[] = {
        [COLLECT_JSON] = "json", [COLLECT_CSV] = "csv", [COLLECT_TSV] = "tsv"};
    AUTO(json_free) struct json *settings = view_settings_of(header);
    const struct json *collect = json_get(settings, "collect");
    for (int format = COLLECT_JSON; format <= COLLECT_TSV; format++)
        if (str_equal(json_string(json_get(collect, "format")), formats[format]))
            view->collect = format;
    str_set(&view->collect_columns, json_dup_bytes(json_get(settings, "collect_columns")));
    view->result_is_stdout = !json_get(collect, "file") && !json_get(settings, "worker") &&
                             !json_get(settings, "python");
}

bool view_has_collected(const struct ledger *ledger)
{
    for (size_t i = ledger_run_count(ledger); i--;) {
        AUTO(json_free) struct json *settings = view_settings_of(ledger_run_at(ledger, i)->header);
        if (json_get(json_get(settings, "collect"), "format"))
            return true;
    }
    return false;
}

static bool has_one_list(const struct ledger *ledger)
{
    for (size_t i = 0; i < ledger_run_count(ledger); i++)
        if (!ledger_run_at(ledger, i)->header ||
            !str_equal(ledger_run_at(ledger, i)->header->tasks, ledger_latest(ledger)->tasks))
            return false;
    return true;
}

static void load(const struct views *views, struct view *view, size_t history_count)
{
    const struct tasklist *lent = view->ledger == views->lent ? views->lent_tasks : NULL;
    view->is_loaded = true;
    view->borrows_tasks = lent && (has_one_list(view->ledger) || tasks_are_all(view->ledger, lent));
    if (view->borrows_tasks)
        view->tasks = *lent;
    else
        tasks_load_beside(view->ledger, history_count, lent, &view->tasks);
    /* A run that leaves out --collect does not end the tables that earlier runs began. */
    for (size_t i = ledger_run_count(view->ledger); i-- && !view->collect;)
        read_collect(view, ledger_run_at(view->ledger, i)->header);
}

static void unload(struct view *view)
{
    if (!view->borrows_tasks)
        tasklist_free(&view->tasks);
    view->tasks = (struct tasklist){0};
    view->is_loaded = false;
    view->collect = COLLECT_NONE;
    str_set(&view->collect_columns, NULL);
}

static bool refresh(struct view *view, struct error *err)
{
    const struct header *before = ledger_latest(view->ledger);
    size_t runs = ledger_run_count(view->ledger);
    if (!ledger_refresh(view->ledger, err))
        return false;
    if (ledger_latest(view->ledger) != before || ledger_run_count(view->ledger) != runs)
        unload(view);
    return true;
}

static bool has_view(const struct views *views, const char *name)
{
    for (size_t i = 0; i < views->count; i++)
        if (str_equal(ledger_name(views->items[i].ledger), name))
            return true;
    return false;
}

/* One that follows a run spends at most a tenth of its time on looking at files. */
static void judge_now_and_then(struct view *view)
{
    double began_s = clock_now_s();
    if (began_s < view->judge_at_s)
        return;
    currency_update(view->ledger, (struct shard){0});
    view->judge_at_s = clock_now_s() + MAX(10 * (clock_now_s() - began_s), 1);
}

bool views_catch_up(struct views *views, const char *dir, const struct strvec *names,
                    struct error *err)
{
    for (size_t i = 0; i < names->count; i++) {
        if (has_view(views, names->items[i]))
            continue;
        bool is_lent = views->lent && str_equal(ledger_name(views->lent), names->items[i]);
        struct ledger *ledger = is_lent ? views->lent : ledger_open(dir, names->items[i], err);
        if (!ledger)
            return false;
        ARRAY_PUSH(views->items, views->count)->ledger = ledger;
    }
    bool asks =
        views->jobs.ask && (!views->asked_s || clock_now_s() - views->asked_s > ASK_EVERY_S);
    views->asked_s = asks ? clock_now_s() : views->asked_s;
    for (struct view *view = views->items; view != views->items + views->count; view++) {
        if (view->ledger != views->lent) /* whose owner does the judging */
            ledger_judge(view->ledger, asks ? &views->jobs : NULL);
        if (!refresh(view, err))
            return false;
        /* Tasks are loaded after the judging, which may hold an edited table meanwhile. The
         * histories that it adds are not recorded, so they bring no task. */
        size_t recorded = ledger_count(view->ledger);
        if (view->ledger != views->lent) {
            judge_now_and_then(view);
            if (view_activity(view->ledger).live)
                live_update_usage(view->ledger);
        }
        if (!view->is_loaded)
            load(views, view, recorded);
    }
    return true;
}

void views_close(struct views *views)
{
    job_liveness_close(&views->jobs);
    for (size_t i = 0; i < views->count; i++) {
        unload(&views->items[i]);
        if (views->items[i].ledger != views->lent)
            ledger_close(views->items[i].ledger);
    }
    free(views->items);
    *views = (struct views){0};
}

/* The one decision that is made about a task before its first attempt. */
static const struct decision *held_by_budget(const struct history *history)
{
    if (history->status != STATUS_PENDING)
        return NULL;
    const struct decision *decision = replay_decision(history, history_next_n(history) - 1);
    return decision && decision->flag && str_starts(decision->flag, "--budget") ? decision : NULL;
}

struct task_view task_view_of(const struct ledger *ledger, const char *id)
{
    const struct history *history = ledger_find(ledger, id);
    struct task_view task_view = {.id = id, .history = history};
    if (!history)
        return task_view;
    task_view.status = history->status;
    task_view.detail = history->note;
    task_view.decision = history->decision ? history->decision : held_by_budget(history);
    if (history->last && history->last->n > history->redo_after)
        task_view.last = history->last;
    if (task_view.last && task_view.last->notes && task_view.last->status == task_view.status) {
        task_view.detail = task_view.last->notes->detail;
        task_view.analysis_errors = task_view.last->notes->analysis_errors;
    }
    const struct job *job = history->assignment ? history->assignment->chunk->job : NULL;
    if (task_view.status == STATUS_QUEUED && job && job->submission && !job->begun)
        task_view.detail = job->submission->pending;
    return task_view;
}

static const char *next_for_stale(enum currency currency)
{
    return currency == STALE_OWN           ? "runs with 'snug resume'"
           : currency == STALE_UNPUBLISHED ? "is moved there by 'snug resume'"
           : currency == STALE_UNCHECKED   ? "is checked again by 'snug resume'"
           : currency == STALE_UPSTREAM    ? "waits for the earlier stage"
           : stale_is_by_cost(currency)
               ? "runs with 'snug resume' if the redo is cheap, or else with --rerun-stale"
               : "'snug resume' with --rerun-stale or --keep-results";
}

void task_view_add_next(struct strbuf *out, const struct task_view *task_view)
{
    if (!task_view->history || task_view->status == STATUS_OK ||
        task_view->status == STATUS_RUNNING || task_view->status == STATUS_QUEUED)
        return;
    const struct decision *decision = task_view->decision;
    const char *reason = decision && decision->reason ? decision->reason : "";
    if (task_view->status == STATUS_WITHDRAWN)
        return;
    if (task_view->status == STATUS_STALE)
        strbuf_puts(out, next_for_stale(task_view->history->currency));
    else if (task_view->status == STATUS_INFEASIBLE)
        strbuf_puts(out, "runs once it fits");
    else if (decision && decision->flag && !strstr(reason, decision->flag))
        strbuf_printf(out, "%s%srun 'snug resume %s'", reason, *reason ? "; " : "", decision->flag);
    else if (*reason)
        strbuf_puts(out, reason);
    else if (task_view->status == STATUS_INTERRUPTED || task_view->status == STATUS_CANCELLED)
        strbuf_puts(out, "runs with 'snug resume'");
}

const struct attempt **task_view_attempts(const struct task_view *task_view, size_t *count)
{
    const struct attempt *last = task_view->history ? task_view->history->last : NULL;
    *count = 0;
    for (const struct attempt *attempt = last; attempt; attempt = attempt->previous)
        ++*count;
    const struct attempt **list = xcalloc(*count + 1, sizeof(struct attempt *));
    size_t at = *count;
    for (const struct attempt *attempt = last; attempt; attempt = attempt->previous)
        list[--at] = attempt;
    return list;
}

void task_view_log_lines(struct ledger *ledger, const struct task_view *task_view,
                         const struct attempt *attempt, enum stream_kind which, size_t most,
                         struct strvec *lines)
{
    AUTO(strbuf_free) struct strbuf tail = {0};
    AUTO(error_clear) struct error err = {0};
    if (!streams_tail(ledger, task_view->history, attempt, which, LOG_TAIL_BYTES, &tail, &err))
        strbuf_printf(&tail, "(%s)", err.what);

    AUTO(strvec_free) struct strvec newest_first = {0};
    for (size_t end = tail.length; end && newest_first.count < most;) {
        const char *before = memrchr(tail.data, '\n', end);
        size_t start = before ? (size_t)(before - tail.data) + 1 : 0;
        struct strbuf line = {0};
        terminal_add_log_line(&line, tail.data + start, end - start);
        terminal_cut(&line, 0, LOG_LINE_BYTES);
        if (line.length)
            strvec_push(&newest_first, line.data);
        strbuf_free(&line);
        end = start ? start - 1 : 0;
    }
    for (size_t i = newest_first.count; i--;)
        strvec_push(lines, newest_first.items[i]);
}

char *view_warning_text(const struct error *warning)
{
    return str_printf("%s%s%s", warning->where ? warning->where : "", warning->where ? ": " : "",
                      warning->what);
}

size_t view_count_open_jobs(const struct ledger *ledger, size_t from)
{
    const struct submission *backstop = NULL;
    size_t count = 0;
    for (size_t i = from; i < ledger_job_count(ledger); i++) {
        const struct job *job = ledger_job_at(ledger, i);
        if (!job_is_open(job))
            continue;
        count += !backstop || job->submission != backstop;
        backstop = job_is_round(job) ? job->submission : backstop;
    }
    return count;
}

struct activity view_activity(const struct ledger *ledger)
{
    struct activity activity = {0};
    double now_s = clock_wall_s(), heard_s = 0;
    for (size_t i = 0; i < ledger_run_count(ledger); i++) {
        const struct writer *run = ledger_run_at(ledger, i);
        if (run->stopped || run->liveness == LIVENESS_OVER)
            continue;
        activity.runs++;
        activity.newest = run;
        heard_s = MAX(heard_s, run->liveness == LIVENESS_LIVE ? now_s : run->heard_s);
    }
    activity.jobs = view_count_open_jobs(ledger, 0);
    for (size_t i = 0; i < ledger_job_count(ledger); i++) {
        const struct job *job = ledger_job_at(ledger, i);
        if (job_is_open(job))
            heard_s = MAX(heard_s, job->begun ? job->writer.heard_s : now_s);
    }
    activity.silent_s = activity.runs + activity.jobs ? MAX(0, now_s - heard_s) : 0;
    activity.live = activity.runs + activity.jobs && activity.silent_s < SUSPECT_SILENCE_S;
    return activity;
}

uint32_t *view_missing_shards(const struct ledger *ledger, size_t *count)
{
    enum { MAX_SHARDS_LISTED = 1 << 22 };
    uint32_t shards = ledger_latest(ledger) ? ledger_latest(ledger)->shard.count : 0,
             *missing = NULL;
    *count = 0;
    if (shards <= 1 || shards > MAX_SHARDS_LISTED)
        return NULL;
    AUTO(ptr_free) bool *ran = xcalloc(shards, sizeof *ran);
    for (size_t i = 0; i < ledger_run_count(ledger); i++) {
        const struct header *header = ledger_run_at(ledger, i)->header;
        if (header && header->shard.count == shards && header->shard.index < shards)
            ran[header->shard.index] = true;
    }
    for (uint32_t index = 0; index < shards; index++)
        if (!ran[index])
            *ARRAY_PUSH(missing, *count) = index;
    return missing;
}
