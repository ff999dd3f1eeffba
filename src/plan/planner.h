/* planner: makes a plan, and owns it with its definition and its ledger. Only planner_record
 * writes anything, so whatever can be refused is refused before anything is spent. */
#pragma once

#include "plan/job_builder.h"
#include "plan/plan.h"

struct planner;

/* Give its builder the tasks, then call planner_open and planner_make. */
struct planner *planner_new(const struct job_setup *setup, bool assume_upstream);
void planner_free(struct planner **planner); /* accepts NULL; for AUTO */
struct job_builder *planner_builder(struct planner *planner);
/* It keeps its address, and changes only in the calls below. */
const struct plan *planner_plan(const struct planner *planner);

/* For a later coordinator of a detached run, before planner_open. It borrows the orders. */
void planner_set_orders(struct planner *planner, const uint8_t *orders, uint32_t first_run,
                        uint32_t orders_run);
/* Reads the journals and compiles the definition. */
bool planner_open(struct planner *planner, struct error *err);
/* Chooses what is left to do, and sizes it. Infeasible tasks are no failure. It may be called
 * again after the ledger has changed. */
bool planner_make(struct planner *planner, struct error *err);
/* Frees the work and the resume decisions, for a caller that needs the memory. */
void planner_drop(struct planner *planner);

/* The rest need a plan that is made. */

/* Asks `source` for a better first request, for each feasible task that the formulas sized. */
typedef struct request request_source(void *context, uint32_t task, const struct request *planned);
void planner_set_requests(struct planner *planner, request_source *source, void *context);
/* It remembers the files that were hashed while planning. */
struct fingerprinter *planner_fingerprinter(struct planner *planner);
/* As in plan/plan_record.h. */
bool planner_record(struct planner *planner, struct journal *journal, struct error *err);
