/* Decides when a job that did not finish by itself is over, and what ended it: from its journal,
 * the scheduler's rows and its standard error together. */
#include <math.h>
#include <unistd.h>

#include "base/file.h"
#include "base/show.h"
#include "engine/controller.h"
#include "runner/program.h"
#include "scheduler/script.h"
#include "store/claim.h"

enum {
    HEARTBEAT_WAIT_S = 40, /* one is due every 30 s */
    BLIND_SILENCE_S = 180, /* where the scheduler cannot be asked */
    CLOSED_WAIT_S = 90,    /* for the scheduler's word on a job that was signalled */
    MOST_VANISH_WAIT_S = 600,
    MOST_BARREN_JOBS = 3,    /* for one task */
    MOST_BARREN_STREAK = 50, /* for all together */
    NOTE_LINES = 5,
    ROW_LIFE_S = 200, /* Slurm lists an ended job for 300 s by default */
};

/* All that is known of a job's end. */
struct ending {
    struct job_row row; /* borrows its strings */
    struct strbuf log;
    char *log_path, *detail;
    const char *host;
};

static void ending_free(struct ending *ending)
{
    strbuf_free(&ending->log);
    free(ending->log_path);
    free(ending->detail);
}

static const char *const word_names[] = {
    [JOB_NO_OUTCOME] = "is gone, with no word on how it ended",
    [JOB_COMPLETED] = "ended",
    [JOB_FAILED] = "failed",
    [JOB_OOM] = "was killed for memory",
    [JOB_TIMEOUT] = "reached its time limit",
    [JOB_CANCELLED] = "was cancelled",
    [JOB_PREEMPTED] = "was preempted",
    [JOB_NODE_FAILED] = "lost its node",
    [JOB_NEVER_STARTED] = "could not start",
};

static void describe_ending(const struct controller *self, const struct job *job,
                            struct ending *ending)
{
    AUTO(str_free) char *id = pack_job_id(job->pack);
    const struct job_row *row = &ending->row;
    struct strbuf text = {0};
    strbuf_printf(&text, "%s job %s %s", self->scheduler->ops->title,
                  id ? id : job->batch->record->submit.name, word_names[row->outcome]);
    if (ending->host)
        strbuf_printf(&text, "%s%s", row->outcome == JOB_NODE_FAILED ? " " : " on ", ending->host);
    if (row->state && row->outcome != JOB_NO_OUTCOME)
        strbuf_printf(&text, " (%s)", row->state);
    str_set(&ending->detail, strbuf_take(&text));
}

static void gather(const struct controller *self, const struct job *job, struct ending *ending)
{
    const struct submission *record = job->batch->record;
    AUTO(str_free)
    char *stem = job_file_log_stem(self->plan->ledger, record->run_number, record->submit.first);
    ending->row =
        job->end ? *job->end : (struct job_row){.exit_code = -1, .usage = {-1, -1, -1, -1, -1}};
    ending->host = ending->row.host ? ending->row.host : job->pack->writer.origin.host;
    ending->log_path = script_log_path(stem, job->index);
    struct evidence evidence = job_row_evidence(&ending->row, ending->log_path, &ending->log);
    ending->row.outcome = diagnose_job_outcome(self->plan->def->diagnoser, &evidence);
    /* What a second copy did says nothing of the first, which may be running still. */
    if (ending->row.exit_code == JOB_EXIT_SECOND_COPY && ending->row.outcome == JOB_FAILED)
        ending->row.outcome = JOB_NO_OUTCOME;
    if (job->pack->writer.stopped && job->pack->writer.stop == STOPPED_FAILED &&
        ending->row.outcome == JOB_NO_OUTCOME)
        ending->row.outcome = JOB_FAILED;
    if (job->pack->writer.stopped && job->pack->writer.stop == STOPPED_CANCELLED)
        ending->row.outcome = JOB_CANCELLED;
    describe_ending(self, job, ending);
}

/* Only the first task had all of the job's time; a later one was cut short by the job's end. */
static enum job_outcome word_for_seat(enum job_outcome word, size_t position)
{
    return word == JOB_TIMEOUT && position > 0 ? JOB_PREEMPTED : word;
}

