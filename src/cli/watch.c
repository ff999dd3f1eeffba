#include "cli/watch.h"

#include <unistd.h>

#include "base/clock.h"
#include "cli/announce.h"
#include "cli/printer.h"
#include "engine/adviser.h"
#include "engine/oracle.h"
#include "input/list.h"
#include "report/plan.h"
#include "report/summary.h"
#include "report/tables.h"

/* What watches one campaign's session for the user. */
struct watch {
    struct campaign *campaign;
    struct progress_line *line;
    struct printer *printer;
    double merged_s;
    double next_lesson_s; /* into the run; ever more seldom */
};

static void on_notice(void *context, const char *text)
{
    const struct watch *watch = context;
    progress_notice(watch->line, "%s", text);
}

static bool update_tables(struct watch *watch, struct error *err)
{
    struct ledger *ledger = watch->campaign->ledger;
    AUTO(strvec_free) struct strvec warnings = {0};
    bool updated = tables_update(ledger, &watch->campaign->tasks, &warnings, err);
    for (size_t i = 0; i < warnings.count; i++)
        progress_notice(watch->line, "warning: %s", warnings.items[i]);
    watch->merged_s = clock_now_s();
    return updated;
}

static void on_progress(void *context, const struct progress *progress)
{
    struct watch *watch = context;
    const struct spec *spec = watch->campaign->spec;
    AUTO(error_clear) struct error err = {0};
    if (spec->jobs != 0) /* in the foreground, the terminal is the task's */
        progress_show(watch->line, progress);
    if (progress->ended && progress->elapsed_s >= watch->next_lesson_s) {
        adviser_save_lesson(watch->campaign);
        watch->next_lesson_s = 1.5 * progress->elapsed_s;
    }
    if (spec->merge_every_s && clock_now_s() - watch->merged_s >= (double)spec->merge_every_s &&
        !update_tables(watch, &err))
        progress_notice(watch->line, "warning: %s", err.what);
}

static bool on_begun(void *context, struct error *err)
{
    struct watch *watch = context;
    const struct campaign *campaign = watch->campaign;
    announce_plan(campaign);
    if (campaign->plan.count)
        announce_start(campaign);
    return printer_begin(watch->printer, err);
}

static bool on_settled(void *context, uint32_t task, struct error *err)
{
    const struct watch *watch = context;
    return printer_settled(watch->printer, task, err);
}

/* Each shard says that it is over before it looks, so the last one cannot miss that it is. */
static bool other_shard_is_live(struct ledger *ledger)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(oracle_close) struct job_oracle oracle = oracle_of_schedulers();
    tables_revalidate(ledger);
    ledger_refresh(ledger, &ignored);
    ledger_judge(ledger, &oracle);
    for (size_t i = 0; i < ledger->runner_count; i++)
        if (ledger->runners[i]->liveness == LIVENESS_LIVE)
            return true;
    return false;
}

static void conclude(struct session *session, struct watch *watch, const struct invocation *call)
{
    struct campaign *campaign = session->campaign;
    AUTO(error_clear) struct error err = {0};
    campaign_drop_plan(campaign);
    if (session->progress.ended)
        adviser_save_lesson(campaign);
    bool leave_tables = campaign->spec->shard.count > 1 && other_shard_is_live(campaign->ledger);
    if (!leave_tables && !update_tables(watch, &err))
        session_fail(session, &err);
    progress_clear(watch->line);
    error_clear(&err);
    if (!printer_finish(watch->printer, &err))
        session_fail(session, &err);
    if (session->refused)
        return;
    AUTO(strvec_free) struct strvec words = {0};
    drive_command_line(call, isatty(STDERR_FILENO), &words); /* others may read a log */
    summary_print(&(struct summary){.spec = campaign->spec,
                                    .tasks = &campaign->tasks,
                                    .ledger = campaign->ledger,
                                    .argv = &words,
                                    .selects = list_selects,
                                    .reads_stdin = list_reads_stdin(campaign->spec),
                                    .ended = session->progress.ended,
                                    .elapsed_s = session->progress.elapsed_s,
                                    .stopped = session->why},
                  stderr);
}

int watch_campaign(struct campaign *campaign, const struct invocation *call, bool *go_on,
                   struct error *err)
{
    struct watch watch = {.campaign = campaign,
                          .line = progress_open(stderr),
                          .merged_s = clock_now_s(),
                          .next_lesson_s = 30};
    watch.printer = printer_open(campaign, watch.line);
    AUTO(session_free)
    struct session session = {.observer = {on_notice, on_progress, on_settled, on_begun, &watch}};
    int status = EXIT_REFUSED;
    if (drive_session(&session, campaign, call, err)) {
        conclude(&session, &watch, call);
        status = drive_status(&session, err);
    }
    *go_on =
        status <= EXIT_SOME_FAILED && !(session.stopping && session.cause == STOPPED_CANCELLED);
    campaign->detached = session.stopping && session.cause == STOPPED_DETACHED;
    printer_close(watch.printer);
    progress_close(watch.line);
    return status;
}
