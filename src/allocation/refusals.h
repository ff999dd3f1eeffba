/* refusals: the jobs that the scheduler has refused or would never start, by tier and size. They
 * show limits that the site hides. A refusal concerns only jobs of that size there: its tasks are
 * tried in jobs of their own size, then on the other tiers, and only then given up. */
#pragma once

#include "allocation/submission.h"

struct refusals;

struct refusals *refusals_open(const struct site *site); /* borrows the site */
void refusals_close(struct refusals *refusals);

/* Whether a job of this size was refused on any tier. */
bool refusals_have(const struct refusals *refusals, const struct request *request);
/* Whether one that is no larger in any part was. */
bool refusals_cover(const struct refusals *refusals, const struct request *request);
/* Before an array is drafted: moves its route off the tiers that refused its size, if any other
 * holds it. */
void refusals_reroute(const struct refusals *refusals, struct array_request *wanted);
/* After it is recorded: notes whether a smaller job could be tried in its place. */
void refusals_note_recorded(struct refusals *refusals, const struct submission *submission,
                            const struct array_request *wanted);
/* The scheduler will not run this array's jobs. Returns whether anything is left to try for their
 * tasks. It may be called again for each job. */
bool refusals_add(struct refusals *refusals, const struct submission *submission);
/* Its tier takes no job of any size. Returns whether the site has a tier of which that is not so.
 */
bool refusals_forbid(struct refusals *refusals, const struct submission *submission);
