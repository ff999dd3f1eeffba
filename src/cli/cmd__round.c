/* snug _round: the last line of the script of a detached run's backstop job. */
#include "cli/round.h"
#include "cli/subcommand.h"

static int run(const struct invocation *call, struct error *err)
{
    return round_as_first_command(&call->operands, NULL, 0, err).status;
}

const struct subcommand command__round = {.name = "_round", .run = run};
