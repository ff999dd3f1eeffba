/* adoption: takes over the jobs that earlier runs left. They keep the tasks that the plan leaves to
 * them, and get more or give some back as coordinator/takeover says. */
#pragma once

#include "coordinator/dispatch.h"

/* Call it before anything is dispatched. */
void adoption_run(const struct coordinator *run, struct dispatch *dispatch);
