#include "agent/deadline.h"

#include "base/clock.h"
#include "base/show.h"
#include "policy/admit.h"
#include "scheduler/scheduler.h"

static const double USABLE_SHARE = 0.9, START_UP_S = 2;

struct deadline {
    struct session *session;
    bool in_own_job, has_checkpoints;
    double ends_s;   /* on the monotonic clock; 0: there is none */
    double length_s; /* of the whole job */
    double usable_s; /* the most of that which a task can count on in a later job */
    struct durations durations;
    size_t started, held_back;
    bool told_too_long;
};

struct deadline *deadline_open(const struct agent_setup *setup)
{
    struct deadline *deadline = xmalloc(sizeof *deadline);
    *deadline = (struct deadline){.session = setup->session,
                                  .in_own_job = setup->job != NULL,
                                  .has_checkpoints = setup->def->spec->checkpoint.count > 0};
    struct enclosing_job job = scheduler_enclosing_job();
    double left_s = setup->job ? setup->job->time_left_s : -1,
           length_s = setup->job ? setup->job->length_s : -1;
    if (!setup->job && job.ops)
        scheduler_job_time(&job, &left_s, &length_s);
    if (left_s < 0)
        return deadline;
    deadline->ends_s = clock_now_s() + left_s;
    /* Every job loses the time that its script takes to get here, so a task that needs that time
     * too would be held back for ever. */
    deadline->length_s = MAX(length_s, left_s);
    deadline->usable_s = MAX(deadline->length_s * USABLE_SHARE, left_s) - START_UP_S;
    for (size_t i = 0; i < ledger_count(setup->ledger); i++)
        deadline_learn(deadline, ledger_at(setup->ledger, i));
    return deadline;
}

static double left_s(const struct deadline *deadline)
{
    return MAX(deadline->ends_s - clock_now_s(), 0);
}

void deadline_close(struct deadline *deadline)
{
    int64_t count = (int64_t)deadline->held_back;
    AUTO(str_free)
    char *why =
        str_printf("held back %s task%s that would probably not finish in the %s of walltime that "
                   "this job has left",
                   show_count(count).text, plural(count), show_seconds(left_s(deadline)).text);
    if (count)
        session_stop(deadline->session, STOPPED_FINISHED, why);
    free(deadline);
}

void deadline_learn(struct deadline *deadline, const struct history *history)
{
    if (deadline->ends_s > 0 && history && history->status == STATUS_OK)
        durations_add(&deadline->durations, history->last->usage.elapsed_s,
                      history->last->request->time_s);
}

bool deadline_allows(struct deadline *deadline, const struct attempt_spec *attempt)
{
    if (deadline->ends_s <= 0)
        return true;
    double expected_s =
        durations_expect_s(&deadline->durations, attempt->request.time_s, attempt->cut_off_s);
    /* Snug's own job leaves a task that might not fit: that costs it no attempt. */
    if (deadline->in_own_job)
        return !deadline->started++ || admit_time_needed_s(attempt->request.time_s, expected_s,
                                                           deadline->length_s) < left_s(deadline);
    if (expected_s <= deadline->ends_s - clock_now_s() || deadline->has_checkpoints)
        return true;
    if (expected_s < deadline->usable_s) {
        deadline->held_back++;
        return false;
    }
    if (!deadline->told_too_long)
        session_notice(deadline->session,
                       "warning: '%s' may take %s, more than a job's whole walltime of %s, so it "
                       "starts anyway; ask the scheduler for longer jobs",
                       attempt->task->id, show_seconds(expected_s).text,
                       show_seconds(deadline->length_s).text);
    deadline->told_too_long = true;
    return true;
}

int64_t deadline_left_s(const struct deadline *deadline)
{
    return deadline->ends_s > 0 ? (int64_t)left_s(deadline) : INT64_MAX;
}
