/* announce: warnings about a plan, and what it leaves out and why, on standard error. */
#pragma once

#include "plan/plan.h"

void announce_plan(const struct plan *plan);
/* How many tasks are about to run, where, and under which settings; nothing for a plain local run.
 */
void announce_start(const struct plan *plan);

/* Prints a line on standard error, with control characters made visible. */
void announce_line(const char *format, ...) PRINTF(1, 2);
