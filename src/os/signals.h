/* signals: the ones that ask snug to stop, and the ones that must not stop it. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* INT, TERM and QUIT, and HUP unless it is ignored, as under nohup. A script starts its background
 * jobs with INT ignored, and `kill -INT` must still cancel them: a blocked signal stays pending
 * even if it is ignored. */
sigset_t signals_stopping(void);

/* Makes a closed pipe, or a file past `ulimit -f`, a write error, to be reported once the tasks are
 * stopped. */
void signals_survive_failed_writes(void);

/* Takes a blocked stopping signal, waiting so long for one. Returns it, or 0. */
int signals_take(double seconds);
/* For a signal that was taken in another way. Returns whether the terminal sent it. */
bool signals_note(int number, int code);
/* After Ctrl-C, dies of SIGINT. The shell got it too, and stops its script or loop only if we do;
 * its $? is 130 either way. */
void signals_pass_on_ctrl_c(void);
