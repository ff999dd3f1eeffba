/* nodes: starts an agent on each node of the scheduler job that this process runs in.
 *
 * `snug _nodes` runs on the job's first node, and has the scheduler run `snug _node` on all of
 * them. Each of those takes the first node's directory and environment, and then one of the job's
 * numbers. Any free one will do, so a node need not know its rank. */
#pragma once

#include "base/error.h"

/* The words are those of agent/own_job.h, with the number of agents before INDEX. It returns only
 * on failure, with an exit status. */
int nodes_start_agents(const struct strvec *words, struct error *err);
/* The words that the former passes on. Returns the agent's exit status. */
int nodes_run_agent(const struct strvec *words, struct error *err);
/* Adds to `own` the words of the job's first agent, as for own_job_open, and returns how many
 * agents it has. If the words are wrong, it adds none and returns 0. */
uint32_t nodes_first_agent_words(const struct strvec *words, struct strvec *own);
