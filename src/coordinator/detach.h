/* detach: leaves the rest of a run to its jobs.
 *
 * A coordinator that leaves writes its orders and offers the run to the jobs, one of which then
 * holds the next coordinator (coordinator/hosting.h). In case none does, or that one is killed, a
 * backstop (coordinator/backstop.h) waits for the present jobs to end. */
#pragma once

#include "coordinator/dispatch.h"

struct detacher;

/* Borrows all. Unless this coordinator is in a job of tasks, it withdraws the backstops of earlier
 * runs, since their work is now ours. */
struct detacher *detacher_open(const struct coordinator *run, struct dispatch *dispatch,
                               struct scheduler *scheduler);
/* Withdraws the backstop, unless the run is to go on or later stages are to start. */
void detacher_close(struct detacher *detacher);

/* Whether this coordinator should leave as soon as it can. */
bool detacher_must_leave(struct detacher *detacher);
/* Stops the session as STOPPED_DETACHED once the jobs can go on without it, or another run asks to
 * take over. Halts it when the budget cannot pay for our own job any longer. Jobs were last
 * submitted at `submitted_s`. */
void detacher_step(struct detacher *detacher, bool is_all_submitted, double submitted_s);
