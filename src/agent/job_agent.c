#include "agent/job_agent.h"

#include <sys/stat.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/chunk_source.h"
#include "agent/preemption.h"
#include "allocation/provision.h"
#include "base/clock.h"
#include "host/gpu.h"
#include "os/signals.h"
#include "plan/job_builder.h"
#include "scheduler/scheduler.h"
#include "scheduler/script.h"

/* The header says which GPU the job found, since the site can only guess its memory. */
static struct journal *claim(struct own_job *job, const struct job_def *def,
                             const struct loaded_chunk *chunk, struct error *err)
{
    AUTO(gpu_list_free) struct gpu_list gpus = {0};
    struct header header = {.program_hash = def->program_hash};
    if (chunk->size.gpus)
        gpu_find(&gpus);
    if (gpus.count) {
        header.gpu_name = gpus.items[0].name;
        header.gpu_bytes = gpus.items[0].total_bytes;
    }
    return own_job_claim(job, header, err);
}

/* Where a job's several cards cannot be found, none can be given out, and every task would take the
 * first. */
static bool has_unseen_gpus(const struct loaded_chunk *first)
{
    AUTO(gpu_list_free) struct gpu_list gpus = {0};
    if (!first->count || first->size.gpus <= first->attempts[0].request.gpus)
        return false;
    gpu_find(&gpus);
    return !gpus.count;
}

static struct job_share find_share(const struct own_job *job, const struct job_def *def,
                                   const struct loaded_chunk *first)
{
    struct submit asked = {.request = first->size, .slots = first->slots};
    struct job_share share = {provision_capacity(&asked, def->reserve), -1,
                              (double)first->size.time_s};
    if (has_unseen_gpus(first))
        share.capacity.tasks = 1;
    struct enclosing_job around = scheduler_enclosing_job();
    /* The reserve pays for what came before snug started, and for committing the last task. */
    double margin_s = (double)def->reserve.time_s / 2, left_s;
    if (first->size.time_s)
        share.time_left_s = MAX(share.length_s - (clock_now_s() - job->started_s) - margin_s, 0);
    else if (first->slots && scheduler_job_time(&around, &left_s, &share.length_s))
        share.time_left_s = MAX(left_s - margin_s, 0); /* the site's default */
    return share;
}

static void run_agent(struct own_job *job, const struct job_def *def, struct chunk_source *chunks,
                      struct session *session)
{
    struct agent_setup setup = {def, job->ledger, session, .source = chunk_source_get(chunks)};
    if (def->spec->on == ON_LOCAL) { /* in the user's own job, it works as a local run does */
        if (def->spec->jobs != JOBS_AUTO)
            job->settings.spec.jobs = chunk_source_first(chunks)->slots;
        agent_run(&setup);
        return;
    }
    AUTO(preemption_watch_close)
    __attribute__((unused)) struct preemption_watch *watch = preemption_watch_open(def);
    struct job_share share = find_share(job, def, chunk_source_first(chunks));
    setup.job = &share;
    agent_run(&setup);
}

/* Most jobs print nothing, and need leave no file. */
static void remove_empty_log(const struct own_job *job)
{
    AUTO(str_free)
    char *path =
        staging_log_path(job->ledger, job->run_number, job->first, job->number - job->first);
    struct stat status;
    if (lstat(path, &status) == 0 && status.st_size == 0)
        unlink(path);
}

static bool has_only_failures(const struct ledger *ledger)
{
    bool any = false;
    for (size_t i = 0; i < ledger_count(ledger); i++) {
        const struct attempt *last = ledger_at(ledger, i)->last;
        if (last && last->status == STATUS_OK)
            return false;
        any |= last != NULL;
    }
    return any;
}

/* Adds one task to the list, from which the command is compiled for all. An agent that has no task
 * yet takes it from the first chunk of its array. */
static bool add_sample(const struct own_job *job, const struct loaded_chunk *first,
                       struct tasklist *tasks, struct error *err)
{
    AUTO(loaded_chunk_free) struct loaded_chunk other = {0};
    if (!first->count && !chunks_read(ledger_rundir(job->ledger), job->run_number, job->first,
                                      job->first, &job->settings.columns, &other, err))
        return false;
    if (first->count || other.count)
        tasklist_add(tasks, (first->count ? first : &other)->attempts[0].task);
    return true;
}

int job_agent_run(struct own_job *job, struct error *err)
{
    const struct spec *spec = &job->settings.spec;
    struct job_setup setup = {spec,      &job->site,    &job->rules, job->settings.reserve,
                              job->tier, .in_job = true};
    AUTO(job_builder_free) struct job_builder *builder = job_builder_new(&setup);
    struct tasklist *tasks = job_builder_tasks(builder);
    const struct job_def *def = job_builder_def(builder);
    AUTO(session_free) struct session *session = session_new(NULL, NULL);
    AUTO(chunk_source_close) struct chunk_source *chunks = chunk_source_open(job, session, err);
    strvec_extend(&tasks->columns, &job->settings.columns);
    if (!chunks || !add_sample(job, chunk_source_first(chunks), tasks, err) ||
        !job_builder_compile(builder, job->ledger, err))
        return own_job_refusal(err);
    signals_survive_failed_writes();
    struct journal *journal = claim(job, def, chunk_source_first(chunks), err);
    if (!journal)
        return own_job_refusal(err);
    session_begin(session, journal);
    run_agent(job, def, chunks, session);
    session_end(session);
    if (!session_is_stopping(session) && !job->has_neighbours)
        remove_empty_log(job);
    if (session_take_fault(session, err))
        return JOB_EXIT_UNFIT;
    return has_only_failures(job->ledger) ? JOB_EXIT_TASKS_FAILED : EXIT_SUCCESS;
}
