/* agent: the one loop that runs attempts. It takes them from a source, starts as many as fit on
 * this host, raises their limits in place, and records them in its session's journal. A local run
 * and a scheduler job differ only in the source. */
#pragma once

#include "agent/source.h"
#include "plan/job_def.h"
#include "policy/admit.h"
#include "store/session.h"

/* What a job that snug submitted gives its agent. */
struct job_share {
    struct load capacity; /* a memory of INT64_MAX is whatever the job was given */
    double time_left_s;   /* negative: no limit */
    double length_s;
};

/* Whether it is a job that runs one task at a time. `job` may be NULL. */
static inline bool job_share_is_single(const struct job_share *job)
{
    return job && job->capacity.tasks == 1;
}

/* All is borrowed. */
struct agent_setup {
    const struct job_def *def;
    const struct ledger *ledger; /* that the session's journal is folded into */
    struct session *session;
    struct source source;
    size_t work;                 /* about how many attempts that has, for notices */
    const struct job_share *job; /* NULL outside snug's own jobs */
    bool pass_stdin;             /* tasks may read snug's standard input */
};

/* Returns when nothing runs, and the source has no more or the session is stopping. */
void agent_run(const struct agent_setup *setup);
