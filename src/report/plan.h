/* plan: a campaign's plan, for a person and for a program. */
#pragma once

#include "plan/plan.h"

/* Tasks grouped by request and tier, the range of requests, the totals and the saving, and then
 * plan_print_settings. `spent` is what the shard has taken from its budget. The refusal is not part
 * of it: see sizer_refuse. */
bool plan_print(const struct plan *plan, const struct spending *spent, FILE *stream,
                struct error *err);
/* The limits that a local attempt could be raised to while it runs, and its route at that price. */
struct request plan_ceilings(const struct worklist *plan, const struct sizing *sizing,
                             struct route *route);
/* A line of JSON for each task, in constant memory. */
bool plan_print_json(const struct plan *plan, FILE *stream, struct error *err);

/* A line for each setting that bears on the request: where it came from and what it moves. */
void plan_print_settings(const struct worklist *plan, const struct sizer *sizer, FILE *stream);
/* Warns of first requests that were lowered to a cap or by the reserve, if any were. */
void plan_warn_lowered(const struct worklist *plan, FILE *stream);
