/* shell_verdict: which failures in a script are provided for, and which bash would hide. */
#pragma once

#include "command/shell_outline.h"

/* What a command is there for. A group or a function has the role of its last command. */
enum shell_role {
    SHELL_WORKS,
    SHELL_ANSWERS, /* a status of 1 means no, as with test and grep */
    SHELL_JUMPS,   /* break, continue, return and exit */
};

struct judged_command {
    const struct shell_command *syntax;
    enum shell_role role;
    bool may_be_script; /* it may run several commands: a group, a function, eval */
    bool sources;       /* source or . */
    bool sets_up;       /* that, or module, conda and their kin */
    bool only_asks;     /* it is grep -q, or a grep whose output is discarded */
    bool filters;       /* it is grep -v, which passes on most of what it reads */
    bool saves_copy;    /* it is tee with a file, which SIGPIPE would cut short */
};

/* What a SIGPIPE from a reader further out means for a pipeline. */
enum shell_outer_reader {
    SHELL_NO_OUTER_READER,
    SHELL_GOES_ON,  /* it is within a command that writes to a pipe: what follows must still run */
    SHELL_ENDS_LOOP /* the same, in a loop that might never end otherwise */
};

struct judged_pipeline {
    const struct shell_pipeline *syntax;
    struct judged_command *commands;
    size_t count;
    bool is_tested;     /* the script provides for its failure, or for that of what holds it */
    bool is_unheard;    /* bash would drop its status, as in `x $(a)` and `a & wait` */
    bool hides_writers; /* it would drop those of all but its last command: `a | grep x && b; c` */
    bool is_question;   /* it ends in a test, whose no chooses what runs next and is no failure */
    bool is_left_running; /* & follows it, and the script neither waits for it nor kills it */
    bool decides;         /* its status may decide what runs next: before &&, or in a function */
    bool counts_up;       /* it is ((n++)) or let n++, whose status is 1 where n was 0 */
    bool follows_test;    /* && joins it to an earlier test */
    /* If it ends an optional step, `test && action`, that is the last of a loop's body or of a
     * substitution: where the tests begin and end. Else both are 0. */
    size_t guard_start, guard_end;
    enum shell_outer_reader outer_reader;
};

struct shell_verdict {
    struct judged_pipeline *pipelines; /* in the outline's order */
    size_t count;
    bool runs_unseen_code; /* it has source or eval */
};

/* The result borrows the outline. */
struct shell_verdict shell_verdict_of(const struct shell_text *script,
                                      const struct shell_outline *outline);
void shell_verdict_free(struct shell_verdict *verdict); /* for AUTO */
