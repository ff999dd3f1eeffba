#include "coordinator/cluster.h"

#include <math.h>

#include "coordinator/adoption.h"
#include "coordinator/backstop.h"
#include "coordinator/detach.h"
#include "coordinator/feeder.h"
#include "coordinator/scaler.h"

enum { CANCEL_PATIENCE_S = 15 };

struct cluster {
    const struct coordinator *run;
    struct dispatch *dispatch;
    struct fleet *fleet;
    struct scaler *scaler;
    struct detacher *detacher;
    struct caps caps;   /* that the open jobs were last checked against */
    size_t bad_nodes;   /* that the queued jobs avoid, of those that are certain */
    bool has_withdrawn; /* its jobs, for this cause and at this time: */
    enum stop_cause withdrawn_for;
    double withdrawn_s;
};

struct cluster *cluster_open(const struct coordinator *run, struct scheduler *scheduler,
                             double now_s)
{
    struct cluster *self = xmalloc(sizeof *self);
    account_price_coordinator(queue_account(run->queue), backstop_cost_per_s(run->plan));
    struct dispatch *dispatch = dispatch_open(run, scheduler, now_s);
    adoption_run(run, dispatch);
    *self = (struct cluster){.run = run,
                             .dispatch = dispatch,
                             .fleet = dispatch_fleet(dispatch),
                             .scaler = scaler_open(run, dispatch),
                             .detacher = detacher_open(run, dispatch, scheduler),
                             .caps = run->plan->def->caps,
                             .bad_nodes = bad_nodes_certain(dispatch_bad_nodes(dispatch))};
    if (!run->plan->first_run) /* jobs that are taken over may have had another budget */
        self->caps.budget = (struct spending){0};
    return self;
}

void cluster_close(struct cluster *self)
{
    fleet_cancel_withdrawn(self->fleet, true);
    detacher_close(self->detacher);
    scaler_close(self->scaler);
    dispatch_close(self->dispatch);
    free(self);
}

/* Returns whether to leave now, though jobs may be open. After a halt, those that have begun may
 * finish. A signal other than Ctrl-C leaves all of them as they are. */
static bool wind_down(struct cluster *self, double now_s)
{
    enum stop_cause cause = session_state(self->run->session)->cause;
    if (cause == STOPPED_SIGNAL || cause == STOPPED_SUPERSEDED || cause == STOPPED_DETACHED)
        return true;
    if (!self->has_withdrawn || self->withdrawn_for != cause) {
        self->has_withdrawn = true;
        self->withdrawn_for = cause;
        self->withdrawn_s = now_s;
        fleet_withdraw(self->fleet, cause == STOPPED_CANCELLED);
    }
    if (cause != STOPPED_CANCELLED)
        feeder_stop(self->dispatch);
    return cause == STOPPED_FAILED ||
           (cause == STOPPED_HALTED && detacher_must_leave(self->detacher)) ||
           (cause == STOPPED_CANCELLED && now_s > self->withdrawn_s + CANCEL_PATIENCE_S);
}

/* Whether a limit, where 0 is none, has become stricter. */
static bool is_lowered(double before, double now)
{
    return now > 0 && (before <= 0 || now < before);
}

/* Withdraws the queued jobs and lets the running ones end, if they were sized for a higher -j or
 * for a budget that no longer covers them. Their other tasks are then submitted anew. */
static void follow_lowered_caps(struct cluster *self)
{
    const struct job_def *def = self->run->plan->def;
    bool is_narrower = is_lowered((double)self->caps.jobs, (double)def->caps.jobs);
    const struct account *account = queue_account(self->run->queue);
    bool has_less = false;
    for (int kind = 0; kind < BUDGET_COUNT; kind++)
        has_less |= is_lowered(self->caps.budget.amount[kind], def->caps.budget.amount[kind]);
    self->caps = def->caps;
    if (def->spec->on == ON_LOCAL || !(is_narrower || has_less))
        return;
    for (const struct job_view *job = dispatch_next(self->dispatch, NULL), *next;
         job && (is_narrower || account_is_overdrawn(account)); job = next) {
        next = dispatch_next(self->dispatch, job);
        dispatch_withdraw(self->dispatch, job, "-j or the budget was lowered");
    }
    if (is_narrower || account_is_overdrawn(account))
        feeder_stop(self->dispatch);
}

/* A node that fails every task at once is always free, so it would get one queued job after
 * another. Their tasks are submitted anew, in jobs that avoid it. */
static void withdraw_from_bad_nodes(struct cluster *self)
{
    const struct bad_nodes *nodes = dispatch_bad_nodes(self->dispatch);
    if (self->run->plan->def->spec->on == ON_LOCAL || bad_nodes_certain(nodes) == self->bad_nodes)
        return;
    self->bad_nodes = bad_nodes_certain(nodes);
    for (const struct job_view *job = dispatch_next(self->dispatch, NULL), *next; job; job = next) {
        next = dispatch_next(self->dispatch, job);
        if (!job->job->begun && job->avoided < bad_nodes_avoided(nodes)->count)
            dispatch_withdraw(self->dispatch, job, "it could have started on a bad node");
    }
}

double cluster_step(struct cluster *self, double now_s)
{
    const struct coordinator *run = self->run;
    fleet_step(self->fleet, now_s);
    if (!session_is_stopping(run->session)) {
        follow_lowered_caps(self);
        withdraw_from_bad_nodes(self);
        feeder_step(run, self->dispatch);
    }
    fleet_cancel_withdrawn(self->fleet, !queue_left(run->queue) &&
                                            !queue_progress(run->queue)->counts[STATUS_QUEUED]);
    bool is_all_submitted = !session_is_stopping(run->session) && scaler_step(self->scaler) &&
                            (fleet_open_count(self->fleet) || !queue_has_delayed(run->queue));
    if (!session_is_stopping(run->session))
        detacher_step(self->detacher, is_all_submitted, scaler_submitted_s(self->scaler));
    session_tick(run->session);
    coordinator_report(run, -1, dispatch_wait_reason(self->dispatch));
    bool stopping = session_is_stopping(run->session);
    if (stopping && wind_down(self, now_s))
        return -1;
    size_t open_jobs = fleet_open_count(self->fleet);
    if (!open_jobs && (stopping || !queue_left(run->queue)))
        return -1;
    return fmin(0.05 + (double)open_jobs / 500, 1);
}

bool cluster_has_open_jobs(const struct cluster *self)
{
    return fleet_open_count(self->fleet) > 0;
}
