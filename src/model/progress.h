/* progress: a live run at a glance. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "model/status.h"

struct progress {
    const char *campaign;
    size_t total;                /* tasks of this call */
    size_t counts[STATUS_COUNT]; /* of those; one that is due for a retry is pending */
    size_t ended;                /* tasks that this run has brought to an end */
    int64_t mem_in_use_bytes;    /* negative: not known */
    double elapsed_s;
    const char *waiting_for; /* why nothing new starts, or NULL */
};
