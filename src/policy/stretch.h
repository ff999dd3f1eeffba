/* stretch: raising the limit of a running task instead of restarting it. */
#pragma once

#include "policy/retry.h"

/* `limits`, with mem_bytes and time_s as far as they could ever be stretched. */
struct request stretch_ceilings(const struct recovery *recovery, const struct request *limits);

/* A task at a limit. The budget still holds the worst case of `limits`. */
struct stretch_case {
    struct request limits;
    enum resource resource; /* RESOURCE_MEM or RESOURCE_TIME */
    int64_t in_use_bytes;
    double elapsed_s, idle_s;
    /* How much more of it could be had now: bytes that no live request holds, or seconds between
     * its limit and the end of the job around it. INT64_MAX: no bound. */
    int64_t room;
    int64_t learned; /* under `auto`, the suggested next limit, or 0 */
};

/* On true, *limits are the new ones: release the old worst case and hold the new. */
bool stretch_decide(const struct recovery *recovery, const struct stretch_case *task,
                    struct request *limits);
/* The most that a request could be raised to under these caps, or under those that a proposal's
 * flags (name, value, ...) give in their place. */
struct request stretch_most(const struct request *request, const struct caps *caps,
                            const struct strvec *flags);
