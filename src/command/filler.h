/* filler: turns a word with holes into text, for one attempt. For template.c. */
#pragma once

#include "command/placeholder.h"

/* All is borrowed. Each hole is a position in the first two. */
struct filler {
    const struct placeholder *placeholders;
    const struct shell_hole *holes;
    const struct placeholder_scope *scope;
    const struct template_values *values;
};

/* The caller frees it. NULL on failure. */
char *filler_text(const struct filler *filler, const struct shell_text *word, bool is_script,
                  struct error *err);
/* Appends it to argv, once for each member if it is a repeated word. */
bool filler_add_words(const struct filler *filler, const struct shell_text *word, bool is_script,
                      struct strvec *argv, struct error *err);
/* Refuses, with EILSEQ, a value that would change the code that the hole is in. */
bool filler_check_code(const struct filler *filler, size_t hole, struct error *err);
/* Adds the most bytes that it can take in a command. */
void filler_measure(const struct filler *filler, const struct shell_text *word, bool is_script,
                    struct template_length *length);
