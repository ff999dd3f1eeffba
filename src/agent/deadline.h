/* deadline: inside a scheduler job, holds back a task that the job's end would cut off, so that it
 * starts in the next job instead of being wasted in this one. */
#pragma once

#include "agent/agent.h"

struct deadline;

/* Outside snug's own jobs, it asks whether the user's job around it has a time limit. */
struct deadline *deadline_open(const struct agent_setup *setup);
/* Tells the user of what was held back. */
void deadline_close(struct deadline *deadline);

void deadline_learn(struct deadline *deadline, const struct history *history);
/* A task that no job of this length could hold is let through, with a notice. */
bool deadline_allows(struct deadline *deadline, const struct attempt_spec *attempt);
int64_t deadline_left_s(const struct deadline *deadline); /* INT64_MAX: there is none */
