/* cancel_tasks: `snug cancel TASK...`, which leaves the rest of the run alone. */
#pragma once

#include "settings/args.h"

int cancel_tasks(const struct invocation *call, struct error *err); /* the exit status */