static void end_attempt(struct controller *self, const struct job *job, size_t position,
                        const struct ending *ending)
{
    const struct attempt *attempt = job_attempt(job, position);
    const struct job_row *row = &ending->row;
    struct evidence evidence = {
        .exit_code = -1,
        .limits = attempt->request,
        .usage = attempt->unended || attempt->status == STATUS_RUNNING
                     ? (struct usage){-1, -1, -1, -1, -1}
                     : attempt->usage,
        .job_outcome = word_for_seat(row->outcome, position),
        .job_detail = ending->detail,
    };
    /* With no limit of snug's own, the scheduler's default was the limit. */
    if (row->outcome == JOB_OOM && !evidence.limits.mem_bytes)
        evidence.limits.mem_bytes = row->request.mem_bytes;
    if (row->outcome == JOB_TIMEOUT && !evidence.limits.time_s && position == 0)
        evidence.limits.time_s = row->request.time_s;
    if (evidence.usage.elapsed_s < 0)
        evidence.usage.elapsed_s =
            job->pack->count == 1 && row->usage.elapsed_s >= 0
                ? row->usage.elapsed_s
                : (float)fmax(job->pack->writer.heard_s - attempt->started_s, 0);
    AUTO(verdict_free) struct verdict verdict = {0};
    if (evidence.job_outcome == JOB_OOM || evidence.job_outcome == JOB_TIMEOUT)
        diagnose(self->plan->def->diagnoser, &evidence, &verdict);
    else
        verdict.status = row->outcome == JOB_CANCELLED ? STATUS_CANCELLED : STATUS_INTERRUPTED;
    struct event event = {.kind = EVENT_END,
                          .id = job->pack->seats[position].history->id,
                          .n = attempt->n,
                          .end = {.status = verdict.status,
                                  .request = evidence.limits,
                                  .usage = evidence.usage,
                                  .stamp = attempt->stamp,
                                  .cost = attempt->unended ? NAN : attempt->cost,
                                  .exit_code = -1}};
    event.end.notes = (struct attempt_notes){
        .detail = verdict.detail ? verdict.detail : ending->detail,
        .evidence = ending->detail,
        .confidence = verdict.confidence,
        .need_bytes = verdict.need_bytes,
        .checkpoint = attempt->notes ? attempt->notes->checkpoint : 0,
    };
    session_record(self->session, &event);
}

static void end_attempts(struct controller *self, struct job *job, const struct ending *ending)
{
    for (size_t i = job->settled; i < job->pack->count; i++) {
        const struct attempt *attempt = job->dues[i].n ? job_attempt(job, i) : NULL;
        bool last = i + 1 == job->pack->count || !job_attempt(job, i + 1);
        if (attempt && (attempt->unended || attempt->status == STATUS_RUNNING ||
                        (attempt->status == STATUS_INTERRUPTED && last &&
                         job->pack->writer.stop != STOPPED_FAILED)))
            end_attempt(self, job, i, ending);
    }
}

static void add_log_notes(struct error *err, const struct ending *ending)
{
    AUTO(strvec_free) struct strvec lines = {0};
    strvec_split(&lines, strbuf_text(&ending->log), '\n');
    for (size_t i = lines.count - MIN(lines.count, NOTE_LINES + 1); i < lines.count; i++)
        if (*lines.items[i])
            error_note(err, "  %.300s", lines.items[i]);
}

static void fail_barren(struct controller *self, const struct job *job, const struct ending *ending)
{
    AUTO(error_clear) struct error err = {0};
    const char *log = strbuf_text(&ending->log);
    bool no_log = access(ending->log_path, F_OK) != 0;
    bool unseen = ending->row.exit_code == JOB_EXIT_UNSEEN || strstr(log, "cannot see") ||
                  (no_log && !job->begun && !ending->row.signal && ending->row.exit_code <= 0);
    AUTO(str_free) char *dir = path_absolute(self->plan->def->spec->dir);
    error_note(&err, "%s", ending->detail);
    if (job->pack->writer.stop_why && !ending->log.length)
        error_note(&err, "  %s", job->pack->writer.stop_why);
    add_log_notes(&err, ending);
    if (unseen) {
        error_write_what(
            &err, "the nodes cannot see the run directory '%s', or the working directory", dir);
        error_hint(&err,
                   "both must be on a file system that the nodes share: move there, or give -d");
    } else if (ending->row.exit_code == JOB_EXIT_SETUP || strstr(log, "snug: --setup ended")) {
        error_write_what(&err, "--setup fails in the jobs");
        error_hint(&err,
                   "mend the script, whose last command must succeed, and repeat the command");
    } else {
        error_write_what(&err, "jobs keep ending before they can run their tasks");
        error_hint(&err, "mend that and repeat the command; the job's output is in %s",
                   ending->log_path);
    }
    session_fail(self->session, &err);
    self->session->refused = !self->session->progress.ended;
}

