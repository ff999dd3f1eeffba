/* preview: what a plan would submit, as text, for `snug plan --script`. */
#pragma once

#include "plan/plan.h"

/* Appends the submit command and job script of the first array of each class of tasks. */
bool preview_arrays(const struct plan *plan, struct strbuf *out, struct error *err);
