/* rules: what single lines of a log mean. A line takes the first rule that matches it, going
 * through the families in the order of `rule_families`. */
#pragma once

#include "base/alloc.h"
#include "model/status.h"

enum line_role {
    ROLE_PLAIN,     /* no rule matched */
    ROLE_NOISE,     /* quoted source, stack frames, advice, a wrapper's echo of the exit status */
    ROLE_WARNING,   /* whatever it names, the program went on */
    ROLE_SURVIVED,  /* the program says that it got over what came just before */
    ROLE_PROGRESS,  /* ordinary work */
    ROLE_CHAINED,   /* the next exception arose from the last one */
    ROLE_AUTHORITY, /* a scheduler or the kernel says why it ended the job */
    ROLE_CAUSE,     /* a fatal message that names its cause */
    ROLE_VAGUE,     /* a shortage of memory that does not say whose: it yields to any cause */
    ROLE_SIGNAL,    /* a report of a fatal signal */
    ROLE_AFTERMATH, /* what a launcher does to the rest once one process has failed */
    ROLE_FAULT,     /* an error of the program's own, which no shortage leads to */
    ROLE_COMPLAINT, /* any other error message; it may follow from an earlier cause */
    ROLE_USER,      /* one of the user's rules */
};

struct rule {
    enum line_role role;
    enum status status;
    const char *means;   /* for the user, or NULL if the line speaks for itself */
    const char *pattern; /* PCRE2, in any letter case unless it says (?-i) */
};

struct rule_family {
    const struct rule *rules;
    size_t count;
};

extern const struct rule_family rules_quoted, rules_scheduler, rules_survived, rules_lookalike,
    rules_device, rules_storage, rules_memory, rules_ending;

/* What some rules mean is also a fact that the verdict uses. */
extern const char MEANS_FAULTY_DEVICE[], MEANS_GRID_ENGINE_LIMIT[], MEANS_FAILED_RANK[],
    MEANS_NODE_FAILURE[], MEANS_LOST_NODE[];
