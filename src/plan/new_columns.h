/* new_columns: without an `id` column, a row's id is made of its cells, so a column that is added
 * or moved gives every row a new id. This stops a run that would redo costly rows for that alone.
 */
#pragma once

#include "plan/job_def.h"
#include "store/ledger.h"

/* The error gives the --id that keeps the results. */
bool new_columns_check(const struct job_def *def, const struct ledger *ledger, struct error *err);
