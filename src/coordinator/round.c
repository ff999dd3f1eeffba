#include "coordinator/round.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "coordinator/backstop.h"
#include "learn/autosize.h"
#include "os/file.h"
#include "scheduler/job_liveness.h"
#include "scheduler/scheduler.h"
#include "store/detach_files.h"
#include "store/private_files.h"

enum { PATIENCE_S = 120, ASK_SCHEDULER_S = 5, LOOK_NS = 100 * 1000 * 1000 };

/* The later coordinators of a run all print into one file. */
static void print_to_shared_log(const struct own_job *job)
{
    AUTO(str_free) char *name = str_printf("%u.log", job->settings_run);
    AUTO(str_free) char *path = private_file_path(ledger_rundir(job->ledger), name);
    AUTO(fd_close)
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd >= 0 && dup2(fd, STDOUT_FILENO) >= 0)
        dup2(fd, STDERR_FILENO);
}

/* For the backstop: the run whose orders hold. The one that queued it wrote its own first, and may
 * have been killed before it could offer them. */
static uint32_t take_newest_orders(const struct own_job *job)
{
    uint32_t orders_run = 0;
    detach_files_take(ledger_rundir(job->ledger), job->settings_run, &(uint32_t){0}, &orders_run);
    return MAX(orders_run, job->run_number);
}

/* Waits until the run that wrote the orders has left. A listing may not show its journal yet. */
static bool await_turn(const struct plan *plan, struct error *err)
{
    AUTO(job_liveness_close) struct job_liveness jobs = job_liveness_open();
    struct writer *before = ledger_writer(plan->ledger, plan->orders_run, 0);
    double began_s = clock_now_s(), asked_s = began_s;
    while (ledger_refresh(plan->ledger, err)) {
        if (clock_now_s() > asked_s + ASK_SCHEDULER_S) {
            ledger_judge_writer(plan->ledger, before, NULL, &jobs);
            asked_s = clock_now_s();
        }
        if (before->liveness == LIVENESS_OVER || clock_now_s() > began_s + PATIENCE_S)
            return true;
        nanosleep(&(struct timespec){.tv_nsec = LOOK_NS}, NULL);
    }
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
    sequence_list_names(job->settings.later_stages, &stage->later);
    strvec_extend(&tasks->columns, &job->settings.columns);
    if (!detach_files_read_tasks(rundir, job->settings_run, tasks, err) ||
        !(*orders = detach_files_read_orders(rundir, orders_run, tasks->count, err)))
        return false;
    planner_set_orders(stage->planner, *orders, job->settings_run, orders_run);
    if (!planner_open(stage->planner, err))
        return false;
    stage->spec.detach = !scheduler_find(stage->spec.on)->coordinator_is_one_job;
    return await_turn(stage->plan, err) && check_not_ended(stage->plan, err) &&
           autosize_make_plan(stage->planner, err);
}

static struct ledger *read_all_journals(const struct own_job *job)
{
    AUTO(error_clear) struct error ignored = {0};
    return ledger_open(ledger_dir(job->ledger), ledger_name(job->ledger), &ignored);
}

/* The number of the run with which the campaign has ended, or 0. */
static uint32_t find_final_run(const struct own_job *job)
{
    AUTO(ledger_free) struct ledger *ledger = read_all_journals(job);
    const struct writer *run = ledger ? detach_files_final_run(ledger, job->settings_run) : NULL;
    return run ? run->origin.run_number : 0;
}

/* Its successor is withdrawn last, so that it starts whatever a kill or a signal has left. */
static int start_later_stages(const struct own_job *job, uint32_t final_run,
                              const struct presenter *presenter, struct error *err)
{
    AUTO(error_clear) struct error ignored = {0};
    int status = sequence_resume(job->settings.later_stages, presenter, err);
    AUTO(ledger_free) struct ledger *ledger = read_all_journals(job);
    const struct job *own = ledger ? ledger_job(ledger, job->run_number, job->number) : NULL;
    struct scheduler scheduler;
    if (status < EXIT_SIGNAL_BASE && own && own->submission &&
        scheduler_open(&scheduler, own->submission->submit.on, ledger_cluster_of(ledger, own),
                       &ignored))
        backstop_withdraw(ledger, &scheduler, final_run, NULL);
    return status;
}

/* Runs the coordinator. If the campaign ends and no backstop was queued to start the later stages,
 * they are started from here. */
static struct stage_result coordinate(struct own_job *job, const struct round_host *host,
                                      uint32_t orders_run, const struct presenter *presenter,
                                      struct error *err)
{
    AUTO(ptr_free) uint8_t *orders = NULL;
    struct stage stage = {.host = host};
    struct stage_result result = plan_round(job, orders_run, &stage, &orders, err)
                                     ? presenter->run(presenter->context, &stage, NULL, err)
                                     : (struct stage_result){.status = own_job_refusal(err)};
    bool starts_stages =
        result.go_on && !result.detached && stage.later.count &&
        !(stage.spec.detach && backstop_find_waiting(stage.plan->ledger, stage.spec.shard));
    stage_close(&stage);
    int later = starts_stages ? start_later_stages(job, find_final_run(job), presenter, err) : 0;
    result.status = MAX(result.status, later);
    return result;
}

/* The job's own journal is held meanwhile, so that `snug cancel` finds the job. Its `stop` tells
 * `snug status` whether the later stages were started. It runs no task, so it does not fail for
 * one, unless it is the one job that stands for the whole run. */
static int run_backstop(struct own_job *job, const struct presenter *presenter, struct error *err)
{
    AUTO(error_clear) struct error ignored = {0};
    struct journal *journal = own_job_claim(job, (struct header){0}, err);
    if (!journal)
        return own_job_refusal(err);
    print_to_shared_log(job);
    struct round_host host = {-1, job->run_number, job->number};
    bool is_whole_run = scheduler_find(job->settings.spec.on)->coordinator_is_one_job;
    uint32_t final_run = find_final_run(job);
    int status = final_run ? start_later_stages(job, final_run, presenter, err)
                           : coordinate(job, &host, take_newest_orders(job), presenter, err).status;
    enum stop_cause cause = status >= EXIT_SIGNAL_BASE ? STOPPED_SIGNAL
                            : err->what                ? STOPPED_FAILED
                                                       : STOPPED_FINISHED;
    journal_close(journal, cause, err->what, &ignored);
    return status == EXIT_SOME_FAILED && !err->what && !is_whole_run ? EXIT_ALL_OK : status;
}

/* When the scheduler ends a job of tasks, its coordinator submits nothing, since the user may be
 * cancelling all. */
struct stage_result round_run(struct own_job *job, const struct round_host *host,
                              uint32_t orders_run, const struct presenter *presenter,
                              struct error *err)
{
    AUTO(error_clear) struct error ignored = {0};
    if (!host)
        return (struct stage_result){.status = run_backstop(job, presenter, err)};
    print_to_shared_log(job);
    struct stage_result result = coordinate(job, host, orders_run, presenter, err);
    if (result.status == EXIT_SIGNAL_BASE + SIGTERM)
        detach_files_offer(ledger_rundir(job->ledger), job->settings_run, orders_run, &ignored);
    return result;
}
