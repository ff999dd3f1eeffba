/* repeats: finds the words that --batch and --gather repeat for each member. For template.c. */
#pragma once

#include "command/shell.h"

struct repeat_search {
    const bool *repeats; /* for each hole: its value differs from member to member */
    const struct shell_hole *holes;
    shell_unit begin, end; /* to put around each such word */
    bool only_one;         /* a simple command may have no second one */
};

struct repeat_fault {
    size_t hole;
    const struct shell_refusal *why; /* NULL: there is no fault */
};

/* Marks such words among a command's own, and within those of them that are scripts. */
struct repeat_fault repeats_mark(struct shell_text *words, const bool *is_script, size_t count,
                                 const struct repeat_search *search);
