/* samples: the latest successful tasks of a campaign, and those killed for memory, beside the
 * feature that best predicts their memory. It is all that the learned relation is drawn from. */
#pragma once

#include "base/str.h"

#define EXAMPLE_NO_X (-1.0) /* the task lacks the feature, as with an empty cell */

struct samples {
    /* As a formula writes the feature as a plain number: "size/1B", "atoms". NULL: none varies. */
    char *feature;
    bool is_auto; /* memory was being learned */
    struct example {
        double x;          /* the feature; 1 where there is none */
        double need_bytes; /* the peak, with any large file that the task mapped */
        double seconds;
        double request_bytes; /* 0: no limit */
    } * examples;             /* oldest first */
    size_t count;
};

/* There are enough examples, and they had limits or needed enough memory to want one. */
bool samples_are_worth_showing(const struct samples *samples);
bool samples_had_limits(const struct samples *samples); /* every example did */
void samples_free(struct samples *samples);
