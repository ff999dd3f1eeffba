/* braces: judges a name in braces that is no placeholder. It may be a mistake, such as a misspelt
 * column, or belong to another program, as in awk '{print}' and [0-9]{2}. */
#pragma once

#include "command/template.h"

/* Where the braces stand. */
struct braces {
    const struct strvec *words; /* the command, or the one value */
    size_t word;
    size_t start, end; /* of the braces within that word */
    bool in_script;    /* a shell splits that word further */
    const char *name;
};

enum braces_verdict {
    BRACES_STAY,
    BRACES_DOUBTFUL, /* they stay, with a warning */
    BRACES_MISTAKEN, /* a placeholder was plainly meant */
};

/* Unless they simply stay, *advice is what to write instead, and the caller frees it. */
enum braces_verdict braces_judge(const struct braces *braces,
                                 const struct template_options *options, char **advice);
