/* stale_handle: trying again after ESTALE. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <unistd.h>

enum { STALE_HANDLE_TRIES = 8 };

/* Whether to try again, after a wait, what has just failed. NFS gives ESTALE for a name that
 * another client has replaced, and for a moment while its server fails over. */
static inline bool stale_handle_retry(int *tries)
{
    if (errno != ESTALE || ++*tries == STALE_HANDLE_TRIES)
        return false;
    usleep(1000U << *tries);
    return true;
}
