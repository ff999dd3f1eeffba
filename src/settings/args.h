/* args: a command line, parsed by the option table. main() does this for every command, and
 * answers -h and --help itself, so a command sees only options that it takes, with sound values. */
#pragma once

#include "model/spec.h"
#include "settings/layer.h"

/* Options of one command that belong to no campaign. Strings are NULL where not given. */
struct flags {
    bool json, csv, watch;               /* plan, status, explain, diagnose, doctor */
    bool dry_run, script;                /* run, plan */
    bool standard_error;                 /* cat --stderr */
    bool submit;                         /* doctor */
    bool split;                          /* merge */
    bool link;                           /* export */
    bool failed, withdrawn, images, all; /* clean */
    char *as;                            /* export */
    char *file;                          /* run -f */
    char *output;                        /* report -o */
    char *input, *record;                /* exec */
    int64_t exit_code;                   /* diagnose --exit; -1 where not given */
    int signal;                          /* diagnose --signal; 0 where not given */
    int64_t attempt;                     /* cat; 0 where not given */
    int64_t run_number;                  /* resume --run; 0 where not given */
    struct strvec sets;                  /* run --set */
    int64_t parallel;                    /* replay; 0 where not given */
};

struct invocation {
    int argc;                      /* the whole command line, borrowed: */
    char **argv;                   /* argv[0] is the program, argv[1] the command */
    const struct strvec *recorded; /* borrowed: the line to record in its place, or NULL */
    bool help;
    /* What is not an option and stands before `--`: INPUT, NAME, TASK, JOBID. Their number suits
     * the command. A command whose name begins with _ gets all its arguments here, unparsed. */
    struct strvec operands;
    struct flags flags;
    /* What the options alone say: `dir` is always set, `name` only by --name, and caps that were
     * not mentioned are CAP_UNSET. run, plan and exec get whole specs from settings/campaigns.h. */
    struct spec spec;
    struct layer layer; /* the same, unmerged */
};

/* Free the invocation whether or not this succeeds. */
bool args_parse(int argc, char **argv, struct invocation *call, struct error *err);
/* Where a call seems to have a command but no `--`, sets a hint that shows it with one. */
bool args_hint_dashes(const struct invocation *call, struct error *err);
void invocation_free(struct invocation *call);
