#include "coordinator/round.h"

#include "base/clock.h"
#include "learn/autosize.h"
#include "scheduler/scheduler.h"
#include "store/chunks.h"

enum { PATIENCE_S = 120, LOOK_NS = 500 * 1000 * 1000 };

/* Waits for the run that submitted the round to leave. Fails if a later one has taken over since,
 * as the round's orders then no longer hold. */
static bool await_turn(const struct own_job *job, struct stage *stage, struct error *err)
{
    struct ledger *ledger = stage->plan.ledger;
    for (;;) {
        bool still_there = false;
        for (size_t i = 0; i < ledger->runner_count; i++) {
            const struct writer *other = ledger->runners[i];
            if (other->origin.run_number == job->run_number)
                still_there = other->liveness != LIVENESS_OVER;
            if (other->origin.run_number > job->run_number && other->header &&
                shard_overlaps(other->header->shard, stage->spec.shard))
                return error_set(err, "a later run has taken over, so this round does nothing");
        }
        if (!still_there || clock_now_s() > job->started_s + PATIENCE_S)
            return true;
        nanosleep(&(struct timespec){.tv_nsec = LOOK_NS}, NULL);
        if (!ledger_refresh(ledger, err))
            return false;
    }
}

/* Canaries that an earlier round sent out still decide whether the rest may follow. */
static void carry_canaries(struct stage *stage)
{
    const struct ledger *ledger = stage->plan.ledger;
    if (!stage->spec.canary)
        return;
    if (!memchr(stage->plan.forced, CHOICE_KEEP_OK, stage->def.tasks.count))
        stage->spec.halt = 1;
    for (size_t i = 0; i < ledger->count; i++)
        if (ledger_at(ledger, i)->status == STATUS_OK)
            stage->spec.canary = 0;
}

/* *choices is the caller's to free, once the stage is closed. */
static bool plan_round(struct own_job *job, struct stage *stage, uint8_t **choices,
                       struct error *err)
{
    const struct rundir *rundir = job->ledger->rundir;
    struct tasklist *tasks = &stage->def.tasks;
    stage->spec = job->settings.spec;
    job->settings.spec = (struct spec){0};
    stage->spec.rerun = false;
    stage->spec.detach = !scheduler_find(stage->spec.on)->coordinator_is_one_job;
    stage->spec.keep_results = stage->spec.quiet = true;
    struct plan *plan = stage_fresh_plan(stage);
    stage->def.site = &job->site;
    stage->def.rules = &job->rules;
    strvec_extend(&tasks->columns, &job->settings.columns);
    if (!chunks_read_tasks(rundir, job->settings_run, tasks, err) ||
        !(*choices = chunks_read_choices(rundir, job->run_number, job->number, tasks->count, err)))
        return false;
    plan->forced = *choices;
    plan->first_runner = job->settings_run;
    if (!plan_open(plan, err) || !await_turn(job, stage, err))
        return false;
    carry_canaries(stage);
    return autosize_make_plan(plan, err);
}

static struct stage_result run_stage(struct own_job *job, const struct presenter *presenter,
                                     struct error *err)
{
    AUTO(ptr_free) uint8_t *choices = NULL;
    AUTO(stage_close) struct stage stage = {0};
    if (!plan_round(job, &stage, &choices, err))
        return (struct stage_result){.status = own_job_refusal(err)};
    return presenter->run(presenter->context, &stage, NULL, err);
}

int round_run(struct own_job *job, const struct presenter *presenter, struct error *err)
{
    AUTO(error_clear) struct error ignored = {0};
    /* The job's own journal is held meanwhile, so that `snug cancel` finds the job. */
    struct journal *journal = own_job_claim(job, (struct header){0}, err);
    if (!journal)
        return own_job_refusal(err);
    struct stage_result result = run_stage(job, presenter, err);
    journal_close(journal, STOPPED_FINISHED, NULL, &ignored);
    if (!result.go_on || result.detached)
        return result.status;
    int later = sequence_resume(job->settings.later_stages, presenter, err);
    return MAX(result.status, later);
}
