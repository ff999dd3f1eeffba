/* suspend: makes Ctrl-Z stop the tasks with snug, though they are in other sessions.
 *
 * A thread takes SIGTSTP, so that it works even while snug is blocked writing to a pager. */
#pragma once

#include <pthread.h>

#include "base/alloc.h"

struct suspend {
    int fd; /* readable while snug is stopped; supervisors watch it */
    pthread_t thread;
    bool has_thread, closing;
};

/* Blocks SIGTSTP, so call it before starting any other thread. On false, errno says why. */
bool suspend_open(struct suspend *suspend);
void suspend_close(struct suspend *suspend);
