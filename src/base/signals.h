/* signals: the ones that ask snug to stop. */
#pragma once

#include <signal.h>

/* INT, TERM and QUIT, and HUP unless it is ignored, as under nohup. A script starts its background
 * jobs with INT ignored, and `kill -INT` must still cancel them: a blocked signal stays pending
 * even if it is ignored. */
sigset_t signals_stopping(void);
