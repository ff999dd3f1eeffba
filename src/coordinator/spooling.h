/* spooling: keeps the pieces of packed inputs in the run directory while tasks need them. */
#pragma once

#include "plan/plan.h"
#include "store/session.h"

/* Before the first attempt: writes those of the plan's tasks. A signal cuts it short. */
bool spooling_begin(const struct plan *plan, struct session *session, struct error *err);
/* After the last: removes those that no job, later round or other shard will read. */
void spooling_end(const struct plan *plan, const struct session *session);
