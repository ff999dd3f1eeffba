/* status: where a task stands, or the cause of its last attempt's end. */
#pragma once

#include <stdbool.h>

enum status {
    STATUS_PENDING,
    STATUS_QUEUED,
    STATUS_RUNNING,
    STATUS_WITHDRAWN,
    STATUS_STALE,
    STATUS_OK,
    STATUS_OUT_OF_MEMORY,
    STATUS_OUT_OF_VRAM,
    STATUS_TIMEOUT,
    STATUS_STALLED,
    STATUS_OUT_OF_STORAGE,
    STATUS_INTERRUPTED,
    STATUS_CRASHED,
    STATUS_ERROR,
    STATUS_INCOMPLETE,
    STATUS_CANCELLED,
    STATUS_INFEASIBLE,
    STATUS_UNKNOWN,
};
enum { STATUS_COUNT = STATUS_UNKNOWN + 1 };

const char *status_name(enum status status);
/* A name from a later release reads as STATUS_UNKNOWN. */
enum status status_from_name(const char *name);
/* The task was tried, and it is the task that ended badly, not the run around it. */
bool status_is_failure(enum status status);
