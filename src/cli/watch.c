#include "cli/watch.h"

#include <unistd.h>

#include "base/clock.h"
#include "cli/announce.h"
#include "cli/drive.h"
#include "cli/file_check.h"
#include "cli/lint.h"
#include "cli/on_end.h"
#include "cli/printer.h"
#include "input/list.h"
#include "learn/autosize.h"
#include "report/orphans.h"
#include "report/plan.h"
#include "report/suggest.h"
#include "report/summary.h"
#include "report/tables.h"
#include "report/terminal.h"
#include "scheduler/job_liveness.h"

/* What watches one campaign's session for the user. */
struct watch {
    const struct plan *plan;
    struct progress_line *line;
    struct printer *printer;
    struct strbuf summary; /* for --on-end; empty unless the campaign has ended */
    double merged_s;
    double next_save_s; /* into the run; ever more seldom */
};

static void on_notice(void *context, const char *text)
{
    const struct watch *watch = context;
    AUTO(str_free) char *notice = suggest_in_text(watch->plan->ledger, text);
    progress_notice(watch->line, "%s", notice);
}

static void print_warnings(const struct watch *watch, const struct strvec *warnings)
{
    for (size_t i = 0; i < warnings->count; i++)
        progress_notice(watch->line, "warning: %s", warnings->items[i]);
}

static bool clear_orphans(const struct watch *watch, struct error *err)
{
    AUTO(strvec_free) struct strvec warnings = {0};
    bool cleared =
        orphans_clear(watch->plan->ledger, watch->plan->def->spec->collect, &warnings, err);
    print_warnings(watch, &warnings);
    return cleared;
}

/* Rebuilds the tables of the campaigns that are gathered. A campaign's table may lag behind its
 * journals, as when its last shard was killed. */
static bool update_gathered_tables(const struct plan *plan, struct error *err)
{
    const struct spec *spec = plan->def->spec;
    for (size_t i = 0; plan->work.count && i < spec->gather.count; i++) {
        AUTO(merged_free) struct merged merged = {0};
        AUTO(str_free) char *name = str_printf("%s.table", spec->gather.items[i]);
        if (command_mentions(plan->def->command, name) &&
            !tables_merge(spec->dir, spec->gather.items[i], false, &merged, err))
            return false;
    }
    return true;
}

static bool update_tables(struct watch *watch, struct error *err)
{
    struct ledger *ledger = watch->plan->ledger;
    AUTO(strvec_free) struct strvec warnings = {0};
    bool updated = tables_update(ledger, &watch->plan->def->tasks, &warnings, err);
    print_warnings(watch, &warnings);
    watch->merged_s = clock_now_s();
    return updated;
}

static void on_progress(void *context, const struct progress *progress)
{
    struct watch *watch = context;
    const struct spec *spec = watch->plan->def->spec;
    AUTO(error_clear) struct error err = {0};
    if (spec->jobs != 0) /* in the foreground, the terminal is the task's */
        progress_show(watch->line, progress);
    if (progress->ended && progress->elapsed_s >= watch->next_save_s) {
        autosize_save_samples(watch->plan);
        watch->next_save_s = 1.5 * progress->elapsed_s;
    }
    if (!spec->merge_every_s || clock_now_s() - watch->merged_s < (double)spec->merge_every_s)
        return;
    plan_judge_again(watch->plan, (struct shard){0});
    if (!update_tables(watch, &err))
        progress_notice(watch->line, "warning: %s", err.what);
}

static bool on_begun(void *context, struct error *err)
{
    struct watch *watch = context;
    const struct plan *plan = watch->plan;
    if (!plan->orders) /* or the run that detached has said it */
        announce_plan(plan);
    if (!plan->orders && plan->work.count)
        announce_start(plan);
    return printer_begin(watch->printer, err);
}

static bool on_settled(void *context, uint32_t task, struct error *err)
{
    const struct watch *watch = context;
    return printer_settled(watch->printer, task, err);
}

/* Whether another shard still runs. Each records its own stop before it asks, so the last one
 * always gets false. */
static bool other_shard_is_live(struct ledger *ledger)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(job_liveness_close) struct job_liveness jobs = job_liveness_open();
    tables_revalidate(ledger);
    ledger_refresh(ledger, &ignored);
    ledger_judge(ledger, &jobs);
    for (size_t i = 0; i < ledger_run_count(ledger); i++)
        if (ledger_run_at(ledger, i)->liveness == LIVENESS_LIVE)
            return true;
    return false;
}

