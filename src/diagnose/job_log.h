/* job_log: how a job ended, by the lines that its scheduler wrote into its standard error. */
#pragma once

#include "diagnose/rulebook.h"
#include "model/evidence.h"

enum job_outcome job_log_outcome(struct rulebook *book, const struct evidence *job);
