#include "coordinator/detach.h"

#include <math.h>
#include <poll.h>

#include "allocation/job_ids.h"
#include "base/show.h"
#include "store/claim.h"
#include "store/handover.h"

#define ROUND_BASE_BYTES (192 * MIB)
#define ROUND_TASK_BYTES KIB
#define CLIENT_BYTES (256 * MIB) /* for the commands of a coordinator that stays to the end */
enum { ROUND_S = 900, MIN_RETRY_S = 2, FIRST_START_S = 30, OWN_END_S = 5 };
static const double YIELD_LOOK_S = 0.5;

struct detacher {
    const struct coordinator *run;
    struct dispatch *dispatch;
    struct scheduler *scheduler;
    const struct round_host *host; /* or NULL */
    bool has_kept_tasks;
    bool is_host_covered;
    double retry_at_s, looked_s;
    double host_ended_s; /* NAN until then */
};

static bool shares_tasks(const struct plan *plan, uint32_t run_number)
{
    for (size_t i = 0; i < ledger_run_count(plan->ledger); i++) {
        const struct header *header = ledger_run_at(plan->ledger, i)->header;
        if (header && header->run_number == run_number)
            return shard_overlaps(header->shard, plan->def->spec->shard);
    }
    return false;
}

static bool is_waiting_backstop(const struct detacher *self, const struct job *job)
{
    return job_is_round(job) && job_is_open(job) && !job->begun &&
           shares_tasks(self->run->plan, job->writer.origin.run_number);
}

/* All but those of this submission, which may be NULL. */
static void withdraw_backstops(struct detacher *self, const struct submission *kept)
{
    struct ledger *ledger = self->run->plan->ledger;
    AUTO(strvec_free) struct strvec ids = {0};
    for (size_t i = 0; i < ledger_job_count(ledger); i++) {
        AUTO(error_clear) struct error ignored = {0};
        const struct job *job = ledger_job_at(ledger, i);
        if (is_waiting_backstop(self, job) && job->submission != kept &&
            claim_revoke_job(ledger, job, false, &ignored) && job->revoked &&
            job->submission->job_id)
            strvec_push(&ids, job->submission->job_id);
    }
    AUTO(error_clear) struct error ignored = {0};
    job_ids_cancel(self->scheduler, ledger, &ids, &ignored);
}

/* Whether a backstop waits for that job, having been queued after it. */
static bool is_covered(const struct detacher *self, uint32_t run_number, uint32_t number)
{
    const struct ledger *ledger = self->run->plan->ledger;
    for (size_t i = ledger_job_count(ledger); i-- > 0;) {
        const struct job *job = ledger_job_at(ledger, i);
        const struct origin *origin = &job->writer.origin;
        if (is_waiting_backstop(self, job) &&
            (origin->run_number > run_number ||
             (origin->run_number == run_number && origin->job > number)))
            return true;
    }
    return false;
}

static bool are_all_covered(const struct detacher *self)
{
    const struct job_view *youngest = dispatch_next(self->dispatch, NULL);
    const struct origin *origin = youngest ? &youngest->job->writer.origin : NULL;
    return origin && is_covered(self, origin->run_number, origin->job);
}

struct detacher *detacher_open(const struct coordinator *run, struct dispatch *dispatch,
                               struct scheduler *scheduler)
{
    AUTO(error_clear) struct error err = {0};
    const struct plan *plan = run->plan;
    const struct round_host *host = run->setup->stage->host;
    struct detacher *self = xmalloc(sizeof *self);
    *self = (struct detacher){run,
                              dispatch,
                              scheduler,
                              host,
                              .has_kept_tasks = plan->orders != NULL,
                              .host_ended_s = NAN};
    self->is_host_covered = host && is_covered(self, host->run_number, host->number);
    if (!host && !session_is_stopping(run->session))
        withdraw_backstops(self, NULL);
    if (plan->def->spec->detach && !plan->orders &&
        !handover_begin(ledger_rundir(plan->ledger), session_run_number(run->session), &err))
        session_fail(run->session, &err);
    return self;
}

void detacher_close(struct detacher *self)
{
    const struct session_state *state = session_state(self->run->session);
    bool goes_on =
        state->stopping && (state->cause == STOPPED_DETACHED || state->cause == STOPPED_SIGNAL ||
                            state->cause == STOPPED_SUPERSEDED);
    if (self->host && !goes_on)
        withdraw_backstops(self, NULL);
    free(self);
}

static double now_s(const struct detacher *self)
{
    return fleet_times(dispatch_fleet(self->dispatch))->now_s;
}

/* If no backstop waits for its job, it leaves in order to queue one. */
bool detacher_must_leave(struct detacher *self)
{
    if (self->host && isnan(self->host_ended_s) &&
        poll(&(struct pollfd){.fd = self->host->agent_fd, .events = POLLIN}, 1, 0) > 0)
        self->host_ended_s = now_s(self);
    return self->run->plan->def->spec->detach &&
           (!self->is_host_covered || !isnan(self->host_ended_s));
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
        self->has_kept_tasks || handover_write_tasks(rundir, run_number, tasks, &err);
    if (self->has_kept_tasks &&
        handover_write_orders(rundir, run_number, orders, tasks->count, &err))
        return true;
    session_fail(self->run->session, &err);
    return false;
}

