#include "engine/job.h"

#include "base/clock.h"
#include "base/signals.h"
#include "engine/adviser.h"
#include "engine/cluster.h"
#include "engine/local.h"
#include "plan/upstream.h"
#include "scheduler/scheduler.h"
#include "store/claim.h"

bool own_job_open(struct own_job *job, const struct job_address *address, struct error *err)
{
    job->address = *address;
    job->started_s = clock_now_s();
    job->runner = ledger_open_for_job(address->dir, address->name, address->runner, err);
    if (!job->runner || !job_file_read(&job->file, job->runner, address->runner, address->first,
                                       address->index, err))
        return false;
    job->site = job->runner->latest->site;
    job->site.discovered = job->file.discovered_site;
    job->plan.def = &job->def;
    job->def = (struct job_def){.spec = &job->file.spec,
                                .site = &job->site,
                                .reserve = cluster_reserve(&job->file.spec),
                                .tasks = job->file.tasks};
    job->file.tasks = (struct tasklist){0};
    return true;
}

void own_job_end_round(struct own_job *job)
{
    AUTO(error_clear) struct error ignored = {0};
    journal_close(STEAL(job->round), STOPPED_FINISHED, NULL, &ignored);
}

void own_job_close(struct own_job *job)
{
    own_job_end_round(job);
    if (job->plan.ledger == job->runner)
        job->plan.ledger = NULL;
    plan_close(&job->plan);
    job_def_free(&job->def);
    job_file_free(&job->file);
    ledger_close(job->runner);
}

static struct journal *claim(struct own_job *job, struct header header, struct error *err)
{
    struct enclosing_job around = scheduler_enclosing_job();
    enclosing_job_describe(&around, &header);
    return claim_job(job->runner, job->address.runner, job->address.first + job->address.index,
                     &header, err);
}

/* Measures are taken here, but probes are answered as they were when the job was submitted. */
struct pack_facts {
    struct facts own;
    const struct own_job *job;
};

static bool get_measure(void *context, const char *path, struct measure what, double *value,
                        struct error *err)
{
    const struct pack_facts *facts = context;
    return facts->own.measure(facts->own.context, path, what, value, err);
}

static bool get_probe(void *context, const struct task *task, const char *name, const char **text,
                      struct error *err)
{
    const struct own_job *job = ((const struct pack_facts *)context)->job;
    *text = pairs_get(&job->file.probes[task - job->def.tasks.items], name);
    return *text || error_set(err, "the probe '%s' failed for '%s'", name, task->id);
}

static void run_claimed(struct own_job *job, struct session *session)
{
    AUTO(error_clear) struct error err = {0};
    struct plan *plan = &job->plan;
    if (!job_def_compile(plan->def, &job->runner->latest->caps, &err) ||
        !(plan->upstream = upstream_open(plan->def->spec, plan->def->recipe, &err))) {
        session_fail(session, &err);
        return;
    }
    struct pack_facts facts = {plan->def->facts, job};
    plan->def->facts = (struct facts){get_measure, get_probe, &facts};
    session->agenda = agenda_open_pack(session, job->file.dues, job->file.count);
    for (size_t i = 0; i < job->file.count; i++)
        job->file.dues[i].why = NULL;
    /* The reserve pays for what came before snug started, and for committing the last task. */
    double spent_s = clock_now_s() - job->started_s + (double)plan->def->reserve.time_s / 2;
    session->job_left_s = job->file.time_s ? MAX((double)job->file.time_s - spent_s, 0) : -1;
    local_run(session);
    plan->def->facts = facts.own;
}

bool own_job_run_pack(struct own_job *job, struct header found, struct error *err)
{
    job->plan.ledger = job->runner;
    job->file.spec.jobs = 1;
    signals_survive_failed_writes();
    AUTO(session_free)
    struct session session = {.plan = &job->plan,
                              .own_job = true,
                              .journal = claim(job, found, err),
                              .started_s = clock_now_s()};
    if (!session.journal)
        return false;
    run_claimed(job, &session);
    enum stop_cause cause = session.stopping ? session.cause : STOPPED_FINISHED;
    if (!journal_close(STEAL(session.journal), cause, session.why, err))
        return false;
    *err = session.fault;
    session.fault = (struct error){0};
    return !err->what;
}

/* Canaries that an earlier round sent out still decide whether the rest may follow. */
static void carry_canaries(struct own_job *job)
{
    struct spec *spec = &job->file.spec;
    const struct ledger *ledger = job->plan.ledger;
    if (!spec->canary)
        return;
    if (!memchr(job->file.choices, CHOICE_KEEP_OK, job->def.tasks.count))
        spec->halt = 1;
    for (size_t i = 0; i < ledger->count; i++)
        if (ledger_at(ledger, i)->status == STATUS_OK)
            spec->canary = 0;
}

/* The runner that submitted the round may not have left yet. If a later one has taken over since,
 * the round's orders no longer hold. */
static bool await_turn(struct own_job *job, struct error *err)
{
    enum { PATIENCE_S = 120 };
    struct ledger *ledger = job->plan.ledger;
    for (;;) {
        bool still_there = false;
        for (size_t i = 0; i < ledger->runner_count; i++) {
            const struct writer *other = ledger->runners[i];
            if (other->origin.run_number == job->address.runner)
                still_there = other->liveness != LIVENESS_OVER;
            if (other->origin.run_number > job->address.runner && other->header &&
                shard_overlaps(other->header->shard, job->file.spec.shard))
                return error_set(err, "a later run has taken over, so this round does nothing");
        }
        if (!still_there || clock_now_s() > job->started_s + PATIENCE_S)
            return true;
        nanosleep(&(struct timespec){.tv_nsec = 500000000}, NULL);
        if (!ledger_refresh(ledger, err))
            return false;
    }
}

bool own_job_begin_round(struct own_job *job, struct header found, struct error *err)
{
    if (!(job->round = claim(job, found, err)))
        return false;
    job->file.spec.rerun = false;
    job->file.spec.keep_results = job->file.spec.quiet = true;
    job->plan.forced = job->file.choices;
    job->plan.first_runner = job->file.settings_runner;
    if (!plan_open(&job->plan, err) || !await_turn(job, err))
        return false;
    carry_canaries(job);
    return adviser_make_plan(&job->plan, err);
}
