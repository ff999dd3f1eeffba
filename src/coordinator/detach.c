#include "coordinator/detach.h"

#include <math.h>

#include "coordinator/backstop.h"
#include "store/claim.h"
#include "store/detach_files.h"

enum {
    MIN_RETRY_S = 2,
    FIRST_START_S = 30,
    OWN_END_S = 5,
    LINGER_S = 10,  /* in a job whose agent has ended */
    MAX_KILLED = 3, /* coordinators in a row, after which a backstop gets no successor */
};
static const double YIELD_LOOK_S = 0.5;

struct detacher {
    const struct coordinator *run;
    struct dispatch *dispatch;
    struct scheduler *scheduler;
    const struct round_host *host; /* or NULL */
    bool has_kept_tasks;
    bool is_out_of_budget; /* for the job that we run in */
    bool is_host_covered;  /* a backstop waits for it */
    double retry_at_s;     /* 0 until the scheduler has not taken a backstop */
    double looked_s;
    double agent_ended_s; /* NAN until then */
};

static double now_s(const struct detacher *self)
{
    return fleet_times(dispatch_fleet(self->dispatch))->now_s;
}

static bool is_beside_agent(const struct detacher *self)
{
    return self->host && self->host->agent_fd >= 0;
}

/* The job that we run in, or NULL. */
static const struct job *own_job(const struct detacher *self)
{
    const struct round_host *host = self->host;
    const struct job *job =
        host ? ledger_job(self->run->plan->ledger, host->run_number, host->number) : NULL;
    return job && job->submission ? job : NULL;
}

/* Whether a backstop waits for that job, having been queued after it. */
static bool is_covered(const struct detacher *self, const struct job *job)
{
    const struct plan *plan = self->run->plan;
    const struct job *backstop = backstop_find_waiting(plan->ledger, plan->def->spec->shard);
    return backstop && job &&
           job_is_after(backstop, job->writer.origin.run_number, job->writer.origin.job);
}

static bool are_all_covered(const struct detacher *self)
{
    const struct job_view *youngest = dispatch_next(self->dispatch, NULL);
    return youngest && is_covered(self, youngest->job);
}

static void withdraw_backstops(const struct detacher *self, const struct submission *kept)
{
    backstop_withdraw(self->run->plan->ledger, self->scheduler,
                      session_run_number(self->run->session), kept);
}

/* What the next coordinator is to do with a task that no job has: exactly what this run would have.
 */
static enum choice choice_for(const struct coordinator *run, uint32_t task)
{
    const struct plan *plan = run->plan;
    if (plan->choices[task] == CHOICE_NOT_OURS || plan->choices[task] == CHOICE_WAIT)
        return plan->choices[task];
    if (queue_status(run->queue, task) == STATUS_PENDING)
        return CHOICE_RUN;
    const struct history *history = ledger_find(plan->ledger, plan->def->tasks.items[task].id);
    return history && history->status == STATUS_OK ? CHOICE_KEEP_OK : CHOICE_KEEP_FAILED;
}

static bool write_orders(struct detacher *self)
{
    AUTO(error_clear) struct error err = {0};
    const struct tasklist *tasks = &self->run->plan->def->tasks;
    const struct rundir *rundir = ledger_rundir(self->run->plan->ledger);
    uint32_t run_number = session_run_number(self->run->session);
    AUTO(ptr_free) uint8_t *orders = xcalloc(tasks->count + 1, 1);
    for (uint32_t i = 0; i < tasks->count; i++)
        orders[i] = choice_for(self->run, i);
    dispatch_mark_adopted(self->dispatch, orders);
    for (uint32_t i = 0; i < tasks->count; i++)
        orders[i] |= queue_marks(self->run->queue, i);
    self->has_kept_tasks =
        self->has_kept_tasks || detach_files_write_tasks(rundir, run_number, tasks, &err);
    if (self->has_kept_tasks &&
        detach_files_write_orders(rundir, run_number, orders, tasks->count, &err))
        return true;
    session_fail(self->run->session, &err);
    return false;
}

/* NULL if the scheduler did not take it. */
static const struct submission *queue_backstop(struct detacher *self, const struct strvec *after,
                                               int64_t delay_s, enum backstop_duty duty)
{
    struct submitter *submitter = dispatch_submitter(self->dispatch);
    if (!submitter_prepare(submitter) || !write_orders(self))
        return NULL;
    const struct submission *backstop =
        backstop_queue(self->run, self->dispatch, self->scheduler, after, delay_s, duty);
    if (!backstop)
        self->retry_at_s = now_s(self) + MAX(submitter_backoff_s(submitter), MIN_RETRY_S);
    return backstop;
}

/* The same for one that starts when `before` has ended, if the budget has not run out. */
static const struct submission *
queue_successor(struct detacher *self, const struct submission *before, enum backstop_duty duty)
{
    AUTO(strvec_free) struct strvec after = {0};
    if (!before->job_id || account_is_overdrawn(queue_account(self->run->queue)))
        return NULL;
    strvec_push(&after, before->job_id);
    return queue_backstop(self, &after, 0, duty);
}

