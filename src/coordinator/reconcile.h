/* reconcile: records what became of the attempts of a job that died, since the job could not. */
#pragma once

#include "allocation/job_end.h"
#include "model/attempt_spec.h"
#include "plan/plan.h"

struct dead_job {
    const struct plan *plan;
    struct session *session;
    const struct job *job;
    const struct job_end *end;
    size_t running; /* how many attempts it had under way */
};

/* Ends an attempt that the job started, unless the job's own end for it stands. `is_first` is
 * whether it had the whole of the job's time. */
void reconcile_attempt(const struct dead_job *dead, const char *id, const struct attempt *attempt,
                       bool is_first);
/* For a job that started nothing. If the scheduler killed it for memory or time, its first task's
 * request was too small: this then records a start for it, and returns true. */
bool reconcile_unstarted(const struct dead_job *dead, const struct attempt_spec *first);
