/* next_attempt: writes the spec of a task's next attempt, from its history and the plan. */
#pragma once

#include "model/attempt_spec.h"
#include "plan/plan.h"

/* Fills in all but the ceiling and `strict_time`, which depend on the final request. */
void next_attempt_make(struct attempt_spec *attempt, const struct plan *plan,
                       const struct recovery *recovery, uint32_t task,
                       const struct request *request);
/* Makes it the attempt of a batch of these tasks, the first of which is its own. */
void next_attempt_share(struct attempt_spec *attempt, const struct plan *plan,
                        const uint32_t *tasks, size_t count);
void next_attempt_free(struct attempt_spec *attempt);