/* Whatever killed the last few coordinators would kill one successor after another, for ever. */
static bool keeps_being_killed(const struct detacher *self)
{
    const struct plan *plan = self->run->plan;
    size_t killed = 0;
    for (size_t i = 0; i < ledger_run_count(plan->ledger); i++) {
        const struct writer *run = ledger_run_at(plan->ledger, i);
        if (!run->ours && run->header && run->header->continues == plan->first_run)
            killed = run->stopped ? 0 : killed + 1;
    }
    return killed >= MAX_KILLED;
}

/* Gives the backstop that we run in a successor, in case it is killed or reaches its walltime. */
static void cover_own_backstop(struct detacher *self)
{
    const struct job *own = own_job(self);
    if (own && !is_beside_agent(self) && !self->is_host_covered &&
        self->run->plan->def->spec->detach && now_s(self) >= self->retry_at_s &&
        !keeps_being_killed(self))
        self->is_host_covered = queue_successor(self, own->submission, BACKSTOP_COORDINATES);
}

struct detacher *detacher_open(const struct coordinator *run, struct dispatch *dispatch,
                               struct scheduler *scheduler)
{
    AUTO(error_clear) struct error err = {0};
    const struct plan *plan = run->plan;
    struct detacher *self = xmalloc(sizeof *self);
    *self = (struct detacher){run,
                              dispatch,
                              scheduler,
                              run->setup->stage->host,
                              .has_kept_tasks = plan->orders != NULL,
                              .agent_ended_s = NAN};
    if (is_beside_agent(self))
        self->is_host_covered = is_covered(self, own_job(self));
    else if (!session_is_stopping(run->session))
        withdraw_backstops(self, own_job(self) ? own_job(self)->submission : NULL);
    if (!plan->def->spec->detach)
        return self;
    backstop_set_budget_aside(run, is_beside_agent(self) ? NULL : own_job(self));
    if (!plan->orders &&
        !detach_files_begin(ledger_rundir(plan->ledger), session_run_number(run->session), &err))
        session_fail(run->session, &err);
    if (!session_is_stopping(run->session))
        cover_own_backstop(self);
    return self;
}

/* Replaces the backstop by one that starts the later stages once all jobs have ended, and gives
 * that a successor. If the scheduler takes none, the present backstop must do. */
static void leave_later_stages(struct detacher *self, const struct job *own)
{
    AUTO(strvec_free) struct strvec after = {0};
    fleet_dependencies(dispatch_fleet(self->dispatch), now_s(self), &after);
    if (own->submission->job_id && !strvec_has(&after, own->submission->job_id))
        strvec_push(&after, own->submission->job_id);
    const struct submission *starter = queue_backstop(self, &after, 0, BACKSTOP_STARTS_STAGES);
    if (!starter)
        return;
    withdraw_backstops(self, starter);
    queue_successor(self, starter, BACKSTOP_STARTS_STAGES);
}

void detacher_close(struct detacher *self)
{
    const struct session_state *state = session_state(self->run->session);
    const struct stage *stage = self->run->setup->stage;
    const struct job *own = own_job(self);
    enum stop_cause cause = state->stopping ? state->cause : STOPPED_FINISHED;
    bool has_later_stages = own && stage->later.count && stop_ends_campaign(cause);
    if (has_later_stages && stage->spec.detach)
        leave_later_stages(self, own);
    else if (!has_later_stages && self->host && cause != STOPPED_DETACHED &&
             cause != STOPPED_SIGNAL && cause != STOPPED_SUPERSEDED)
        withdraw_backstops(self, NULL);
    free(self);
}

/* Beside an agent, it stays as long as that does. But if no backstop waits for their job, it leaves
 * in order to queue one. */
bool detacher_must_leave(struct detacher *self)
{
    if (is_beside_agent(self) && isnan(self->agent_ended_s) && round_host_await_end(self->host, 0))
        self->agent_ended_s = now_s(self);
    return self->is_out_of_budget ||
           (self->run->plan->def->spec->detach &&
            (!is_beside_agent(self) || !self->is_host_covered || !isnan(self->agent_ended_s)));
}

/* What keeps agents from starting would keep such a coordinator from telling of it. */
static bool awaits_first_start(const struct detacher *self, const struct poll_times *times)
{
    const struct ledger *ledger = self->run->plan->ledger;
    for (size_t i = 0; i < ledger_job_count(ledger); i++) {
        const struct job *job = ledger_job_at(ledger, i);
        /* A short job may begin and end between two looks. */
        bool has_worked = job->writer.origin.run_number == session_run_number(self->run->session) &&
                          job->writer.stopped && job->writer.stop == STOPPED_FINISHED;
        if (job->begun && (job_is_open(job) || has_worked))
            return false;
    }
    return self->scheduler->ops->coordinator_is_one_job &&
           times->now_s < times->started_s + FIRST_START_S;
}

