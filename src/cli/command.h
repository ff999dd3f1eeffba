/* command: one subcommand of snug. The file cmd_NAME.c defines command_NAME, and the build lists
 * every such file in `commands`. */
#pragma once

#include "settings/args.h"

enum exit_status {
    EXIT_ALL_OK = 0,
    EXIT_SOME_FAILED = 1,
    EXIT_REFUSED = 2,      /* nothing was started */
    EXIT_CANNOT_GO_ON = 3, /* the run can be resumed */
    EXIT_SIGNAL_BASE = 128,
};

struct command {
    const char *name;     /* one that begins with _ is snug's own, and is not shown */
    int rank;             /* its place in the help */
    const char *summary;  /* one line */
    const char *usage;    /* what follows "snug NAME", one form a line */
    const char *examples; /* whole command lines, one a line */
    /* Returns the exit status. If `err` is set on return, main prints it. main also flushes
     * standard output, and reports if it could not be written. */
    int (*run)(const struct invocation *call, struct error *err);
};

extern const struct command *const commands[]; /* ends with NULL */
