/* signals: the ones that ask snug to stop, and the ones that must not stop it. */
#pragma once

#include <signal.h>

/* INT, TERM and QUIT, and HUP unless it is ignored, as under nohup. A script starts its background
 * jobs with INT ignored, and `kill -INT` must still cancel them: a blocked signal stays pending
 * even if it is ignored. */
sigset_t signals_stopping(void);

/* Makes a closed pipe, or a file past `ulimit -f`, a write error, to be reported once the tasks are
 * stopped. */
void signals_survive_failed_writes(void);
