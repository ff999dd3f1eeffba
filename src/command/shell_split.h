/* shell_split: a command's words as plain strings, for finding the files that it names.
 *
 * A word that could itself be a script, such as that of `sh -c` or `ssh`, is followed by its own
 * words. Words with an expansion are left out, since only the running shell knows them. */
#pragma once

#include "base/str.h"

struct split_word {
    char *text;      /* without its quotes */
    bool is_program; /* it starts a command, or follows only assignments */
    /* For the target of an output redirection: */
    unsigned arrows; /* 1 for >, 2 for >>; 0 for any other word */
    bool takes_errors;
};

struct split_command {
    struct split_word *words; /* in the order written */
    size_t count;
    bool merges_errors; /* it has 2>&1 or |& */
};

/* A command of one word is a script. The caller frees the result. */
struct split_command shell_split(const struct strvec *command);
void split_command_free(struct split_command *split); /* for AUTO */