/* On the tier that holds a small job, with as much of the wanted time and memory as that has. */
static struct array_request round_request(const struct job_def *def)
{
    struct array_request round = {.count = 1};
    struct routing routing = {.site = def->site};
    struct request least = {.cpus = 1};
    if (!route_find(&routing, &least, &round.route))
        round.route.tiers[round.route.tier_count++] = round.route.nearest;
    int64_t max_s = submission_max_time_s(def->site, &round.route);
    int64_t mem_bytes = ROUND_BASE_BYTES + (int64_t)def->tasks.count * ROUND_TASK_BYTES;
    bool stays = scheduler_find(def->spec->on)->coordinator_is_one_job;
    mem_bytes += stays ? CLIENT_BYTES : 0;
    round.request = (struct request){
        .cpus = site_charge(submission_tier(def->site, &round.route), &least).cpus,
        .mem_bytes = MIN(mem_bytes, route_largest(&routing, &least, RESOURCE_MEM)),
        .time_s = stays   ? 0
                  : max_s ? MIN(max_s, ROUND_S)
                          : ROUND_S,
    };
    return round;
}

/* PBS accepts a dependency on a job that it has just forgotten, and then ends the dependent unrun.
 */
static bool is_queued(struct scheduler *scheduler, const struct submission *round)
{
    AUTO(job_rows_free) struct job_rows rows = {0};
    AUTO(error_clear) struct error ignored = {0};
    if (!round->job_id || !scheduler->ops->drops_late_dependents ||
        !scheduler->ops->list(scheduler, &rows, &ignored))
        return round->job_id != NULL;
    for (size_t i = 0; i < rows.count; i++)
        if (rows.items[i].phase != JOB_ENDED && str_equal(rows.items[i].name, round->submit.name))
            return true;
    return false;
}

/* What keeps agents from starting would keep such a coordinator from telling of it. */
static bool awaits_first_start(const struct detacher *self, const struct poll_times *times)
{
    const struct ledger *ledger = self->run->plan->ledger;
    for (size_t i = 0; i < ledger_job_count(ledger); i++)
        if (ledger_job_at(ledger, i)->begun && job_is_open(ledger_job_at(ledger, i)))
            return false;
    return self->scheduler->ops->coordinator_is_one_job &&
           times->now_s < times->started_s + FIRST_START_S;
}

/* Replaces the backstop by one that waits for the present jobs. NULL if that must wait, or failed:
 * the run then goes on from here, and another is tried later. */
static const struct submission *queue_backstop(struct detacher *self, double submitted_s)
{
    const struct plan *plan = self->run->plan;
    struct fleet *fleet = dispatch_fleet(self->dispatch);
    struct submitter *submitter = dispatch_submitter(self->dispatch);
    AUTO(strvec_free) struct strvec after = {0};
    if (now_s(self) < self->retry_at_s || awaits_first_start(self, fleet_times(fleet)) ||
        !fleet_dependencies(fleet, submitted_s, &after) || !submitter_prepare(submitter) ||
        !write_orders(self))
        return NULL;
    struct array_request wanted = round_request(plan->def);
    wanted.after = &after;
    dispatch_array(self->dispatch, &wanted, &(struct array_work){0});
    const struct submission *round =
        ledger_submission_at(plan->ledger, ledger_submission_count(plan->ledger) - 1);
    struct job_array *array = fleet_find(fleet, round);
    if (!array || session_is_stopping(self->run->session))
        return NULL;
    if (!is_queued(self->scheduler, round) &&
        array_withdraw_job(array, 0, "the scheduler did not take it")) {
        self->retry_at_s = now_s(self) + MAX(submitter_backoff_s(submitter), MIN_RETRY_S);
        return NULL;
    }
    withdraw_backstops(self, round);
    return round;
}

/* Whether the end of our own job's agent has yet to be read. The run may end with it. */
static bool awaits_own_end(const struct detacher *self)
{
    if (!(now_s(self) < self->host_ended_s + OWN_END_S))
        return false;
    for (const struct job_view *job = NULL; (job = dispatch_next(self->dispatch, job));)
        if (job->job->writer.origin.run_number == self->host->run_number &&
            job->job->writer.origin.job == self->host->number)
            return true;
    return false;
}

static void offer_run(struct detacher *self, const char *why)
{
    AUTO(error_clear) struct error err = {0};
    const struct plan *plan = self->run->plan;
    uint32_t run_number = session_run_number(self->run->session);
    if (handover_offer(ledger_rundir(plan->ledger), plan->first_run ?: run_number, run_number,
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
    return claim_is_asked_to_yield(run->plan->ledger, session_run_number(run->session));
}

void detacher_step(struct detacher *self, bool is_all_submitted, double submitted_s)
{
    if (is_asked_to_yield(self)) {
        session_stop(self->run->session, STOPPED_DETACHED, "another run has taken over");
        return;
    }
    if (!detacher_must_leave(self) || !is_all_submitted || awaits_own_end(self))
        return;
    if (self->is_host_covered && are_all_covered(self)) {
        if (write_orders(self))
            offer_run(self, "detached: another job goes on with the run");
        return;
    }
    const struct submission *backstop = queue_backstop(self, submitted_s);
    if (!backstop)
        return;
    AUTO(str_free)
    char *why = self->scheduler->ops->coordinator_is_one_job
                    ? str_printf("detached: job %s goes on with the run",
                                 backstop->job_id ?: backstop->submit.name)
                    : str_dup("detached: the jobs go on with the run by themselves");
    offer_run(self, why);
}
