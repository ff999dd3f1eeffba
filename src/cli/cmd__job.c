/* snug _job: the last line of the script of every job that runs tasks. */
#include "cli/round.h"
#include "cli/subcommand.h"
#include "coordinator/hosting.h"

static int run(const struct invocation *call, struct error *err)
{
    return hosting_run_job(&call->operands, round_as_first_command, err);
}

const struct subcommand command__job = {.name = "_job", .run = run};
