#include "engine/deadline.h"

#include "base/clock.h"
#include "base/show.h"
#include "scheduler/scheduler.h"

static const double USABLE_SHARE = 0.9, START_UP_S = 2;

void deadline_open(struct deadline *deadline, const struct session *session)
{
    struct enclosing_job job = scheduler_enclosing_job();
    double left_s = session->own_job ? session->job_left_s : -1, length_s = -1;
    if (!session->own_job)
        scheduler_job_time(&job, &left_s, &length_s);
    if (left_s < 0)
        return;
    deadline->ends_s = clock_now_s() + left_s;
    /* What a job's script takes to get here is lost in every job, so a task that needs it would be
     * held back for ever. More than that went on work which a later job will not repeat. */
    deadline->length_s = MAX(length_s, left_s);
    deadline->usable_s = MAX(deadline->length_s * USABLE_SHARE, left_s) - START_UP_S;
    const struct ledger *ledger = session->plan->ledger;
    for (size_t i = 0; i < ledger->count; i++)
        deadline_learn(deadline, ledger_at(ledger, i));
}

void deadline_learn(struct deadline *deadline, const struct history *history)
{
    if (deadline->ends_s > 0 && history && history->status == STATUS_OK)
        durations_add(&deadline->durations, history->last->usage.elapsed_s,
                      history->last->request.time_s);
}

bool deadline_allows(struct deadline *deadline, struct session *session, const struct due *due)
{
    if (deadline->ends_s <= 0)
        return true;
    if (session->own_job) /* what it leaves goes to another job, and has used no attempt */
        return !deadline->started++ ||
               (double)due->request.time_s <= deadline->ends_s - clock_now_s();
    const struct plan *plan = session->plan;
    const char *id = plan->def->tasks.items[due->task].id;
    const struct history *history = ledger_find(plan->ledger, id);
    bool was_cut_off = history && history->last && history->status == STATUS_INTERRUPTED;
    double expected_s = durations_expect_s(&deadline->durations, due->request.time_s,
                                           was_cut_off ? history->last->usage.elapsed_s : 0);
    if (expected_s <= deadline->ends_s - clock_now_s() || plan->def->spec->checkpoint.count)
        return true;
    if (expected_s < deadline->usable_s) {
        deadline->held_back++;
        return false;
    }
    if (!deadline->told_too_long)
        session_notice(session,
                       "warning: '%s' may take %s, and no job of %s could hold that, so it starts "
                       "anyway; ask the scheduler for longer jobs",
                       id, show_seconds(expected_s).text, show_seconds(deadline->length_s).text);
    deadline->told_too_long = true;
    return true;
}

int64_t deadline_left_s(const struct deadline *deadline)
{
    return deadline->ends_s > 0 ? (int64_t)MAX(deadline->ends_s - clock_now_s(), 0) : INT64_MAX;
}

void deadline_close(struct deadline *deadline, struct session *session)
{
    if (!deadline->held_back)
        return;
    AUTO(str_free)
    char *why = str_printf(
        "held back %s task%s that would probably not end in the %s that this job has left",
        show_count((int64_t)deadline->held_back).text, plural((int64_t)deadline->held_back),
        show_seconds(MAX(deadline->ends_s - clock_now_s(), 0)).text);
    session_stop(session, STOPPED_FINISHED, why);
}
