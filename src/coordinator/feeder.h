/* feeder: keeps running jobs supplied with tasks, and ends each as soon as it is of no more use.
 *
 * A job gets what its free slots hold, and enough more to last until the next step. One that runs
 * dry takes over the tasks of a job that is still queued, which is then withdrawn. One on a node
 * where every task fails gets none. */
#pragma once

#include "coordinator/dispatch.h"

void feeder_step(const struct coordinator *run, struct dispatch *dispatch);
/* Takes back what the jobs have not claimed or started, and has each end after the rest. */
void feeder_stop(struct dispatch *dispatch);
/* Whether a job has started nothing for far longer than a task usually takes. Its tasks
 * may fill its slots, cores, memory or GPUs, so others must not count on it. */
bool feeder_is_held_up(const struct dispatch *dispatch, const struct job_view *job);
