/* liveness: whether a process, or a scheduler's job, is still there. */
#pragma once

#include "base/alloc.h"

enum liveness { LIVENESS_UNKNOWN, LIVENESS_LIVE, LIVENESS_OVER };

enum { NO_INDEX = -1 }; /* of a job that is no element of an array */

/* A scheduler's job, as a journal names it. Strings are borrowed. */
struct job_ref {
    const char *scheduler;
    const char *id; /* the job's own; with an index, that of its array */
    int32_t index;
    const char *cluster, *user; /* NULL where not recorded */
};

/* Lets the store ask about jobs without knowing schedulers. Zeroed, it asks nobody.
 * scheduler/job_liveness.h makes the real one. */
struct job_liveness {
    /* OVER only if the job's own scheduler answered, and would have shown the job. */
    enum liveness (*ask)(void *context, const struct job_ref *job);
    void *context;
    void (*close)(void *context); /* or NULL */
    /* Also ask about jobs that have not begun, and whose coordinator is over. One that is missing
     * for patience_s is taken to be over. Only for a reader: a coordinator must revoke such a job
     * first. */
    bool asks_unbegun;
    double patience_s;
    /* After `ask`: why jobs of that submission wait, or NULL. Borrowed until the next `ask`. */
    const char *(*why_pending)(void *context, const struct job_ref *job);
};

static inline void job_liveness_close(struct job_liveness *jobs) /* for AUTO */
{
    if (jobs->close)
        jobs->close(jobs->context);
    *jobs = (struct job_liveness){0};
}
