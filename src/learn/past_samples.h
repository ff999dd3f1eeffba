/* past_samples: tasks that earlier runs of a campaign finished and that this call does not list, as
 * when each batch of inputs has a folder of its own. They are still samples to learn from. */
#pragma once

#include "plan/plan.h"

/* Fills an empty list with the tasks at these positions in the ledger, in the same order, and with
 * the campaign's present columns. Each must have an attempt. */
void past_samples_list(const struct plan *plan, const uint32_t *positions, size_t count,
                       struct tasklist *past_tasks);
/* Only sizes on disk are known: that which the input had, and those of other files that are still
 * there. Nothing is read or probed again. Borrows the task. */
struct facts past_samples_facts(const struct task *past_task);
