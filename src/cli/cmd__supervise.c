#include "cli/subcommand.h"
#include "host/supervisor.h"

static int run(const struct invocation *call, struct error *err)
{
    if (supervisor_run(&call->operands))
        return EXIT_ALL_OK;
    error_write_what(err, "'_supervise' is for snug's own use");
    return EXIT_REFUSED;
}

const struct subcommand command__supervise = {.name = "_supervise", .run = run};