/* Replaces the backstop by one that waits for the present jobs. NULL if that must wait, or failed:
 * the run then goes on from here, and another is tried later. */
static const struct submission *cover_all_jobs(struct detacher *self, double submitted_s)
{
    struct fleet *fleet = dispatch_fleet(self->dispatch);
    AUTO(strvec_free) struct strvec after = {0};
    if (now_s(self) < self->retry_at_s || awaits_first_start(self, fleet_times(fleet)) ||
        !fleet_dependencies(fleet, fmax(submitted_s, self->retry_at_s), &after))
        return NULL;
    const struct submission *backstop = queue_backstop(self, &after, 0, BACKSTOP_COORDINATES);
    if (backstop)
        withdraw_backstops(self, backstop);
    return backstop;
}

/* With only a retry's long pause to wait for, replaces the backstop by one that starts after it. */
static const struct submission *cover_pause(struct detacher *self)
{
    const struct queue *queue = self->run->queue;
    const struct job *own = own_job(self);
    AUTO(strvec_free) struct strvec after = {0};
    int64_t pause_s = (int64_t)queue_pause_s(queue);
    if (pause_s <= LINGER_S || now_s(self) < self->retry_at_s || is_beside_agent(self) ||
        self->scheduler->ops->coordinator_is_one_job ||
        fleet_open_count(dispatch_fleet(self->dispatch)) ||
        account_is_overdrawn(queue_account(queue)))
        return NULL;
    if (own && own->submission->job_id)
        strvec_push(&after, own->submission->job_id);
    const struct submission *backstop = queue_backstop(self, &after, pause_s, BACKSTOP_COORDINATES);
    if (backstop)
        withdraw_backstops(self, backstop);
    return backstop;
}

/* Whether the end of our own job's agent has yet to be read. The run may end with it. */
static bool awaits_own_end(const struct detacher *self)
{
    if (!(now_s(self) < self->agent_ended_s + OWN_END_S))
        return false;
    for (const struct job_view *job = NULL; (job = dispatch_next(self->dispatch, job));)
        if (job->job == own_job(self))
            return true;
    return false;
}

/* Whether we would hold a job of tasks idle, waiting for a retry's turn or for room in the queue.
 * The backstop can do that waiting, and is small. */
static bool holds_job_idle(const struct detacher *self)
{
    bool has_work =
        queue_left(self->run->queue) || fleet_open_count(dispatch_fleet(self->dispatch));
    return has_work && (self->retry_at_s > 0 || now_s(self) > self->agent_ended_s + LINGER_S);
}

static void offer_run(struct detacher *self, const char *why)
{
    AUTO(error_clear) struct error err = {0};
    const struct plan *plan = self->run->plan;
    uint32_t run_number = session_run_number(self->run->session);
    if (detach_files_offer(ledger_rundir(plan->ledger), plan->first_run ?: run_number, run_number,
                           &err))
        session_stop(self->run->session, STOPPED_DETACHED, why);
    else
        session_fail(self->run->session, &err);
}

static bool is_asked_to_yield(struct detacher *self)
{
    const struct coordinator *run = self->run;
    if (!run->plan->orders || now_s(self) < self->looked_s + YIELD_LOOK_S)
        return false;
    self->looked_s = now_s(self);
    return claim_is_asked_to_yield(run->plan->ledger, session_run_number(run->session), 0);
}

void detacher_step(struct detacher *self, bool is_all_submitted, double submitted_s)
{
    if (is_asked_to_yield(self)) {
        session_stop(self->run->session, STOPPED_DETACHED, "another run has taken over");
        return;
    }
    if (self->host && !account_pay_coordinator(queue_account(self->run->queue), 0)) {
        self->is_out_of_budget = true;
        session_stop(self->run->session, STOPPED_HALTED,
                     "the budget no longer covers the job of the detached snug; raise it with "
                     "'snug resume --budget'");
        return;
    }
    if (!detacher_must_leave(self) || awaits_own_end(self))
        return;
    if (is_beside_agent(self) && self->is_host_covered &&
        ((is_all_submitted && are_all_covered(self)) || holds_job_idle(self))) {
        if (write_orders(self))
            offer_run(self, "detached: another job goes on with the run");
        return;
    }
    if (!is_all_submitted) {
        if (cover_pause(self))
            offer_run(self, "detached: a job goes on with the run when the next retry is due");
        return;
    }
    const struct submission *backstop = cover_all_jobs(self, submitted_s);
    if (!backstop) {
        cover_own_backstop(self);
        return;
    }
    AUTO(str_free)
    char *why = self->scheduler->ops->coordinator_is_one_job
                    ? str_printf("detached: job %s goes on with the run",
                                 backstop->job_id ?: backstop->submit.name)
                    : str_dup("detached: the jobs go on with the run by themselves");
    offer_run(self, why);
}
