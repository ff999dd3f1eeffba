/* table_use: refuses a command that would run on other values than its table seems to give. */
#pragma once

#include "plan/job_def.h"

/* Refuses a line that may be the header or a row, a column that one of snug's own placeholders
 * hides, and a table that was given as a plain input although the command names its columns. */
bool table_use_check(const struct job_def *def, struct error *err);
