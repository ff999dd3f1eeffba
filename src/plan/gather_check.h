/* gather_check: refuses a gather whose command cannot be given its members. */
#pragma once

#include "plan/job_def.h"
#include "plan/upstream.h"

/* For the tasks in `work`. */
bool gather_check(const struct job_def *def, const struct ledger *ledger,
                  const struct upstream *upstream, const struct worklist *work, struct error *err);
/* What can be told of the command before there is anything to gather. */
bool gather_check_early(const struct spec *spec, struct error *err);
bool gather_has_collected(const struct ledger *ledger); /* in any of its runs */
/* For a gathered campaign that collects no table: refuses a command that names that. */
bool gather_check_no_table(const struct command *command, const char *name, struct error *err);
