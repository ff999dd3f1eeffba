#include "allocation/job_end.h"

#include "allocation/job_ids.h"
#include "allocation/staging.h"
#include "scheduler/script.h"

static const char *const phrases[] = {
    [JOB_NO_OUTCOME] = "is gone, and the scheduler does not say how it ended",
    [JOB_COMPLETED] = "ended",
    [JOB_FAILED] = "failed",
    [JOB_OOM] = "ran out of memory",
    [JOB_TIMEOUT] = "reached its time limit",
    [JOB_CANCELLED] = "was cancelled",
    [JOB_PREEMPTED] = "was preempted",
    [JOB_NODE_FAILED] = "lost its node",
    [JOB_OUT_OF_STORAGE] = "filled its disk",
    [JOB_NEVER_STARTED] = "could not start",
};

void job_end_set_outcome(struct job_end *end, const struct job *job, enum job_outcome outcome)
{
    const struct submit *submit = &job->submission->submit;
    AUTO(str_free) char *id = job_id_of(job);
    struct strbuf text = {0};
    /* A job that leaves within a preemption's grace time has ended by itself, to its scheduler. */
    bool was_warned =
        (outcome == JOB_COMPLETED || outcome == JOB_FAILED) && job->writer.stop == STOPPED_SIGNAL;
    strbuf_printf(&text, "%s job %s %s", scheduler_title(submit->on), id ? id : submit->name,
                  was_warned ? "got a signal, as before a preemption, and ended"
                             : phrases[outcome]);
    if (end->host)
        strbuf_printf(&text, "%s%s", outcome == JOB_NODE_FAILED ? " " : " on ", end->host);
    if (end->row.state && outcome != JOB_NO_OUTCOME)
        strbuf_printf(&text, " (%s)", end->row.state);
    end->outcome = outcome;
    str_set(&end->detail, strbuf_take(&text));
}

void job_end_gather(struct job_end *end, const struct allocation_view *view,
                    const struct ledger *ledger, struct diagnoser *diagnoser)
{
    const struct job *job = view->job;
    const struct writer *writer = &job->writer;
    end->kind = JOB_END_DIED;
    end->row =
        view->end ? *view->end : (struct job_row){.exit_code = -1, .usage = {-1, -1, -1, -1, -1}};
    end->host = end->row.host ? end->row.host : writer->origin.host;
    end->log_path = staging_log_path(ledger, job->submission->run_number,
                                     job->submission->submit.first, job_element(job));
    struct evidence evidence = job_row_evidence(&end->row, end->log_path, &end->log);
    enum job_outcome outcome = diagnose_job_outcome(diagnoser, &evidence);
    /* What a second copy did says nothing of the first, which may be running still. */
    if (end->row.exit_code == JOB_EXIT_SECOND_COPY && outcome == JOB_FAILED)
        outcome = JOB_NO_OUTCOME;
    if (writer->stopped && writer->stop == STOPPED_FAILED && outcome == JOB_NO_OUTCOME)
        outcome = JOB_FAILED;
    if (writer->stopped && writer->stop == STOPPED_CANCELLED)
        outcome = JOB_CANCELLED;
    end->left_no_trace =
        outcome == JOB_NO_OUTCOME && !end->log.length && !view->begun && view->phase != JOB_ACTIVE;
    job_end_set_outcome(end, job, outcome);
}

void job_end_free(struct job_end *end)
{
    strbuf_free(&end->log);
    free(end->log_path);
    free(end->detail);
}

void job_end_record(const struct job_end *end, const struct job *job, struct session *session)
{
    const struct origin *origin = &job->writer.origin;
    if (end->detail)
        session_record(session,
                       &(struct event){.kind = EVENT_JOB_END,
                                       .why = end->detail,
                                       .job_end = {origin->run_number, origin->job, end->outcome}});
}

char *job_obstacle_text(const struct scheduler_ops *ops, const char *verb, const char *id,
                        const char *words)
{
    struct strbuf text = {0};
    AUTO(strvec_free) struct strvec lines = {0};
    strvec_split(&lines, words, '\n');
    strbuf_printf(&text, "%s %s%s%s:", ops->title, verb, id ? " " : "", id ? id : "");
    for (size_t i = 0; i < lines.count; i++) {
        const char *label = strstr(lines.items[i], "error: ");
        if (*lines.items[i])
            strbuf_printf(&text, "%s %s", i ? ";" : "",
                          label ? label + strlen("error: ") : lines.items[i]);
    }
    const char *advice = scheduler_advise(ops, words);
    if (advice)
        strbuf_printf(&text, "; %s", advice);
    return strbuf_take(&text);
}
