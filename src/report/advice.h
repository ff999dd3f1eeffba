/* advice: the decisions that only the user can make, each with the command to paste. */
#pragma once

#include "report/suggest.h"
#include "report/totals.h"

struct advice {
    struct step {
        char *what;    /* "to retry 3 tasks with more memory" */
        char *cost;    /* "at most 144 GiB-hours", or NULL */
        char *command; /* safe on a terminal */
    } * steps;         /* the most useful last */
    size_t count;
};

/* `call` is the run that has just ended. With NULL, the advice is for the whole campaign, and
 * shards that never ran are named. */
struct advice advice_for(const struct totals *totals, const struct spec *call,
                         enum audience audience);
void advice_free(struct advice *advice); /* for AUTO */
