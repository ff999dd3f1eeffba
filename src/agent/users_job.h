/* users_job: the user's own scheduler job of several nodes, in the role of a scheduler. A job that
 * is submitted to it starts at once, as a child process that runs an agent on each node. */
#pragma once

#include "plan/job_def.h"
#include "scheduler/scheduler.h"

/* How many nodes a run without --on may use: 1 outside such a job, where it is one of several
 * copies, and where its tasks start steps themselves. */
uint32_t users_job_nodes(const struct job_def *def);
/* What this node has, which is taken for each of them. */
struct request users_job_node_size(const struct job_def *def);

struct scheduler *users_job_open(void);
void users_job_close(struct scheduler *scheduler); /* its agents go on without us */
