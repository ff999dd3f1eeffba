#include "coordinator/backstop.h"

#include "allocation/job_ids.h"
#include "plan/spending.h"
#include "store/claim.h"

#define BASE_BYTES (192 * MIB)
#define TASK_BYTES KIB
#define CLIENT_BYTES (256 * MIB) /* for the commands of a coordinator that stays to the end */
enum {
    USUAL_S = 900,
    SHORTEST_S = 60,
    STAGES_FACTOR = 4,
    IN_TURN = 5,       /* where no job can wait for another: the first, and those that replace it */
    BUDGET_PARTS = 10, /* one that is longer than the shortest takes at most one of these */
};

static bool is_waiting(const struct ledger *ledger, const struct job *job, struct shard shard)
{
    if (!job_is_round(job) || !job_is_open(job) || job->begun)
        return false;
    const struct header *header = ledger_header(ledger, job->writer.origin.run_number);
    return header && shard_overlaps(header->shard, shard);
}

const struct job *backstop_find_waiting(const struct ledger *ledger, struct shard shard)
{
    const struct job *newest = NULL;
    for (size_t i = 0; i < ledger_job_count(ledger); i++) {
        const struct job *job = ledger_job_at(ledger, i);
        if (is_waiting(ledger, job, shard) &&
            (!newest ||
             job_is_after(job, newest->writer.origin.run_number, newest->writer.origin.job)))
            newest = job;
    }
    return newest;
}

void backstop_withdraw(struct ledger *ledger, struct scheduler *scheduler, uint32_t run_number,
                       const struct submission *kept)
{
    const struct header *header = ledger_header(ledger, run_number);
    AUTO(strvec_free) struct strvec ids = {0};
    for (size_t i = 0; header && i < ledger_job_count(ledger); i++) {
        AUTO(error_clear) struct error ignored = {0};
        const struct job *job = ledger_job_at(ledger, i);
        if (is_waiting(ledger, job, header->shard) && job->submission != kept &&
            job->writer.origin.run_number <= run_number &&
            claim_revoke_job(ledger, job, false, &ignored) && job->revoked &&
            job->submission->job_id)
            strvec_take(&ids, job_id_of(job));
    }
    AUTO(error_clear) struct error ignored = {0};
    job_ids_cancel(scheduler, ledger, &ids, &ignored);
}

/* On the tier that holds a small job, with as much of the wanted time and memory as that has. */
static struct array_request request_for(const struct job_def *def, enum backstop_duty duty)
{
    struct array_request wanted = {.count = 1};
    struct routing routing = {.site = def->site};
    struct request least = {.cpus = 1};
    if (!route_find(&routing, &least, &wanted.route))
        wanted.route.tiers[wanted.route.tier_count++] = wanted.route.nearest;
    int64_t factor = duty == BACKSTOP_STARTS_STAGES ? STAGES_FACTOR : 1;
    int64_t max_s = submission_max_time_s(def->site, &wanted.route) ?: INT64_MAX;
    bool stays = scheduler_find(def->spec->on)->coordinator_is_one_job;
    if (stays) {
        wanted.count = IN_TURN;
        wanted.throttle = 1;
    }
    int64_t mem_bytes =
        factor * BASE_BYTES + (int64_t)def->tasks.count * TASK_BYTES + (stays ? CLIENT_BYTES : 0);
    wanted.request = (struct request){
        .cpus = site_fit(submission_tier(def->site, &wanted.route), &least).cpus,
        .mem_bytes = MIN(mem_bytes, route_largest(&routing, &least, RESOURCE_MEM)),
        .time_s = stays ? 0 : MIN(max_s, factor * USUAL_S),
    };
    return wanted;
}

static struct spending worst_case(const struct job_def *def, const struct array_request *wanted)
{
    return spending_worst(submission_tier(def->site, &wanted->route), &wanted->request, 1);
}

static void fit_to_budget(const struct coordinator *run, struct array_request *wanted)
{
    for (int64_t *time_s = &wanted->request.time_s; *time_s > SHORTEST_S;
         *time_s = MAX(*time_s / 2 / SHORTEST_S, 1) * SHORTEST_S) {
        struct spending worst = worst_case(run->plan->def, wanted);
        if (account_covers_jobs(queue_account(run->queue), &worst, BUDGET_PARTS) == BUDGET_PARTS)
            return;
    }
}

