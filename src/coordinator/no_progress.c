#include "coordinator/no_progress.h"

#include <unistd.h>

#include "command/program.h"
#include "command/script.h"
#include "os/file.h"
#include "scheduler/script.h"

enum {
    MAX_JOBS_FOR_TASK = 3,
    MORE_AFTER_SUCCESS = 2, /* once any task has succeeded, a node is likelier at fault */
    MAX_JOBS_IN_A_ROW = 50,
    NOTE_LINES = 5,
};

struct no_progress {
    const struct job_def *def;
    struct session *session;
    struct bad_nodes *bad_nodes;
    uint8_t *jobs;   /* for each task */
    uint32_t rounds; /* of a detached run, before this one, in which no job got anywhere */
    uint32_t in_a_row;
};

static bool has_failed(const struct job *job)
{
    return job->writer.stopped && job->writer.stop == STOPPED_FAILED;
}

/* The rounds of a detached run are one run, so what the earlier ones found still counts. */
static void recall_rounds(struct no_progress *watch, const struct plan *plan)
{
    uint32_t now = session_run_number(watch->session);
    uint32_t after_progress = plan->first_run;
    for (size_t i = 0; i < ledger_job_count(plan->ledger); i++) {
        const struct job *job = ledger_job_at(plan->ledger, i);
        const struct origin *origin = &job->writer.origin;
        if (origin->run_number < plan->first_run)
            continue;
        if (job->ended && job->outcome == JOB_NODE_FAILED)
            bad_nodes_blame(watch->bad_nodes, origin->host, "failed");
        if (job->count && job->begun && !has_failed(job))
            after_progress = MAX(after_progress, origin->run_number + 1);
    }
    watch->rounds = now > after_progress ? now - after_progress - 1 : 0;
}

struct no_progress *no_progress_open(const struct plan *plan, struct session *session,
                                     struct bad_nodes *bad_nodes)
{
    struct no_progress *watch = xmalloc(sizeof *watch);
    *watch = (struct no_progress){plan->def, session, bad_nodes,
                                  .jobs = xcalloc(plan->def->tasks.count, 1)};
    if (plan->first_run)
        recall_rounds(watch, plan);
    return watch;
}

void no_progress_close(struct no_progress *watch)
{
    free(watch->jobs);
    free(watch);
}

uint32_t no_progress_count_task(struct no_progress *watch, uint32_t task)
{
    watch->jobs[task] += watch->jobs[task] < UINT8_MAX;
    return watch->jobs[task];
}

void no_progress_reset(struct no_progress *watch)
{
    watch->in_a_row = 0;
}

static void add_log_notes(struct error *err, const char *log)
{
    AUTO(strvec_free) struct strvec lines = {0};
    strvec_split(&lines, log, '\n');
    for (size_t i = lines.count - MIN(lines.count, NOTE_LINES + 1); i < lines.count; i++)
        if (*lines.items[i])
            error_note(err, "  %.300s", lines.items[i]);
}

static void fail(struct no_progress *watch, const struct job *job, const struct job_end *end)
{
    AUTO(error_clear) struct error err = {0};
    const char *log = strbuf_text(&end->log);
    bool no_log = access(end->log_path, F_OK) != 0;
    bool unseen = end->row.exit_code == JOB_EXIT_UNSEEN || strstr(log, "cannot see") ||
                  (no_log && !job->begun && !end->row.signal && end->row.exit_code <= 0);
    AUTO(str_free) char *dir = path_absolute(watch->def->spec->dir);
    error_note(&err, "%s", end->detail);
    if (job->writer.stop_why && !end->log.length)
        error_note(&err, "  %s", job->writer.stop_why);
    add_log_notes(&err, log);
    if (unseen) {
        error_write_what(
            &err, "the nodes cannot see the run directory '%s', or the working directory", dir);
        error_hint(&err,
                   "both must be on a file system that the nodes share: move there, or give -d");
    } else if (end->row.exit_code == JOB_EXIT_SETUP || strstr(log, "snug: --setup ended")) {
        error_write_what(&err, "--setup fails in the jobs");
        error_hint(&err, "fix the script, whose last command must succeed, then 'snug resume'");
    } else {
        error_write_what(&err, "jobs keep ending before they can run their tasks");
        error_hint(&err, "fix that, then 'snug resume'; the job's output is in %s", end->log_path);
    }
    session_refuse(watch->session, &err);
}

/* Fails the run if a job has failed and the program is not on this host either. It may exist only
 * on the nodes, so its absence here alone proves nothing. */
static bool fail_if_program_is_missing(struct no_progress *watch, const struct job *job)
{
    AUTO(error_clear) struct error err = {0};
    const struct job_def *def = watch->def;
    if (!has_failed(job) || bad_nodes_successes(watch->bad_nodes) || def->spec->setup ||
        program_check(def->spec, def->container, command_program(def->command), &err))
        return false;
    error_note(&err, "nor could a job on %s: %s", job->writer.origin.host, job->writer.stop_why);
    error_hint(&err, "check its name, or load it in the jobs: --setup 'module load NAME'");
    session_refuse(watch->session, &err);
    return true;
}

/* Every job has the same image, so another job or node would fare no better. */
static bool fail_if_image_lacks_bash(struct no_progress *watch, const struct job_end *end)
{
    const char *said = strstr(strbuf_text(&end->log), SCRIPT_NO_BASH);
    if (!said || !watch->def->spec->image)
        return false;
    AUTO(error_clear) struct error err = {0};
    error_write_what(&err, "the image '%s' cannot run this command", watch->def->spec->image);
    error_note(&err, "%.*s", (int)strcspn(said, "\n"), said);
    error_hint(&err, "choose an image that has bash, or accept that with 'snug resume --shell sh'");
    session_refuse(watch->session, &err);
    return true;
}

void no_progress_judge_job(struct no_progress *watch, const struct job *job,
                           const struct job_end *end, uint32_t most)
{
    if (session_state(watch->session)->fault.what || fail_if_program_is_missing(watch, job) ||
        fail_if_image_lacks_bash(watch, end))
        return;
    bool any_success = bad_nodes_successes(watch->bad_nodes) > 0;
    /* One bad node may have taken all of a task's jobs, and takes no more from now on. */
    if (bad_nodes_blame(watch->bad_nodes, end->host, "made no progress") && any_success)
        return;
    if (most + watch->rounds >= MAX_JOBS_FOR_TASK + (any_success ? MORE_AFTER_SUCCESS : 0u) ||
        ++watch->in_a_row >= MAX_JOBS_IN_A_ROW)
        fail(watch, job, end);
}
