/* job_agent: what a scheduler job runs: it claims the job's journal, and runs an agent on the
 * job's chunks. */
#pragma once

#include "agent/own_job.h"

/* Returns the job's exit status: 0, or one of enum job_exit, with `err` set if snug failed. */
int job_agent_run(struct own_job *job, struct error *err);
