/* plan_record: journals what a plan decided. A repeated run writes only what is new. */
#pragma once

#include "plan/amend.h"
#include "plan/plan.h"

/* Journals which tasks are amended, withdrawn, redone, resumed, infeasible or waiting, so that the
 * tables say why a task does not run, and a run that is killed goes on the same way. */
bool plan_record(const struct plan *plan, struct amender *amender,
                 struct fingerprinter *fingerprinter, struct journal *journal, struct error *err);
