/* writer: who writes a journal, and the scheduler jobs that coordinators submitted. These are plain
 * structs, which only the ledger changes. */
#pragma once

#include "model/event.h"
#include "model/liveness.h"

struct job;

/* What a coordinator answered to options from `snug resume`. */
struct handover {
    bool refused;
    const char *said;
};

/* The one process that writes a journal: a coordinator or a job. */
struct writer {
    struct origin origin;
    const struct header *header; /* NULL if it is damaged, or not written yet */
    enum liveness liveness;      /* as last judged; OVER is final */
    bool stopped;                /* it said that it is over, for this cause: */
    enum stop_cause stop;
    const char *stop_why;
    double started_s, heard_s; /* its first and last record, by its own clock */
    bool cancelled;            /* so are the tasks that it had not begun */
    bool ours;                 /* this process writes it */
    const char *stem;          /* "k" or "k.m" */
    struct job *job;           /* of a job; NULL for a coordinator */
    struct journal_reader *reader;
    struct handover *handovers; /* a coordinator's, in order */
    uint32_t handover_count;
    uint32_t last_submitted; /* the highest first job of its submissions */
};

/* A task's place in a chunk. It is `queued` while the chunk is open and attempt n has not begun. */
struct assignment {
    struct history *history;
    const struct job_chunk *chunk;
    const struct request *request;
    const struct batch *batch; /* or NULL; its followers have this assignment too */
    uint32_t n;
};

/* The tasks that a job was given at one time. */
struct job_chunk {
    const struct job *job;
    struct job_chunk *next; /* of the same job */
    uint32_t number;
    bool released;
    uint32_t assigned_by; /* the run whose record, at this offset, gave it its tasks; or 0 */
    int64_t offset;
    struct assignment *assignments;
    size_t count;
};

/* One scheduler job. It is open until it is revoked or ended, or its writer is over. */
struct job {
    struct writer writer;
    const struct submission *submission; /* NULL only if that record is damaged */
    struct job_chunk *chunks;            /* the last that was read of comes first */
    size_t count;                        /* of tasks, in all of them */
    bool begun, revoked;
    bool has_last_chunk; /* it was told to wait for no more */
    bool ended;          /* a job_end is recorded, with: */
    enum job_outcome outcome;
    const char *detail;
    double missing_s; /* since when it is unlisted without having begun, on our clock; or 0 */
};

struct submission {
    uint32_t run_number;
    struct submit submit;
    const char *job_id;  /* NULL until accepted */
    const char *pending; /* why its jobs wait, by the scheduler; or NULL */
    double at_s;
    struct job **jobs; /* submit.count of them; NULL where its record was never written */
};

/* These three need its submission. Its position there, and that of the scheduler's job around it:
 */
static inline uint32_t job_index(const struct job *job)
{
    return job->writer.origin.job - job->submission->submit.first;
}

static inline uint32_t job_element(const struct job *job)
{
    return job_index(job) / submit_agents(&job->submission->submit);
}

/* Whether both are agents in one job of the scheduler. */
static inline bool job_is_beside(const struct job *job, const struct job *other)
{
    return job->submission == other->submission && job_element(job) == job_element(other);
}

/* A job with no tasks and no room for any is the backstop of a detached run. */
static inline bool job_is_round(const struct job *job)
{
    return job->submission && !job->count && !job->submission->submit.slots;
}

/* Whether it was submitted later than job k.m. */
static inline bool job_is_after(const struct job *job, uint32_t run_number, uint32_t number)
{
    const struct origin *origin = &job->writer.origin;
    return origin->run_number == run_number ? origin->job > number
                                            : origin->run_number > run_number;
}

/* Whether the campaigns that come after a run are to start when it stops so. */
static inline bool stop_ends_campaign(enum stop_cause cause)
{
    return cause == STOPPED_FINISHED || cause == STOPPED_HALTED;
}

static inline bool job_is_open(const struct job *job)
{
    return job->writer.liveness != LIVENESS_OVER;
}

static inline bool chunk_is_open(const struct job_chunk *chunk)
{
    return !chunk->released && job_is_open(chunk->job);
}
