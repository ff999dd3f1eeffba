/* supervisor: the process that stands between the pool and one slot's tasks.
 *
 * It exists so that tasks die with snug: it is a subreaper in a session of its own, and when its
 * socket closes, however snug ended, it kills every descendant. It is a fresh exec of the binary
 * and not a fork, because a task's ru_maxrss starts at the size of the process that spawned it. */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "base/str.h"

/* What the pool tells it on its command line. */
struct supervisor_setup {
    int socket_fd;
    int suspend_fd;     /* readable while snug is suspended */
    rlim_t open_files;  /* the soft limit for tasks, if snug has raised its own; else 0 */
    const char *cgroup; /* where to make tasks' cgroups, or NULL to poll */
};

/* One that stays in snug's session can give its tasks the terminal. On -1, errno says why. */
pid_t supervisor_start(const struct supervisor_setup *setup, bool own_session);
/* The whole life of that process. False if the words are not supervisor_start's. */
bool supervisor_run(const struct strvec *words);
