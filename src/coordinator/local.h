/* local: the back end that runs attempts on this host. It is one agent in this process, whose
 * source is the queue itself, so a small task creates no file. Inside the user's own job of several
 * nodes, it runs an agent on each instead, as coordinator/cluster.h does. */
#pragma once

#include "coordinator/coordinator.h"

void local_run(const struct coordinator *run);
