/* snug _entry: the first process of a job that is a container. */
#include "cli/subcommand.h"
#include "scheduler/entry.h"

static int run(const struct invocation *call, struct error *err)
{
    return entry_run(&call->operands, err);
}

const struct subcommand command__entry = {.name = "_entry", .run = run};
