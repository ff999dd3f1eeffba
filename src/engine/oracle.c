#include "engine/oracle.h"

#include "scheduler/roll.h"

static enum liveness ask(void *context, enum backend scheduler, const char *job_id)
{
    enum aliveness answer = roll_ask(context, scheduler, job_id);
    return answer == ALIVE_YES  ? LIVENESS_LIVE
           : answer == ALIVE_NO ? LIVENESS_OVER
                                : LIVENESS_UNKNOWN;
}

static void close_roll(void *context)
{
    roll_free(context);
    free(context);
}

struct job_oracle oracle_of_schedulers(void)
{
    return (struct job_oracle){ask, xcalloc(1, sizeof(struct roll)), close_roll};
}
