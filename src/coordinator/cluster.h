/* cluster: the back end that has a scheduler's jobs make the attempts.
 *
 * It holds nothing that the journals lack, so losing it cancels nothing, and the next run takes its
 * jobs over. With --detach it stops as STOPPED_DETACHED once a job is queued to go on. */
#pragma once

#include "coordinator/coordinator.h"
#include "scheduler/scheduler.h"

void cluster_run(const struct coordinator *run);
void cluster_run_with(const struct coordinator *run, struct scheduler *scheduler);

/* The steps of that loop. They read no clock, so a simulation can drive them too. */
struct cluster;

struct cluster *cluster_open(const struct coordinator *run, struct scheduler *scheduler,
                             double now_s);
/* Returns how long to wait before the next step, or a negative number when the run is over. */
double cluster_step(struct cluster *cluster, double now_s);
void cluster_close(struct cluster *cluster);
