#include "coordinator/cluster_run.h"

#include "allocation/job_ids.h"
#include "base/clock.h"
#include "coordinator/cluster.h"
#include "os/signals.h"

static void on_signal(const struct coordinator *run, int signal)
{
    bool was_stopping = session_is_stopping(run->session);
    session_signal(run->session, signal);
    if (!was_stopping && queue_progress(run->queue)->counts[STATUS_RUNNING] &&
        session_state(run->session)->cause == STOPPED_CANCELLED)
        session_notice(run->session, "stopping; Ctrl-C again stops at once");
}

/* Cancels the jobs that would otherwise wait for ever, and renews those that go on without us. */
static void look_last(const struct coordinator *run, struct scheduler *scheduler)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(job_rows_free) struct job_rows rows = {0};
    const struct scheduler_ops *ops = scheduler->ops;
    if (!ops->keeps_waiting_jobs || !ledger_submission_count(run->plan->ledger) ||
        !ops->list(scheduler, &rows, &ignored))
        return;
    job_ids_renew(scheduler, run->plan->ledger, &rows, &ignored);
    job_ids_cancel_spent(scheduler, run->plan->ledger, &rows);
}

void cluster_run_with(const struct coordinator *run, struct scheduler *scheduler)
{
    const struct session_state *state = session_state(run->session);
    struct cluster *cluster = cluster_open(run, scheduler, clock_now_s());
    for (double wait_s; (wait_s = cluster_step(cluster, clock_now_s())) >= 0;) {
        int signal = signals_take(wait_s);
        if (signal && state->signal)
            break;
        if (signal)
            on_signal(run, signal);
    }
    if (cluster_has_open_jobs(cluster) && state->cause == STOPPED_SIGNAL)
        session_notice(run->session, "the jobs go on: take them over with 'snug resume', or end "
                                     "them with 'snug cancel'");
    cluster_close(cluster);
    if (!state->signal)
        look_last(run, scheduler);
}

void cluster_run(const struct coordinator *run)
{
    AUTO(error_clear) struct error err = {0};
    struct scheduler scheduler;
    if (scheduler_open_for(&scheduler, run->plan->def->spec, &err))
        cluster_run_with(run, &scheduler);
    else
        session_refuse(run->session, &err);
}
