#include "engine/oracle.h"

#include "scheduler/scheduler.h"

static enum liveness ask(void *context, enum backend scheduler, const char *job_id)
{
    (void)context;
    enum aliveness answer = scheduler_job_alive(scheduler, job_id);
    return answer == ALIVE_YES  ? LIVENESS_LIVE
           : answer == ALIVE_NO ? LIVENESS_OVER
                                : LIVENESS_UNKNOWN;
}

struct job_oracle oracle_of_schedulers(void)
{
    return (struct job_oracle){.ask = ask};
}
