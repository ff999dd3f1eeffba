/* cluster_run: the back end for a scheduler. It steps a cluster in real time, and takes signals
 * between the steps. */
#pragma once

#include "coordinator/coordinator.h"
#include "scheduler/scheduler.h"

void cluster_run(const struct coordinator *run);
void cluster_run_with(const struct coordinator *run, struct scheduler *scheduler);
