/* shell_outline: the pipelines of a bash script, and the commands in each. It knows the
 * grammar only; shell_verdict.h says what a failure means. */
#pragma once

#include "command/shell.h"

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
    size_t first_within, end_within; /* the pipelines within it, substitutions aside */
    char *program;                   /* of a simple command, as written; else NULL */
    size_t program_end;
    struct shell_text *words; /* the program and its arguments; they point into the script */
    size_t word_count;
    char *defines; /* the name of the function that it defines, or NULL */
    enum shell_errors errors;
    bool redirects_output, discards_output;
    struct shell_text here_string; /* the word after <<<, if there is one */
    bool is_simple;                /* words and redirections only */
    bool may_loop_forever;         /* while, until and for ((...)) */
    size_t ampersand;              /* the position of the & if |& follows it, else 0 */
};

/* One command, or several joined by |. They exclude a leading ! or time. */
struct shell_pipeline {
    struct shell_command *commands;
    size_t count;
    size_t start; /* with the ! or time */
    bool is_negated, is_timed;
    bool in_condition, in_substitution;
    size_t background_end;  /* if & follows it, the position after that; else 0 */
    bool within_background; /* it, or a list or command that holds it, ends in & */
    bool is_joined;         /* && or || stands before it */
    bool before_and, before_or;
    bool before_status; /* the next command has $? or PIPESTATUS */
    bool is_final;      /* it is in the last && and || list of the script or substitution */
    bool ends_body;     /* it is the last of a loop's body or of a substitution */
};

/* A $(...), `...` or <(...). */
struct shell_substitution {
    size_t first, end;                   /* its pipelines */
    const struct shell_command *command; /* the innermost that holds it, or NULL */
    size_t holder;                       /* that command's pipeline */
};

struct shell_outline {
    /* Each comes after those within it. The script's last is the last one not in a substitution. */
    struct shell_pipeline *pipelines;
    size_t count;
    struct shell_substitution *substitutions; /* each comes before those within it */
    size_t substitution_count;
    bool understood; /* false after a syntax error; then there are no pipelines */
    bool defines_functions;
    bool redirects_errors;    /* some command does */
    bool uses_arguments;      /* $1 or $@, where nothing in the script sets them */
    const char *hidden_by_sh; /* a construct whose failure plain sh would not show, or NULL */
};

void shell_outline_read(struct shell_outline *outline, const struct shell_text *script);
void shell_outline_free(struct shell_outline *outline);

/* The pipeline that the script ends with, or NULL. */
const struct shell_pipeline *shell_outline_last(const struct shell_outline *outline);
/* The script's command, if it is a single simple one that is waited for; else NULL. */
const struct shell_command *shell_outline_only_command(const struct shell_outline *outline);
