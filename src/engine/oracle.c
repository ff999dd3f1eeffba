#include "engine/oracle.h"

#include "engine/cluster.h"
#include "engine/controller.h"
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
    return (struct job_oracle){
        .ask = ask, .context = xcalloc(1, sizeof(struct roll)), .close = close_roll};
}

static enum liveness ask_unbegun(void *context, const struct pack *pack)
{
    AUTO(str_free) char *job_id = pack_job_id(pack);
    return job_id && pack->submission ? ask(context, pack->submission->submit.on, job_id)
                                      : LIVENESS_UNKNOWN;
}

struct job_oracle oracle_for_reader(const char *dir, bool waits)
{
    struct job_oracle oracle = oracle_of_schedulers();
    oracle.ask_unbegun = ask_unbegun;
    oracle.patience_s = waits ? cluster_file_lag_s(dir) : 0;
    return oracle;
}
