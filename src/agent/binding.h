/* binding: what an attempt's formulas give on this host, with the GPUs that it was assigned. These
 * are the only values that the coordinator cannot put in the attempt's spec. */
#pragma once

#include "model/attempt_spec.h"
#include "plan/job_def.h"

/* Fills a ticket whose grant is set. The caller frees it in either case. With `retier`, the tier is
 * the one that has the assigned GPUs. */
bool binding_make(struct ticket *ticket, const struct job_def *def,
                  const struct attempt_spec *attempt, bool retier, struct error *err);
/* Prices the attempt again, after its request has grown. */
void binding_reprice(struct ticket *ticket, const struct job_def *def,
                     const struct attempt_spec *attempt);
