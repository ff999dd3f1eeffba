/* hosting: lets a job of a detached run hold that run's coordinator, in a process beside its agent.
 *
 * The process waits for an offer (store/detach_files.h), coordinates until the agent has ended, and
 * then offers the run to the other jobs. So no job is needed for coordinating alone. */
#pragma once

#include "coordinator/round.h"

/* Runs the job's agent, with such a process if the run is detached. `words` are the job's, as for
 * own_job_open. It returns the exit status, in both processes. */
int hosting_run_job(const struct strvec *words, round_coordinator *coordinate, struct error *err);
/* The same for a job of several nodes, with the words of nodes_start_agents. The process is on the
 * first node, and stays until every agent has ended. */
int hosting_run_nodes(const struct strvec *words, round_coordinator *coordinate, struct error *err);
