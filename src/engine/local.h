/* local: the back end that runs attempts on this host, as many at once as fit. A scheduler's job
 * runs its pack through it too. */
#pragma once

#include "engine/session.h"

void local_run(struct session *session);
