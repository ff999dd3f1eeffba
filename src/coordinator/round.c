#include "coordinator/round.h"

#include <signal.h>

#include "base/clock.h"
#include "learn/autosize.h"
#include "scheduler/scheduler.h"
#include "store/handover.h"

enum { PATIENCE_S = 120, LOOK_NS = 100 * 1000 * 1000 };

static void pause_briefly(void)
{
    nanosleep(&(struct timespec){.tv_nsec = LOOK_NS}, NULL);
}

/* For the backstop: the run whose orders hold. The one that queued it may not have left yet, and if
 * that is killed first, its orders are as good as any. */
static uint32_t await_offer(const struct own_job *job)
{
    uint32_t orders_run = 0;
    while (orders_run < job->run_number && clock_now_s() < job->started_s + PATIENCE_S) {
        handover_take(ledger_rundir(job->ledger), job->settings_run, &(uint32_t){0}, &orders_run);
        pause_briefly();
    }
    return MAX(orders_run, job->run_number);
}

/* Waits until the run that wrote the orders has left. A listing may not show its journal yet. */
static bool await_turn(const struct plan *plan, struct error *err)
{
    struct writer *before = ledger_writer(plan->ledger, plan->orders_run, 0);
    for (double until_s = clock_now_s() + PATIENCE_S; ledger_refresh(plan->ledger, err);
         pause_briefly())
        if (before->liveness == LIVENESS_OVER || clock_now_s() > until_s)
            return true;
    return false;
}

/* Whatever ends a detached run withdraws its backstop: its last coordinator, `snug cancel`, or a
 * run that takes over. */
static bool check_not_ended(const struct plan *plan, struct error *err)
{
    for (size_t i = 0; i < ledger_job_count(plan->ledger); i++) {
        const struct job *job = ledger_job_at(plan->ledger, i);
        if (job_is_round(job) && job_is_open(job) &&
            job->writer.origin.run_number >= plan->first_run)
            return true;
    }
    return error_set(err, "the detached run has ended, so this job does not go on with it");
}

/* *orders is the caller's to free, once the stage is closed. */
static bool plan_round(struct own_job *job, uint32_t orders_run, struct stage *stage,
                       uint8_t **orders, struct error *err)
{
    const struct rundir *rundir = ledger_rundir(job->ledger);
    stage->spec = job->settings.spec;
    job->settings.spec = (struct spec){0};
    stage->spec.rerun = false;
    stage->spec.caps = caps_unset(); /* the recorded ones hold, with what was handed over */
    stage->spec.keep_results = stage->spec.quiet = true;
    stage->rules = job->rules;
    job->rules = (struct log_rules){0};
    struct tasklist *tasks = stage_fresh_plan(stage, &job->site);
    strvec_extend(&tasks->columns, &job->settings.columns);
    if (!handover_read_tasks(rundir, job->settings_run, tasks, err) ||
        !(*orders = handover_read_orders(rundir, orders_run, tasks->count, err)))
        return false;
    planner_set_orders(stage->planner, *orders, job->settings_run, orders_run);
    if (!planner_open(stage->planner, err))
        return false;
    stage->spec.detach = !scheduler_find(stage->spec.on)->coordinator_is_one_job;
    return await_turn(stage->plan, err) && check_not_ended(stage->plan, err) &&
           autosize_make_plan(stage->planner, err);
}

static struct stage_result run_stage(struct own_job *job, const struct round_host *host,
                                     uint32_t orders_run, const struct presenter *presenter,
                                     struct error *err)
{
    AUTO(ptr_free) uint8_t *orders = NULL;
    AUTO(stage_close) struct stage stage = {.host = host};
    if (!plan_round(job, orders_run, &stage, &orders, err))
        return (struct stage_result){.status = own_job_refusal(err)};
    return presenter->run(presenter->context, &stage, NULL, err);
}

/* The job's own journal is held meanwhile, so that `snug cancel` finds the job. */
static struct stage_result run_backstop(struct own_job *job, const struct presenter *presenter,
                                        struct error *err)
{
    AUTO(error_clear) struct error ignored = {0};
    struct journal *journal = own_job_claim(job, (struct header){0}, err);
    if (!journal)
        return (struct stage_result){.status = own_job_refusal(err)};
    struct stage_result result = run_stage(job, NULL, await_offer(job), presenter, err);
    journal_close(journal, STOPPED_FINISHED, NULL, &ignored);
    return result;
}

/* When the scheduler ends its job, it submits nothing, since the user may be cancelling all. */
static struct stage_result run_hosted(struct own_job *job, const struct round_host *host,
                                      uint32_t orders_run, const struct presenter *presenter,
                                      struct error *err)
{
    AUTO(error_clear) struct error ignored = {0};
    struct stage_result result = run_stage(job, host, orders_run, presenter, err);
    if (result.status == EXIT_SIGNAL_BASE + SIGTERM)
        handover_offer(ledger_rundir(job->ledger), job->settings_run, orders_run, &ignored);
    return result;
}

struct stage_result round_run(struct own_job *job, const struct round_host *host,
                              uint32_t orders_run, const struct presenter *presenter,
                              struct error *err)
{
    struct stage_result result = host ? run_hosted(job, host, orders_run, presenter, err)
                                      : run_backstop(job, presenter, err);
    if (!result.go_on || result.detached)
        return result;
    int later = sequence_resume(job->settings.later_stages, presenter, err);
    return (struct stage_result){.status = MAX(result.status, later)};
}
