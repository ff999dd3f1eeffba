#include "coordinator/reconcile.h"

#include <math.h>

static struct evidence gather_evidence(const struct dead_job *dead, const struct attempt *attempt,
                                       bool is_first)
{
    const struct job_row *row = &dead->end->row;
    enum job_outcome outcome = dead->end->outcome;
    bool is_shared = dead->job->submission->submit.slots > 1;
    /* A kill of the whole job is the task's own doing only if it had that memory or time alone. */
    bool is_bystander =
        (outcome == JOB_TIMEOUT && (!is_first || is_shared)) ||
        ((outcome == JOB_OOM || outcome == JOB_OUT_OF_STORAGE) && dead->running > 1);
    struct evidence evidence = {
        .exit_code = -1,
        .limits = *attempt->request,
        .usage = attempt->unended ? (struct usage){-1, -1, -1, -1, -1} : attempt->usage,
        .job_outcome = is_bystander ? JOB_PREEMPTED : outcome,
        .job_detail = dead->end->detail,
    };
    /* With no limit of snug's own, the scheduler's default was the limit. */
    if (evidence.job_outcome == JOB_OOM && !evidence.limits.mem_bytes)
        evidence.limits.mem_bytes = row->request.mem_bytes;
    if (evidence.job_outcome == JOB_TIMEOUT && !evidence.limits.time_s)
        evidence.limits.time_s = row->request.time_s;
    if (evidence.usage.elapsed_s < 0)
        evidence.usage.elapsed_s =
            dead->job->count == 1 && row->usage.elapsed_s >= 0
                ? row->usage.elapsed_s
                : (float)fmax(dead->job->writer.heard_s - attempt->started_s, 0);
    return evidence;
}

void reconcile_attempt(const struct dead_job *dead, const char *id, const struct attempt *attempt,
                       bool is_first)
{
    /* From inside a job, every signal looks like an interruption. Its end says which it was. */
    const struct writer *writer = &dead->job->writer;
    bool was_signalled = attempt->status == STATUS_INTERRUPTED && writer->stop != STOPPED_FAILED;
    if (!attempt->unended && !was_signalled)
        return;
    struct evidence evidence = gather_evidence(dead, attempt, is_first);
    AUTO(verdict_free) struct verdict verdict = {0};
    if (evidence.job_outcome == JOB_OOM || evidence.job_outcome == JOB_TIMEOUT ||
        evidence.job_outcome == JOB_OUT_OF_STORAGE)
        diagnose(dead->plan->def->diagnoser, &evidence, &verdict);
    else
        verdict.status =
            evidence.job_outcome == JOB_CANCELLED ? STATUS_CANCELLED : STATUS_INTERRUPTED;
    struct event event = {.kind = EVENT_END,
                          .id = id,
                          .n = attempt->n,
                          .end = {.status = verdict.status,
                                  .request = evidence.limits,
                                  .usage = evidence.usage,
                                  .stamp = attempt->stamp,
                                  .cost = attempt->unended ? NAN : attempt->cost,
                                  .exit_code = -1}};
    event.end.notes = (struct attempt_notes){
        .detail = verdict.detail ? verdict.detail : dead->end->detail,
        .evidence = dead->end->detail,
        .confidence = verdict.confidence,
        .need_bytes = verdict.need_bytes,
        .checkpoint = attempt->notes ? attempt->notes->checkpoint : 0,
    };
    session_record(dead->session, &event);
}

bool reconcile_unstarted(const struct dead_job *dead, const struct attempt_spec *first)
{
    struct event start = {.kind = EVENT_START,
                          .id = first->task->id,
                          .n = first->n,
                          .why = first->why,
                          .start = {.request = first->request,
                                    .batch = first->batch,
                                    .tier = dead->job->submission->submit.tier}};
    return dead->job->submission->submit.slots <= 1 &&
           (dead->end->outcome == JOB_OOM || dead->end->outcome == JOB_TIMEOUT) &&
           session_record(dead->session, &start);
}
