/* range: FIRST..LAST..STEP, in whole or decimal numbers. It counts in integers, so that each value
 * is exact and the last is never lost to rounding. */
#pragma once

#include "base/error.h"
#include "base/show.h"

struct range {
    int64_t first, step; /* in units of the last decimal */
    int64_t count;
    int decimals;      /* the most that any of the three has */
    int kept_decimals; /* those of FIRST, which every value keeps even if they are zeros */
    int width;         /* to which zeros pad the whole part, where a bound has them; else 0 */
};

bool range_is_meant(const char *text); /* whether it looks like one, well written or not */
bool range_parse(const char *text, struct range *range, struct error *err);
/* A value's text does not depend on the step, so a finer step keeps the ids of a coarser one. */
struct shown range_at(const struct range *range, int64_t position);