/* Whether the campaign has ended. It has not while another run, the jobs of this one, or a shard
 * that has yet to start will go on. */
static bool has_ended(const struct ledger *ledger, const struct session_state *state)
{
    size_t missing = 0;
    free(view_missing_shards(ledger, &missing));
    if (!state->stopping)
        return !missing;
    return state->cause != STOPPED_DETACHED && state->cause != STOPPED_SUPERSEDED &&
           !(state->cause == STOPPED_SIGNAL && view_activity(ledger).jobs);
}

static void conclude(struct watch *watch, struct session *session, const struct progress *progress)
{
    const struct plan *plan = watch->plan;
    AUTO(error_clear) struct error err = {0};
    if (progress->ended)
        autosize_save_samples(plan);
    bool leave_tables = plan->def->spec->shard.count > 1 && other_shard_is_live(plan->ledger);
    if (progress->ended || plan->def->spec->shard.count > 1 || plan->orders)
        plan_judge_again(plan, leave_tables ? plan->def->spec->shard : (struct shard){0});
    const struct session_state *state = session_state(session);
    bool is_left_to_others = state->stopping && state->cause == STOPPED_DETACHED;
    if (!state->fault.what && !is_left_to_others && !plan_retire_results(plan, &err))
        session_fail(session, &err);
    error_clear(&err);
    if (!leave_tables && !update_tables(watch, &err))
        session_fail(session, &err);
    progress_clear(watch->line);
    error_clear(&err);
    if (!printer_finish(watch->printer, &err))
        session_fail(session, &err);
    if (drive_was_refused(session, progress))
        return;
    bool is_one_of_several = plan->orders && plan->def->spec->detach; /* so its times say little */
    struct summary summary = {.spec = plan->def->spec,
                              .tasks = &plan->def->tasks,
                              .ledger = plan->ledger,
                              .selects = list_selects,
                              .ended = is_one_of_several ? 0 : progress->ended,
                              .elapsed_s = progress->elapsed_s,
                              .stopped = state->why,
                              .detached = state->stopping && state->cause == STOPPED_DETACHED};
    AUTO(strbuf_free) struct strbuf text = {0};
    summary_add_run(&text, &summary, terminal_of(stderr).colour);
    if (plan->orders && summary.detached) /* the log gets the rest from the last coordinator */
        fprintf(stderr, "%.*s\n", (int)strcspn(text.data, "\n"), text.data);
    else
        fputs(text.data, stderr);
    if (plan->def->spec->on_end && !leave_tables && has_ended(plan->ledger, state))
        summary_add_run(&watch->summary, &summary, false);
}

static struct stage_result run_stage(void *call, struct stage *stage, const char *later_stages,
                                     struct error *err)
{
    struct watch watch = {.plan = stage->plan,
                          .line = progress_open(stderr),
                          .merged_s = clock_now_s(),
                          .next_save_s = 30};
    watch.printer = printer_open(watch.plan, watch.line);
    AUTO(session_free) struct session *session = session_new(on_notice, &watch);
    struct run_setup setup = {.stage = stage,
                              .session = session,
                              .observer = {on_begun, on_progress, on_settled, &watch},
                              .later_stages = later_stages};
    struct progress progress;
    int status = EXIT_REFUSED;
    if (clear_orphans(&watch, err) && update_gathered_tables(watch.plan, err) &&
        drive_run(setup, call, &progress, err)) {
        planner_drop(stage->planner);
        conclude(&watch, session, &progress);
        status = drive_status(session, &progress, err);
        if (status == EXIT_ALL_OK && plan_has_stale(watch.plan))
            status = EXIT_SOME_FAILED;
    }
    suggest_in_hint(stage->spec.dir, stage->spec.name, err);
    if (watch.summary.length)
        on_end_run(stage->spec.on_end, stage->spec.name, watch.summary.data, status);
    strbuf_free(&watch.summary);
    printer_close(watch.printer);
    progress_close(watch.line);
    const struct session_state *state = session_state(session);
    return (struct stage_result){status, .go_on = status <= EXIT_SOME_FAILED,
                                 .detached = state->stopping && state->cause == STOPPED_DETACHED};
}

static void print_notice(void *call, const char *text)
{
    (void)call;
    fprintf(stderr, "%s\n", text);
}

static bool check_plan(const struct plan *plan, struct error *err)
{
    return lint_check(plan, err) && file_check(plan, err);
}

struct presenter watch_presenter(const struct invocation *call)
{
    return (struct presenter){run_stage, check_plan, suggest_in_hint, print_notice, (void *)call};
}