/* A program may exist only on the nodes, but one that is on neither side is simply missing. */
static bool fail_if_program_is_missing(struct controller *self, const struct job *job)
{
    AUTO(error_clear) struct error err = {0};
    const struct plan *plan = self->plan;
    if (!job->pack->writer.stopped || job->pack->writer.stop != STOPPED_FAILED || self->successes ||
        plan->def->spec->setup ||
        program_check(plan->def->spec, recipe_program(plan->def->recipe), &err))
        return false;
    error_note(&err, "nor could a job on %s: %s", job->pack->writer.origin.host,
               job->pack->writer.stop_why);
    error_hint(&err, "check its name, or load it in the jobs: --setup 'module load NAME'");
    session_fail(self->session, &err);
    self->session->refused = !self->session->progress.ended;
    return true;
}

/* A job that got to none of its tasks costs them no attempt, so this is what ends the repeats. */
static void count_barren(struct controller *self, const struct job *job,
                         const struct ending *ending)
{
    uint32_t most = 0;
    if (self->session->fault.what || fail_if_program_is_missing(self, job))
        return;
    for (size_t i = job->settled; i < job->pack->count; i++) {
        uint8_t *count = &self->barren[job->dues[i].task];
        if (!job->dues[i].n)
            continue;
        *count += *count < UINT8_MAX;
        most = MAX(most, *count);
    }
    /* One bad node may take a task's jobs until it is avoided. */
    bool newly_avoided = false;
    if (ending->host) {
        size_t before = self->avoid.count;
        blame_node(self, ending->host, "got nowhere");
        newly_avoided = self->avoid.count > before && self->successes > 0;
    }
    if (!newly_avoided &&
        (most + self->barren_rounds >= MOST_BARREN_JOBS + (self->successes ? 2 : 0) ||
         ++self->barren_streak >= MOST_BARREN_STREAK))
        fail_barren(self, job, ending);
}

/* Killed for memory or time before snug could record a start: the first task's request was short.
 */
static bool charge_first_task(struct controller *self, struct job *job, const struct ending *ending)
{
    const struct due *due = &job->dues[0];
    if ((ending->row.outcome != JOB_OOM && ending->row.outcome != JOB_TIMEOUT) || !due->n)
        return false;
    struct event start = {
        .kind = EVENT_START,
        .id = job->pack->seats[0].history->id,
        .n = due->n,
        .why = due->why,
        .start = {.request = due->request, .tier = job->batch->record->submit.tier}};
    return session_record(self->session, &start);
}

static void conclude(struct controller *self, struct job *job, const struct ending *ending)
{
    AUTO(error_clear) struct error err = {0};
    const struct pack *pack = job->pack;
    enum job_outcome word = ending->row.outcome;
    bool failed = pack->writer.stopped && pack->writer.stop == STOPPED_FAILED;
    bool idle = pack->count > 0 && !job_attempt(job, 0);
    /* In case it is alive after all, on a node that the scheduler lost. */
    if (pack->begun && !pack->writer.stopped)
        claim_ask_cancel(self->plan->ledger, &pack->writer, &err);
    if (idle && charge_first_task(self, job, ending))
        idle = false;
    end_attempts(self, job, ending);
    if (word == JOB_NODE_FAILED)
        blame_node(self, ending->host, "were lost");
    else if ((idle || failed) && word != JOB_CANCELLED && word != JOB_PREEMPTED &&
             (word != JOB_NO_OUTCOME || failed || ending->log.length || job->begun ||
              job->phase == JOB_ACTIVE))
        count_barren(self, job, ending);
    retire_job(self, job, word, ending->detail);
}

