#include "coordinator/coordinator.h"

#include "base/clock.h"
#include "base/show.h"
#include "coordinator/spooling.h"
#include "os/signals.h"
#include "plan/known_files.h"
#include "plan/piped_inputs.h"
#include "scheduler/job_liveness.h"
#include "scheduler/scheduler.h"
#include "settings/setup_script.h"
#include "settings/spec_json.h"
#include "store/claim.h"
#include "store/command_line.h"
#include "store/outputs.h"
#include "store/private_files.h"
#include "version.h"

struct takeover_wait {
    struct session *session;
    bool told;
};

static bool wait_out_silence(void *context, const struct writer *other, double left_s)
{
    struct takeover_wait *wait = context;
    if (!wait->told)
        session_notice(wait->session,
                       "a run on %s may still be going; if it shows no sign of life for %s, this "
                       "one takes over",
                       other->origin.host ? other->origin.host : "another host",
                       show_seconds(left_s).text);
    wait->told = true;
    return true;
}

static struct journal *claim_journal(const struct run_setup *setup, struct error *err)
{
    if (!job_builder_store_env_key(planner_builder(setup->stage->planner),
                                   setup->stage->plan->ledger, err))
        return NULL;
    const struct job_def *def = setup->stage->plan->def;
    struct enclosing_job job = scheduler_enclosing_job();
    struct takeover_wait wait = {.session = setup->session};
    AUTO(job_liveness_close) struct job_liveness jobs = job_liveness_open();
    AUTO(strbuf_free) struct strbuf settings = {0};
    spec_json_write(&settings, NULL, def->spec, SPEC_PUBLIC);
    AUTO(strvec_free) struct strvec words = {0};
    struct listed_words listed = command_line_find_listed(setup->command_line, &def->tasks);
    command_line_shorten(setup->command_line, listed, &words);
    AUTO(known_files_free) struct known_files known = {0};
    known_files_take(setup->stage->plan, planner_fingerprinter(setup->stage->planner), &known);
    AUTO(str_free) char *cluster = scheduler_cluster_of(def->spec);
    struct claim claim = {
        .header = {.version = SNUG_VERSION,
                   .command_hash = def->command_hash,
                   .program_hash = def->program_hash,
                   .installed_hash = def->installed_hash,
                   .known_files = known.list,
                   .shard = def->spec->shard,
                   .continues = setup->stage->plan->first_run,
                   .settings = settings.data,
                   .identity = def->identity,
                   .kept_unlisted =
                       def->gather ? gather_kept_unlisted(def->gather) : (struct pairs){0},
                   .command_line = words,
                   .listed_words = listed,
                   .later = setup->stage->later,
                   .caps = def->caps,
                   .cluster = cluster,
                   .site = *def->site},
        .tasks = &def->tasks,
        .jobs = jobs,
        .waiting = wait_out_silence,
        .context = &wait,
    };
    enclosing_job_describe(&job, &claim.header);
    return claim_run(setup->stage->plan->ledger, &claim, err);
}

static bool keep_words(const struct coordinator *run, const char *suffix,
                       const struct strvec *words, struct error *err)
{
    return !words->count ||
           private_file_write_words(ledger_rundir(run->plan->ledger),
                                    session_run_number(run->session), suffix, words->items, err);
}

/* Stores the --env values where only the user can read them. */
static bool keep_secrets(const struct coordinator *run, struct error *err)
{
    const struct settings *env = &run->plan->def->spec->env;
    AUTO(strvec_free) struct strvec words = {0};
    for (size_t i = 0; i < env->count; i++)
        strvec_take(&words, str_printf("%s=%s", env->items[i].name, env->items[i].text));
    AUTO(strvec_free) struct strvec command = {0};
    if (run->setup->private_command_line)
        command_line_shorten(
            run->setup->private_command_line,
            command_line_find_listed(run->setup->command_line, &run->plan->def->tasks), &command);
    return keep_words(run, "command", &command, err) && keep_words(run, "env", &words, err);
}

/* Stores the --setup of a local run, so that `explain` can repeat it. A job's is staged. */
static bool keep_setup(const struct coordinator *run, struct error *err)
{
    const struct spec *spec = run->plan->def->spec;
    AUTO(strbuf_free) struct strbuf script = {0};
    AUTO(str_free) char *name = str_printf("%u.setup.sh", session_run_number(run->session));
    return !spec->setup || spec->on != ON_LOCAL ||
           (setup_script_read(spec->setup, &script, err) &&
            private_file_write(ledger_rundir(run->plan->ledger), name, strbuf_text(&script),
                               script.length, false, err));
}

/* `planned_changes` shows whether another run did some of the work between planning and claiming,
 * in which case the plan is made again. */
static bool begin(struct coordinator *run, uint64_t planned_changes, struct error *err)
{
    const struct observer *observer = &run->setup->observer;
    struct stage *stage = run->setup->stage;
    struct journal *journal = session_journal(run->session);
    if (!keep_secrets(run, err) || !keep_setup(run, err) ||
        !outputs_recover(stage->plan->ledger, stage->spec.shard, err) ||
        (ledger_changes(stage->plan->ledger) != planned_changes &&
         !autosize_make_plan(stage->planner, err)))
        return false;
    piped_inputs_save(stage->plan->ledger, journal_origin(journal)->writer->header);
    job_builder_save_caches(planner_builder(stage->planner));
    if (!spooling_begin(run->plan, run->session, err) ||
        !planner_record(stage->planner, journal, err))
        return false;
    run->autosize = autosize_open(run->plan);
    run->queue =
        queue_open(run->plan, run->autosize, run->session, observer->settled, observer->context);
    run->completion = completion_open(run->plan, run->autosize, run->queue, run->session);
    run->steering = steering_open(stage, run->queue, run->session);
    if (observer->begun && !observer->begun(observer->context, err))
        return false;
    steering_poll(run->steering);
    return true;
}

static struct progress progress_of(const struct coordinator *run)
{
    struct progress progress = run->queue ? *queue_progress(run->queue) : (struct progress){0};
    progress.elapsed_s = clock_now_s() - run->started_s;
    return progress;
}

bool coordinator_run(const struct run_setup *setup, backend_run *backend, struct progress *progress,
                     struct error *err)
{
    AUTO(error_clear) struct error fault = {0};
    struct coordinator run = {setup, setup->stage->plan, setup->session,
                              .started_s = clock_now_s()};
    uint64_t planned_changes = ledger_changes(run.plan->ledger);
    signals_survive_failed_writes();
    struct journal *journal = claim_journal(setup, err);
    if (!journal)
        return false;
    session_begin(run.session, journal);
    if (!begin(&run, planned_changes, &fault))
        session_fail(run.session, &fault);
    for (int signal; (signal = signals_take(0));)
        session_signal(run.session, signal);
    if (!session_is_stopping(run.session))
        backend(&run);
    *progress = progress_of(&run);
    steering_close(run.steering);
    completion_close(run.completion);
    queue_close(run.queue);
    autosize_close(run.autosize);
    spooling_end(run.plan, run.session);
    session_end(run.session);
    return true;
}

void coordinator_report(const struct coordinator *run, int64_t mem_in_use_bytes,
                        const char *waiting_for)
{
    const struct observer *observer = &run->setup->observer;
    steering_poll(run->steering);
    struct progress progress = progress_of(run);
    progress.mem_in_use_bytes = mem_in_use_bytes;
    progress.waiting_for = waiting_for;
    if (observer->progress)
        observer->progress(observer->context, &progress);
}
