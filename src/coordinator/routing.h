/* routing: the tiers that a task's job may go to. */
#pragma once

#include "plan/job_def.h"

/* A task that no tier holds, as under --infeasible run, gets the one that comes nearest. */
bool routing_find(const struct job_def *def, const struct task *task, const struct request *request,
                  struct route *route, struct error *err);
