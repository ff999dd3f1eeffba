/* job_end: how a job ended, from its journal, the scheduler's row and its standard error. */
#pragma once

#include "allocation/allocation.h"
#include "diagnose/diagnose.h"

enum job_end_kind {
    JOB_END_FINISHED,   /* its agent ran out of work, and said so */
    JOB_END_WITHDRAWN,  /* it was revoked or never submitted, and did nothing */
    JOB_END_IMPOSSIBLE, /* the same, because the scheduler would never run it */
    JOB_END_DIED,       /* it was killed or lost, or failed */
};

struct job_end {
    enum job_end_kind kind;
    enum job_outcome outcome;
    char *detail; /* one line for the journal; NULL where the job's own journal says it all */

    /* Of one that died: */
    struct job_row row; /* borrows its strings */
    struct strbuf log;
    char *log_path;
    const char *host;   /* or NULL */
    bool left_no_trace; /* nothing shows that it ever reached a node */
    bool predates_run;  /* it is an earlier run's, and was gone before this one saw it */
};

/* Fills a zeroed struct, for a job that died. */
void job_end_gather(struct job_end *end, const struct allocation_view *view,
                    const struct ledger *ledger, struct diagnoser *diagnoser);
void job_end_set_outcome(struct job_end *end, const struct job *job, enum job_outcome outcome);
void job_end_free(struct job_end *end);
/* "Slurm VERB ID: WORDS; ADVICE" on one line, from a scheduler's words of any length. `id` may be
 * NULL. The caller frees it. */
char *job_obstacle_text(const struct scheduler_ops *ops, const char *verb, const char *id,
                        const char *words);
/* Journals it, if it has a detail. */
void job_end_record(const struct job_end *end, const struct job *job, struct session *session);
