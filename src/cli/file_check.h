/* file_check: refuses a plan that would replace a file which snug did not write. */
#pragma once

#include "plan/plan.h"

bool file_check(const struct plan *plan, struct error *err);
