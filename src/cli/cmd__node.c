/* snug _node: what `snug _nodes` has the scheduler run on each node. */
#include "agent/nodes.h"
#include "cli/subcommand.h"

static int run(const struct invocation *call, struct error *err)
{
    return nodes_run_agent(&call->operands, err);
}

const struct subcommand command__node = {.name = "_node", .run = run};
