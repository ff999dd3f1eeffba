/* autosize: `auto` in a live run. It picks the order of the tasks, how many may be out while little
 * is known, and each attempt's mem and time. With nothing to learn, it changes nothing. */
#pragma once

#include "learn/learner.h"
#include "learn/samples.h"
#include "model/attempt_spec.h"
#include "plan/planner.h"

struct autosize;

/* plan_make, with the first requests that earlier attempts suggest. */
bool autosize_make_plan(struct planner *planner, struct error *err);

/* Learns from the ledger. Borrows the plan, whose probes must have run. */
struct autosize *autosize_open(const struct plan *plan);
void autosize_close(struct autosize *autosize); /* accepts NULL */

/* Whether something is to be learned, and nothing is known yet. The plan then has the caps. */
bool autosize_is_cold(const struct autosize *autosize);
/* What a planned task would get if it started now. */
struct request autosize_request_now(struct autosize *autosize, const struct planned *item);

/* Reorders positions in the plan that have yet to start: at first a few from across the range of
 * sizes, then the longest first. It does so again only when it has learned what makes them long. */
void autosize_order(struct autosize *autosize, uint32_t *order, size_t count);
/* Whether another task may go out beside `out` others. */
bool autosize_allows(struct autosize *autosize, size_t out, bool any_running);

/* Sets the `auto` parts of a task's first request in this session, and says why. With
 * `may_grow`, its memory can be raised in place. */
void autosize_first_request(struct autosize *autosize, uint32_t task, bool may_grow,
                            struct attempt_spec *attempt);
/* Whether such a request is still only a low guess. */
bool autosize_guesses_memory(const struct autosize *autosize);
/* What such a request will have been raised to in a shared job. Zeroed if that is not learned. */
struct final_limit autosize_final_limit(struct autosize *autosize, uint32_t task);
/* The attempt has needed more than `amount` of a resource: returns what to give it next, or 0
 * where that resource is not learned. `in_place` is for a stretch, not a new attempt. */
int64_t autosize_next(struct autosize *autosize, uint32_t task, enum resource which, int64_t amount,
                      double elapsed_s, bool in_place);
/* The task will not run again in this session. */
void autosize_settled(struct autosize *autosize, uint32_t task);

/* What the finished tasks show about memory, whether or not it is `auto`. Fills the zeroed
 * `samples`.
 */
void autosize_samples(const struct plan *plan, struct samples *samples);
/* Leaves that in the run directory, for `status`. Failing to is harmless. */
void autosize_save_samples(const struct plan *plan);
