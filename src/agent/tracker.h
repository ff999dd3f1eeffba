/* tracker: fingerprints what an attempt depends on, before it starts and after it ends, so that its
 * record says what it really ran on. Different attempts may be tracked on different threads. */
#pragma once

#include "model/attempt_spec.h"
#include "plan/job_def.h"
#include "store/outputs.h"

struct tracker;
struct tracked; /* one attempt */

/* The ledger must have the header of the run that the attempts belong to. Borrows `def`. */
struct tracker *tracker_open(const struct job_def *def, const struct ledger *ledger,
                             uint32_t run_number);
void tracker_close(struct tracker *tracker); /* accepts NULL */

struct tracked *tracked_new(struct tracker *tracker, const struct attempt_spec *attempt,
                            const struct template_values *values);
void tracked_free(struct tracked *tracked); /* accepts NULL */

/* With `only_quick`, these two stop and return false at the first file that would take long. Call
 * them again without it, on another thread. `out` is the {out} of a success, else NULL. */
bool tracked_before(struct tracked *tracked, bool only_quick);
bool tracked_after(struct tracked *tracked, const char *out, bool only_quick);

/* After tracked_before: the input, and a hash of the content of the files that all tasks share. A
 * worker that started with other content must not get the attempt. */
struct stamp tracked_input(const struct tracked *tracked);
uint64_t tracked_shared_content(const struct tracked *tracked);
/* Appends the tags of the paths that are missing, which the attempt may create and then be killed.
 */
void tracked_missing(const struct tracked *tracked, struct strvec *tags);
/* Whether the checkpoints of an earlier attempt were made from the files as they are now. */
bool tracked_may_resume(struct tracked *tracked, const struct place *earlier);
/* Leaves beside this attempt's {out} what its checkpoints will be made from. */
bool tracked_keep_for_checkpoints(struct tracked *tracked, const struct place *place, bool resumes,
                                  struct error *err);
/* After tracked_after, for an attempt that has left checkpoints: brings that list up to date. */
void tracked_left_checkpoints(struct tracked *tracked, const struct place *place);

/* A file that its worker says it has imported. Call it on the thread that calls tracked_new. */
void tracked_add_module(struct tracked *tracked, const char *path);

/* After tracked_after: sets the end's stamp and tracking, which borrow from `tracked`. */
void tracked_fill(struct tracked *tracked, struct end *end);
