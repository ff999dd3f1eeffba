/* local: the back end that runs attempts on this host. It is one agent in this process, whose
 * source is the queue itself, so a small task creates no file. */
#pragma once

#include "coordinator/coordinator.h"

void local_run(const struct coordinator *run);
