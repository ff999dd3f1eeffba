/* launchers: programs that have another system start a task's work, such as srun and docker run.
 * That work is not among the task's descendants, so the tree's memory and CPU time miss it. */
#pragma once

#include "host/tree.h"

enum outside_work {
    OUTSIDE_NONE,
    OUTSIDE_SERVICE, /* a service runs it, such as Docker's */
    OUTSIDE_STEP,    /* it is a step of the enclosing job, which the scheduler signals itself */
};

/* What such programs among the tree's members have started, at the last look. */
enum outside_work launchers_find(const struct tree *tree);
/* Whether the text of a command or script names one that starts steps of the enclosing job. */
bool launchers_named_in(const char *text);
/* Sends SIGTERM to the members, except those that answer it by killing their ranks at once. */
void launchers_terminate_others(struct tree *tree);
