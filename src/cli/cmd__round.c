/* snug _round: the last line of the script of a job that goes on with a detached run. */
#include "cli/watch.h"
#include "coordinator/round.h"
#include "store/command_line.h"

/* A round speaks as the command that began the run, so its summary repeats that command. */
static int run(const struct invocation *call, struct error *err)
{
    AUTO(own_job_close) struct own_job job = {0};
    AUTO(strvec_free) struct strvec words = {0};
    if (!own_job_open(&job, &call->operands, err))
        return own_job_refusal(err);
    command_line_read(job.ledger, job.ledger->latest, true, &words);
    struct invocation first = {.argc = (int)words.count, .argv = words.items};
    struct presenter presenter = watch_presenter(&first);
    return round_run(&job, &presenter, err);
}

const struct subcommand command__round = {.name = "_round", .run = run};
