/* shell_outline: the pipelines of a bash script, and the commands in each. */
#pragma once

#include "command/shell.h"

/* What a command is there for. A group or a function has the role of its last command. */
enum shell_role {
    SHELL_WORKS,
    SHELL_ANSWERS, /* a status of 1 means no, as with test and grep */
    SHELL_JUMPS,   /* break, continue, return and exit */
};

/* Where a command's own redirections send its standard error. */
enum shell_errors {
    SHELL_ERRORS_STAY,
    SHELL_ERRORS_MUTED,
    SHELL_ERRORS_MERGED,
    SHELL_ERRORS_MOVED
};

/* Positions are in the script's units; `end` is past the last. */
struct shell_command {
    size_t start, end;
    char *program; /* of a simple command, as written; else NULL */
    size_t program_end;
    enum shell_role role;
    enum shell_errors errors;
    bool discards_output;
    bool is_simple;     /* words and redirections only */
    bool may_be_script; /* it may run several commands: a group, a function, eval */
    bool sources;       /* source or . */
    bool sets_up;       /* that, or module, conda and their kin */
    bool saves_copy;    /* it is tee with a file, which SIGPIPE would cut short */
    size_t ampersand;   /* the position of the & if |& follows it, else 0 */
};

/* What a SIGPIPE from a reader further out means for a pipeline. */
enum shell_outer_reader {
    SHELL_NO_OUTER_READER,
    SHELL_GOES_ON,  /* it is within a command that writes to a pipe: what follows must still run */
    SHELL_ENDS_LOOP /* the same, in a loop that might never end otherwise */
};

/* One command, or several joined by |. It excludes a leading ! or time. */
struct shell_pipeline {
    struct shell_command *commands;
    size_t count;
    bool in_background, in_condition, in_substitution;
    bool within_background; /* it, or a list or command that holds it, ends in & */
    bool is_tested;         /* the script provides for its failure, or for that of what holds it */
    bool before_and;        /* && follows it */
    bool is_final;          /* it is in the last && and || list of the script or substitution */
    bool is_unheard;        /* bash would drop its status, as in `x $(a)` and `a & wait` */
    bool decides;           /* its status may decide what runs next: before &&, or in a function */
    bool counts_up;         /* it is ((n++)) or let n++, whose status is 1 where n was 0 */
    /* If it ends an optional step, `test && action`, that is the last of a loop's body or of a
     * substitution: where the tests begin and end. Else both are 0. */
    size_t guard_start, guard_end;
    bool follows_test; /* && joins it to an earlier test */
    bool is_timed;     /* `time` stands before it, at this position: */
    size_t start;
    enum shell_outer_reader outer_reader;
};

struct shell_outline {
    /* Each comes after those within it. The script's last is the last one not in a substitution. */
    struct shell_pipeline *pipelines;
    size_t count;
    bool understood; /* false after a syntax error; then there are no pipelines */
    bool defines_functions;
    bool redirects_errors;    /* some command does */
    bool uses_arguments;      /* $1 or $@, where nothing in the script sets them */
    const char *hidden_by_sh; /* a construct whose failure plain sh would not show, or NULL */
};

void shell_outline_read(struct shell_outline *outline, const struct shell_text *script);
void shell_outline_free(struct shell_outline *outline);

bool shell_outline_has_unheard(const struct shell_outline *outline);
/* The pipeline that the script ends with, or NULL. */
const struct shell_pipeline *shell_outline_last(const struct shell_outline *outline);
/* The script's command, if it is a single simple one that is waited for; else NULL. */
const struct shell_command *shell_outline_only_command(const struct shell_outline *outline);
