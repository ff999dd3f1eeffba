/* cluster: has a scheduler's jobs make the attempts, a step at a time. Its caller tells the time.
 *
 * It holds nothing that the journals lack, so losing it cancels nothing, and the next run takes its
 * jobs over. With --detach it stops as STOPPED_DETACHED once a job is queued to go on. */
#pragma once

#include "coordinator/coordinator.h"
#include "scheduler/scheduler.h"

struct cluster;

struct cluster *cluster_open(const struct coordinator *run, struct scheduler *scheduler,
                             double now_s);
/* Returns how long to wait before the next step, or a negative number when the run is over. */
double cluster_step(struct cluster *cluster, double now_s);
bool cluster_has_open_jobs(const struct cluster *cluster);
void cluster_close(struct cluster *cluster);
