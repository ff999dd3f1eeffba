/* snug _nodes: the last line of the script of a job that runs tasks on several nodes. */
#include "cli/round.h"
#include "cli/subcommand.h"
#include "coordinator/hosting.h"

static int run(const struct invocation *call, struct error *err)
{
    return hosting_run_nodes(&call->operands, round_as_first_command, err);
}

const struct subcommand command__nodes = {.name = "_nodes", .run = run};
