/* launchers: programs that have another system start a task's work, such as srun and docker run.
 * That work is not among the task's descendants, so the tree's memory and CPU time miss it. */
#pragma once

#include "host/tree.h"

/* Whether a member of the tree is such a program, at the last look. */
bool launchers_present(const struct tree *tree);
/* Whether the text of a command or script names one that starts steps of the enclosing job. */
bool launchers_named_in(const char *text);
/* Sends SIGTERM to the members, except those that answer it by killing their ranks at once. */
void launchers_terminate_others(struct tree *tree);
