/* round: a later coordinator of a detached run, inside the job that coordinator/detach.h queued for
 * it. It goes on exactly where the last one left off, and when the campaign has ended it starts the
 * stages that come after it. */
#pragma once

#include "agent/own_job.h"
#include "coordinator/sequence.h"

/* Returns the job's exit status. It takes the job's spec. */
int round_run(struct own_job *job, const struct presenter *presenter, struct error *err);
