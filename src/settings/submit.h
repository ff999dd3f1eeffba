/* submit: what the user may pass to a scheduler. A resource that snug sets cannot also be set
 * behind its back, or the limits, routing and budget would no longer describe the job. */
#pragma once

#include "base/error.h"
#include "model/spec.h"

/* The arguments of --submit-arg, in order. */
bool submit_check_args(const struct strvec *args, enum backend on, struct error *err);
/* A KEY=VALUE for PBS's chunk. */
bool submit_check_select(const char *key, const char *text, struct error *err);
