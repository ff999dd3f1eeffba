/* planned_command: the command that a plan would run for a task or a batch. */
#pragma once

#include "plan/plan.h"

/* One line for a shell, which the caller frees. NULL where there is none to show: a worker gets a
 * message instead, a piece has no file yet, and an earlier stage may have yet to run. */
char *planned_command(const struct plan *plan, const struct planned *item);
