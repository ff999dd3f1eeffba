/* group_guard: has the kernel kill some process groups when this process dies, even of SIGKILL.
 *
 * When one end of a pipe closes, the kernel sends the other end's signal to that end's owner. So
 * each group owns a pipe that only we hold, whose signal is SIGKILL. */
#pragma once

#include <sys/types.h>

struct group_guard;

struct group_guard *group_guard_open(void);
void group_guard_close(struct group_guard *guard); /* which kills the groups too */
/* Does nothing if there are too many live groups, or no descriptor is free. */
void group_guard_add(struct group_guard *guard, pid_t group);
/* The same, in place of the group that was added first. It is cheaper. */
void group_guard_set_first(struct group_guard *guard, pid_t group);
