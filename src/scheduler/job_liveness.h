/* job_liveness: asks the schedulers which jobs are alive, for a caller that asks about many in a
 * row. One listing answers all questions for a second. */
#pragma once

#include "model/liveness.h"

struct job_liveness job_liveness_open(void); /* the caller closes it */
/* For a command that only reads: it also notices jobs that were lost before they began, once they
 * have been missing for patience_s. */
struct job_liveness job_liveness_for_reader(double patience_s);
