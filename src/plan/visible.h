/* visible: whether jobs will see the files that tasks name, where they see only some folders. */
#pragma once

#include "plan/plan.h"

/* Refuses a plan with a task that names a file of this host's which its job would not have. */
bool visible_check(const struct plan *plan, struct error *err);
/* The same for the files of its settings, where a campaign is to be planned in a job. */
bool visible_check_settings(const struct spec *spec, struct error *err);
