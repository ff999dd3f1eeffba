#include "model/status.h"

#include "base/str.h"

static const char *const names[STATUS_COUNT] = {
    [STATUS_PENDING] = "pending",
    [STATUS_QUEUED] = "queued",
    [STATUS_RUNNING] = "running",
    [STATUS_WITHDRAWN] = "withdrawn",
    [STATUS_STALE] = "stale",
    [STATUS_OK] = "ok",
    [STATUS_OUT_OF_MEMORY] = "out_of_memory",
    [STATUS_OUT_OF_VRAM] = "out_of_vram",
    [STATUS_TIMEOUT] = "timeout",
    [STATUS_STALLED] = "stalled",
    [STATUS_OUT_OF_STORAGE] = "out_of_storage",
    [STATUS_INTERRUPTED] = "interrupted",
    [STATUS_CRASHED] = "crashed",
    [STATUS_ERROR] = "error",
    [STATUS_INCOMPLETE] = "incomplete",
    [STATUS_CANCELLED] = "cancelled",
    [STATUS_INFEASIBLE] = "infeasible",
    [STATUS_UNKNOWN] = "unknown",
};

const char *status_name(enum status status)
{
    return names[status];
}

enum status status_from_name(const char *name)
{
    for (int status = 0; status < STATUS_COUNT; status++)
        if (str_equal(names[status], name))
            return status;
    return STATUS_UNKNOWN;
}

bool status_is_failure(enum status status)
{
    return status > STATUS_OK && status != STATUS_INTERRUPTED && status != STATUS_CANCELLED &&
           status != STATUS_INFEASIBLE;
}
