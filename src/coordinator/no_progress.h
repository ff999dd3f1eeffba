/* no_progress: fails a run whose jobs keep ending before they get to their tasks. Such a job costs
 * its tasks no attempt, so nothing else would end the repeats. */
#pragma once

#include "allocation/bad_nodes.h"
#include "allocation/job_end.h"
#include "plan/plan.h"

struct no_progress;

/* Borrows all. */
struct no_progress *no_progress_open(const struct plan *plan, struct session *session,
                                     struct bad_nodes *bad_nodes);
void no_progress_close(struct no_progress *watch);

/* Counts such a job against one of its tasks, and returns how many that task has had. */
uint32_t no_progress_count_task(struct no_progress *watch, uint32_t task);
/* Then judges the job. `most` is the highest of those counts. */
void no_progress_judge_job(struct no_progress *watch, const struct job *job,
                           const struct job_end *end, uint32_t most);
/* Some job has brought an attempt to an end. */
void no_progress_reset(struct no_progress *watch);
