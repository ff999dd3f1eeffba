#include "coordinator/detach.h"

#include "allocation/job_ids.h"
#include "base/show.h"
#include "store/chunks.h"
#include "store/claim.h"

#define ROUND_BASE_BYTES (192 * MIB)
#define ROUND_TASK_BYTES KIB
#define CLIENT_BYTES (256 * MIB) /* for the commands of a coordinator that stays to the end */
enum { ROUND_S = 900, MIN_RETRY_S = 2, FIRST_START_S = 30 };

struct detacher {
    const struct coordinator *run;
    struct dispatch *dispatch;
    struct scheduler *scheduler;
    bool has_kept_tasks;
    double retry_at_s;
};

static bool shares_tasks(const struct plan *plan, uint32_t run_number)
{
    for (size_t i = 0; i < plan->ledger->runner_count; i++) {
        const struct header *header = plan->ledger->runners[i]->header;
        if (header && header->run_number == run_number)
            return shard_overlaps(header->shard, plan->def->spec->shard);
    }
    return false;
}

void detach_take_over(const struct coordinator *run, struct scheduler *scheduler)
{
    struct ledger *ledger = run->plan->ledger;
    AUTO(strvec_free) struct strvec ids = {0};
    for (size_t i = 0; i < ledger->job_count; i++) {
        AUTO(error_clear) struct error ignored = {0};
        const struct job *job = ledger->jobs[i];
        if (job_is_round(job) && job_is_open(job) && !job->begun &&
            shares_tasks(run->plan, job->writer.origin.run_number) &&
            claim_revoke_job(ledger, job, false, &ignored) && job->revoked &&
            job->submission->job_id)
            strvec_push(&ids, job->submission->job_id);
    }
    AUTO(error_clear) struct error ignored = {0};
    job_ids_cancel(scheduler, ledger, &ids, &ignored);
}

struct detacher *detacher_open(const struct coordinator *run, struct dispatch *dispatch,
                               struct scheduler *scheduler)
{
    struct detacher *self = xmalloc(sizeof *self);
    *self =
        (struct detacher){run, dispatch, scheduler, .has_kept_tasks = run->plan->first_runner != 0};
    return self;
}

void detacher_close(struct detacher *self)
{
    free(self);
}

/* What the round is to do with a task that no job has: exactly what this run would have. */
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

static bool write_orders(struct detacher *self, uint32_t job)
{
    AUTO(error_clear) struct error err = {0};
    const struct tasklist *tasks = &self->run->plan->def->tasks;
    const struct rundir *rundir = self->run->plan->ledger->rundir;
    uint32_t run_number = session_run_number(self->run->session);
    AUTO(ptr_free) uint8_t *choices = xcalloc(tasks->count + 1, 1);
    for (uint32_t i = 0; i < tasks->count; i++)
        choices[i] = choice_for(self->run, i);
    dispatch_mark_adopted(self->dispatch, choices);
    self->has_kept_tasks =
        self->has_kept_tasks || chunks_write_tasks(rundir, run_number, tasks, &err);
    if (self->has_kept_tasks &&
        chunks_write_choices(rundir, run_number, job, choices, tasks->count, &err))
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
        .cpus = 1,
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
    for (size_t i = 0; i < ledger->job_count; i++)
        if (ledger->jobs[i]->begun && job_is_open(ledger->jobs[i]))
            return false;
    return self->scheduler->ops->coordinator_is_one_job &&
           times->now_s < times->started_s + FIRST_START_S;
}

/* A round's orders are true only while nothing else changes, so it gets one try. If that fails it
 * is revoked, the run goes on from here, and another is made later. */
void detacher_step(struct detacher *self, double submitted_s)
{
    const struct plan *plan = self->run->plan;
    struct fleet *fleet = dispatch_fleet(self->dispatch);
    struct submitter *submitter = dispatch_submitter(self->dispatch);
    AUTO(strvec_free) struct strvec after = {0};
    double now_s = fleet_times(fleet)->now_s;
    if (now_s < self->retry_at_s || awaits_first_start(self, fleet_times(fleet)) ||
        !fleet_dependencies(fleet, submitted_s, &after) || !submitter_prepare(submitter) ||
        !write_orders(self, submitter_next_job(submitter)))
        return;
    struct array_request wanted = round_request(plan->def);
    wanted.after = &after;
    dispatch_array(self->dispatch, &wanted, &(struct array_work){0});
    const struct submission *round = plan->ledger->submissions[plan->ledger->submission_count - 1];
    struct job_array *array = fleet_find(fleet, round);
    if (!array || session_is_stopping(self->run->session))
        return;
    if (!is_queued(self->scheduler, round) &&
        array_withdraw_job(array, 0, "the scheduler did not take it")) {
        self->retry_at_s = now_s + MAX(submitter_backoff_s(submitter), MIN_RETRY_S);
        return;
    }
    AUTO(str_free)
    char *why = str_printf(
        "detached: job %s goes on %s", round->job_id ? round->job_id : round->submit.name,
        self->scheduler->ops->coordinator_is_one_job ? "with the run"
                                                     : "when the present jobs have ended");
    session_stop(self->run->session, STOPPED_DETACHED, why);
}
