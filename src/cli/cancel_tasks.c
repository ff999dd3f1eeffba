#include "cli/cancel_tasks.h"

#include "allocation/job_ids.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/lookup.h"
#include "model/exit_status.h"
#include "store/cancellations.h"
#include "store/claim.h"

/* A live coordinator answers for a pending task within a second, unless it is busy. */
enum { PENDING_WAIT_S = 10, RUNNING_WAIT_S = 200, MENTION_S = 3 };
#define LOOK_S 0.1

static bool is_under_way(const struct ledger *ledger, const char *id)
{
    struct task_view task = task_view_of(ledger, id);
    bool will_retry = task.decision && task.decision->verb == NEXT_RETRY;
    return task.status == STATUS_RUNNING || task.status == STATUS_QUEUED ||
           ((task.status == STATUS_PENDING || will_retry) && view_activity(ledger).live);
}

static const struct job *waiting_job_of(const struct ledger *ledger, const char *id)
{
    const struct history *history = ledger_find(ledger, id);
    const struct job *job =
        history && history->status == STATUS_QUEUED ? history->assignment->chunk->job : NULL;
    return job && !job->begun && job->submission ? job : NULL;
}

/* A job that waits in the scheduler's queue for these tasks alone is not needed. Any other skips
 * them when it gets there. */
static void end_unneeded_job(struct ledger *ledger, const struct job *job, const struct strvec *ids)
{
    size_t count = 0;
    for (size_t i = 0; i < ids->count; i++)
        count += waiting_job_of(ledger, ids->items[i]) == job;
    AUTO(error_clear) struct error ignored = {0};
    AUTO(strvec_free) struct strvec job_ids = {0};
    AUTO(str_free) char *job_id = job_id_of(job);
    struct scheduler scheduler;
    if (count < job->count || !job_id || submit_agents(&job->submission->submit) > 1 ||
        !claim_revoke_job(ledger, job, true, &ignored) || !job->revoked)
        return;
    strvec_push(&job_ids, job_id);
    if (scheduler_open(&scheduler, job->submission->submit.on, ledger_cluster_of(ledger, job),
                       &ignored))
        job_ids_cancel(&scheduler, ledger, &job_ids, &ignored);
}

static bool await_stop(struct ledger *ledger, const struct strvec *ids, struct error *err)
{
    double began_s = clock_now_s();
    bool mentioned = false;
    for (size_t i = 0; i < ids->count;) {
        enum status status = task_view_of(ledger, ids->items[i]).status;
        double waited_s = clock_now_s() - began_s;
        if (status == STATUS_QUEUED || !is_under_way(ledger, ids->items[i]) ||
            waited_s > (status == STATUS_RUNNING ? RUNNING_WAIT_S : PENDING_WAIT_S)) {
            i++;
            continue;
        }
        if (waited_s > MENTION_S && !mentioned)
            fputs("waiting for the tasks to stop; Ctrl-C ends only this wait, not the request\n",
                  stderr);
        mentioned = waited_s > MENTION_S;
        clock_sleep_s(LOOK_S);
        if (!ledger_refresh(ledger, err))
            return false;
        ledger_judge(ledger, NULL);
    }
    return true;
}

static void say(const struct ledger *ledger, const char *id, const char *what)
{
    AUTO(str_free) char *text = str_printf("%s: '%s' %s", ledger_name(ledger), id, what);
    AUTO(str_free) char *printable = text_printable(text);
    fprintf(stderr, "%s\n", printable);
}

static bool cancel_in(struct ledger *ledger, const struct strvec *ids, struct error *err)
{
    if (!cancellations_add(ledger, ids, err))
        return false;
    for (size_t i = 0; i < ids->count; i++)
        if (waiting_job_of(ledger, ids->items[i]))
            end_unneeded_job(ledger, waiting_job_of(ledger, ids->items[i]), ids);
    if (!await_stop(ledger, ids, err))
        return false;
    for (size_t i = 0; i < ids->count; i++) {
        enum status status = task_view_of(ledger, ids->items[i]).status;
        if (status == STATUS_RUNNING)
            return error_set(err, "'%s' was asked to cancel, and has not stopped", ids->items[i]);
        say(ledger, ids->items[i],
            status == STATUS_CANCELLED            ? "is cancelled"
            : is_under_way(ledger, ids->items[i]) ? "will be cancelled when its turn comes"
                                                  : "had ended already");
    }
    return true;
}

/* The ids to cancel, for each campaign. */
struct chosen_tasks {
    struct strvec *ids;
    size_t count;
};

static void chosen_tasks_free(struct chosen_tasks *chosen)
{
    for (size_t i = 0; i < chosen->count; i++)
        strvec_free(&chosen->ids[i]);
    free(chosen->ids);
}

int cancel_tasks(const struct invocation *call, struct error *err)
{
    AUTO(views_close) struct views views = {0};
    if (!lookup_open(call, SCOPE_ALL, &views, err))
        return EXIT_REFUSED;
    AUTO(chosen_tasks_free)
    struct chosen_tasks chosen = {xcalloc(views.count, sizeof *chosen.ids), views.count};
    for (size_t i = 0; i < call->operands.count; i++) {
        size_t view = 0;
        const struct task *task = lookup_busiest(&views, call->operands.items[i], &view, err);
        if (!task)
            return EXIT_REFUSED;
        const struct ledger *ledger = views.items[view].ledger;
        if (!is_under_way(ledger, task->id))
            say(ledger, task->id, "is neither running nor waiting to run");
        else if (!strvec_has(&chosen.ids[view], task->id))
            strvec_push(&chosen.ids[view], task->id);
    }
    for (size_t i = 0; i < views.count; i++)
        if (chosen.ids[i].count && !cancel_in(views.items[i].ledger, &chosen.ids[i], err))
            return EXIT_CANNOT_GO_ON;
    return EXIT_ALL_OK;
}