struct spending backstop_cost_per_s(const struct plan *plan)
{
    const struct scheduler_ops *ops = scheduler_find(plan->def->spec->on);
    if (!ops || !ops->coordinator_is_one_job || !(plan->def->spec->detach || plan->first_run))
        return (struct spending){0};
    struct array_request second = request_for(plan->def, BACKSTOP_COORDINATES);
    second.request.time_s = 1;
    return worst_case(plan->def, &second);
}

void backstop_set_budget_aside(const struct coordinator *run, const struct job *own)
{
    const struct job_def *def = run->plan->def;
    const struct ledger *ledger = run->plan->ledger;
    const struct job *waiting = backstop_find_waiting(ledger, def->spec->shard);
    struct array_request shortest = request_for(def, BACKSTOP_COORDINATES);
    shortest.request.time_s = MIN(shortest.request.time_s, SHORTEST_S);
    if (!shortest.request.time_s)
        return; /* it has no time limit, and is paid for as it goes */
    struct spending worst =
        waiting ? spending_worst_of_job(ledger, waiting) : worst_case(def, &shortest);
    account_set_aside(queue_account(run->queue), &worst);
    if (own) {
        worst = spending_worst_of_job(ledger, own);
        account_set_aside(queue_account(run->queue), &worst);
    }
}

static const struct job_row *find_live(const struct job_rows *rows,
                                       const struct submission *submission)
{
    for (const struct job_row *row = rows->items; row < rows->items + rows->count; row++)
        if (row->phase != JOB_ENDED && !row->is_exiting &&
            str_equal(row->name, submission->submit.name))
            return row;
    return NULL;
}

static bool are_live(const struct job_rows *rows, const struct ledger *ledger,
                     const struct strvec *ids)
{
    size_t live = 0;
    for (size_t i = 0; i < ledger_submission_count(ledger); i++) {
        const struct submission *submission = ledger_submission_at(ledger, i);
        live += submission->job_id && strvec_has(ids, submission->job_id) &&
                find_live(rows, submission);
    }
    return live >= ids->count;
}

/* PBS accepts a dependency that comes too late. If it has just forgotten that job, it ends the
 * dependent unrun. If that job is exiting, it may hold the dependent for ever. */
static bool is_queued(struct scheduler *scheduler, const struct ledger *ledger,
                      const struct submission *backstop, const struct strvec *after)
{
    AUTO(job_rows_free) struct job_rows rows = {0};
    AUTO(error_clear) struct error ignored = {0};
    if (!backstop->job_id || !scheduler->ops->drops_late_dependents ||
        !scheduler->ops->list(scheduler, &rows, &ignored))
        return backstop->job_id != NULL;
    const struct job_row *row = find_live(&rows, backstop);
    return row && (row->phase != JOB_HELD || are_live(&rows, ledger, after));
}

/* False if the first of its jobs has begun, and so exists after all. */
static bool withdraw_untaken(struct fleet *fleet, const struct submission *backstop)
{
    for (uint32_t i = 0; i < backstop->submit.count; i++)
        if (!backstop->jobs[i] ||
            !fleet_withdraw_job(fleet, backstop->jobs[i], "the scheduler did not take it"))
            return false;
    fleet_cancel_withdrawn(fleet, true);
    return true;
}

const struct submission *backstop_queue(const struct coordinator *run, struct dispatch *dispatch,
                                        struct scheduler *scheduler, const struct strvec *after,
                                        int64_t delay_s, enum backstop_duty duty)
{
    const struct ledger *ledger = run->plan->ledger;
    struct array_request wanted = request_for(run->plan->def, duty);
    size_t position = ledger_submission_count(ledger);
    wanted.after = after;
    wanted.delay_s = delay_s;
    fit_to_budget(run, &wanted);
    dispatch_array(dispatch, &wanted, &(struct array_work){0});
    if (ledger_submission_count(ledger) == position)
        return NULL;
    const struct submission *backstop = ledger_submission_at(ledger, position);
    struct fleet *fleet = dispatch_fleet(dispatch);
    if (!fleet_find(fleet, backstop) ||
        (!is_queued(scheduler, ledger, backstop, after) && withdraw_untaken(fleet, backstop)))
        return NULL;
    for (uint32_t i = 0; i < wanted.count; i++)
        dispatch_let_go(dispatch, dispatch_next(dispatch, NULL));
    return backstop;
}
