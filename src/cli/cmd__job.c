/* snug _job: the last line of the script of every job that runs tasks. */
#include "agent/job_agent.h"
#include "cli/subcommand.h"

static int run(const struct invocation *call, struct error *err)
{
    AUTO(own_job_close) struct own_job job = {0};
    return own_job_open(&job, &call->operands, err) ? job_agent_run(&job, err)
                                                    : own_job_refusal(err);
}

const struct subcommand command__job = {.name = "_job", .run = run};
