/* delegate: gets a part of the cgroup v2 tree in which snug may make a cgroup for each task.
 *
 * That is snug's own cgroup if it was delegated to the user, else a new scope from the user's
 * systemd, which a service never moves to. A cgroup that limits its children may hold no process,
 * so those in it move to a leaf while any snug uses it, and are moved back afterwards:
 *
 *     HOME/snug.rest/            the processes that were in HOME
 *     HOME/snug.PID/task.PID/    one pool, and one slot's task
 */
#pragma once

#include <sys/types.h>

#include "base/str.h"

struct delegation {
    char *path;         /* HOME/snug.PID, or NULL: memory is to be polled */
    const char *reason; /* static text: where it came from, or why there is none */
    int lock_fd;        /* shows other pools that this one lives */
    pid_t keeper;       /* stays in the login session that snug has left; or 0 */
    int keeper_fd;      /* it exits when this is closed */
};

/* It takes well under a millisecond unless systemd has to be asked, and never fails: without a
 * path there is polling. SNUG_MEMORY=polling in the environment asks for that. */
struct delegation delegate_acquire(void);
void delegate_release(struct delegation *delegation);
