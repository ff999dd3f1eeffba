/* subcommand: run, plan, status... The file cmd_NAME.c defines command_NAME, and the build lists
 * every such file in `commands`. */
#pragma once

#include "model/exit_status.h"
#include "settings/args.h"

struct subcommand {
    const char *name;     /* one that begins with _ is snug's own, and is not shown */
    int rank;             /* its place in the help */
    const char *summary;  /* one line */
    const char *usage;    /* what follows "snug NAME", one form a line */
    const char *examples; /* whole command lines, one a line */
    /* Returns the exit status. If `err` is set on return, main prints it. main also flushes
     * standard output, and reports if it could not be written. */
    int (*run)(const struct invocation *call, struct error *err);
};

extern const struct subcommand *const commands[]; /* ends with NULL */
