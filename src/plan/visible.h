/* visible: whether jobs will see the files that tasks name, where they see only some folders. */
#pragma once

#include "plan/plan.h"

/* Refuses a plan with a task that names a file of this host's which its job would not have. */
bool visible_check(const struct plan *plan, struct error *err);
