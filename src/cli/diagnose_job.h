/* diagnose_job: `snug diagnose JOBID`, for any job of Slurm or PBS, whoever submitted it.
 * Of one of snug's own, it gives the causes that the run directory records for its tasks. */
#pragma once

#include "cli/subcommand.h"
#include "diagnose/diagnose.h"

/* Prints a line for the job, or for each index of an array. */
bool diagnose_job_print(struct diagnoser *diagnoser, const struct invocation *call,
                        const char *typed, struct error *err);
