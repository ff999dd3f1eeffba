/* detach: leaves the rest of a run to a *round*: a small job that starts when the present ones have
 * ended, and runs a coordinator. It is recorded like any other job, with no tasks, so it too runs
 * at most once. coordinator/round.h is its other end. */
#pragma once

#include "coordinator/dispatch.h"

/* Revokes the rounds that earlier runs left, since their work is now ours. */
void detach_take_over(const struct coordinator *run, struct scheduler *scheduler);

struct detacher;

/* Borrows all. */
struct detacher *detacher_open(const struct coordinator *run, struct dispatch *dispatch,
                               struct scheduler *scheduler);
void detacher_close(struct detacher *detacher);
/* Call it when all that can be submitted has been, last at `submitted_s`. Once a round is queued,
 * it stops the session as STOPPED_DETACHED. */
void detacher_step(struct detacher *detacher, double submitted_s);
