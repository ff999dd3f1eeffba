/* snug _nodes: the last line of the script of a job that runs tasks on several nodes. */
#include "agent/nodes.h"
#include "cli/subcommand.h"

static int run(const struct invocation *call, struct error *err)
{
    return nodes_start_agents(&call->operands, err);
}

const struct subcommand command__nodes = {.name = "_nodes", .run = run};
