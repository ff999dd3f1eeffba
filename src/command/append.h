/* append: where the input goes in a command that has no placeholder for it. Pure. */
#pragma once

#include "command/placeholder.h"

struct append_case {
    const struct shell_text *words;
    size_t count;
    const struct placeholder_list *placeholders;
    bool is_script;       /* the last word is */
    bool refers_to_input; /* in another way, such as $SNUG_ID */
    const char *spelling; /* of what is appended, for errors */
};

struct append_place {
    bool as_word;       /* a word of its own, after the others */
    size_t in_script;   /* or after so many units of the script; with neither, nowhere */
    const char *remark; /* see template_input_remark */
};

/* Fills a zeroed place. Refuses where no place is plainly right, or the input would be destroyed.
 */
bool append_find_place(const struct append_case *command, struct append_place *place,
                       struct error *err);