/* How long its journal must have been still. Only where the scheduler itself killed the job are
 * its processes known to be gone. One that says it completed has surely closed its journal. */
static double silence_needed_s(const struct controller *self, const struct job_row *row)
{
    if (row->outcome == JOB_COMPLETED)
        return fmax(self->file_lag_s, 2 * HEARTBEAT_WAIT_S);
    if (row->outcome == JOB_NO_OUTCOME || row->outcome == JOB_NODE_FAILED || row->ran_again)
        return self->file_lag_s + HEARTBEAT_WAIT_S;
    return self->file_lag_s;
}

static bool begun_job_is_over(struct controller *self, const struct job *job)
{
    const struct writer *writer = &job->pack->writer;
    double silent_s = self->now_s - job->heard_s;
    if (writer->stopped && writer->stop != STOPPED_SIGNAL)
        return true;
    if (writer->stopped || writer->liveness == LIVENESS_OVER) {
        self->urgent = true;
        if (self->session->stopping && self->session->cause == STOPPED_CANCELLED)
            return true;
        if (writer->stopped)
            return (job->stage == STAGE_GONE && self->recalled_s >= job->gone_s) ||
                   silent_s > CLOSED_WAIT_S;
    }
    if (job->stage == STAGE_LIVE)
        return silent_s > BLIND_SILENCE_S && self->now_s - job->alive_s > BLIND_SILENCE_S;
    struct job_row none = {0};
    const struct job_row *row = job->end ? job->end : &none;
    bool second_copy = row->exit_code == JOB_EXIT_SECOND_COPY;
    double needed_s = silence_needed_s(self, second_copy ? &none : row);
    return silent_s >= needed_s && self->now_s - job->gone_s >= fmin(needed_s, self->file_lag_s) &&
           self->recalled_s >= job->gone_s;
}

/* Revoking is safe whatever the truth, so the wait only spares the queue needless jobs. */
static bool unbegun_job_is_over(struct controller *self, struct job *job)
{
    if (job->stage != STAGE_GONE || self->recalled_s < job->gone_s || !job->batch->record->job_id)
        return false;
    if (job->end && job->end->outcome == JOB_COMPLETED)
        return self->now_s >= job->gone_s + silence_needed_s(self, job->end) / 2;
    if (job->end && job->end->outcome != JOB_NO_OUTCOME)
        return true;
    self->urgent = true;
    return self->listed_s >= job->gone_s + job->batch->vanish_wait_s;
}

/* An element that is cancelled while it waits leaves no trace, though its array is still listed.
 * One that had run would have left a log, and a row that outlasts our last sight of it. */
static bool was_cancelled_alone(const struct controller *self, const struct job *job,
                                const struct ending *ending)
{
    return !job->begun && ending->row.outcome == JOB_NO_OUTCOME && !ending->row.host &&
           job->phase != JOB_ACTIVE && job->batch->listing == self->listing &&
           self->now_s - job->alive_s < ROW_LIFE_S && access(ending->log_path, F_OK) != 0;
}

void conclude_job(struct controller *self, struct job *job)
{
    const struct pack *pack = job->pack;
    AUTO(ending_free) struct ending ending = {0};
    if (pack->revoked) {
        /* By `snug cancel`, which made its tasks cancelled. */
        retire_job(self, job, JOB_CANCELLED, NULL);
        return;
    }
    if (pack->writer.stopped && pack->writer.stop == STOPPED_FINISHED && job_attempt(job, 0)) {
        retire_job(self, job, JOB_COMPLETED, NULL);
        return;
    }
    if (!(job->begun ? begun_job_is_over(self, job) : unbegun_job_is_over(self, job)))
        return;
    gather(self, job, &ending);
    if (was_cancelled_alone(self, job, &ending) ||
        (self->session->stopping && self->session->cause == STOPPED_CANCELLED)) {
        ending.row.outcome = JOB_CANCELLED;
        describe_ending(self, job, &ending);
    }
    if (!job->begun && !revoke_job(self, job, ending.row.outcome == JOB_CANCELLED))
        return;
    if (!job->begun && ending.row.outcome == JOB_NO_OUTCOME)
        self->vanish_wait_s = fmin(job->batch->vanish_wait_s * 2, MOST_VANISH_WAIT_S);
    conclude(self, job, &ending);
}
