/* escalation: the arithmetic that retrying, stretching and resuming share. */
#pragma once

#include "policy/retry.h"

/* The attempt, if it still counts in its history, else NULL. */
const struct attempt *escalation_counted(const struct history *history,
                                         const struct attempt *attempt);
const struct attempt_notes *escalation_notes(const struct attempt *attempt); /* never NULL */

int64_t escalation_cap(const struct caps *caps, enum resource which); /* 0: it does not grow */

/* The next limit after `failed`, before caps and the site: always larger, and with some room
 * above `need`. `need` and `learned` may be 0. */
int64_t escalation_step(const struct spec *spec, enum resource which, int64_t failed, int64_t need,
                        int64_t learned);

struct routing escalation_routing(const struct recovery *recovery, const struct sizing *sizing);
/* The worst case of a request where it would be routed, with the job's reserve. */
struct spending escalation_worst(const struct routing *routing, const struct request *request);

/* An attempt's device, in bytes; 0 where not known. */
struct escalation_device {
    int64_t had, gpu_bytes;
    int64_t largest; /* of the cards that the rest of its request could have */
};

struct escalation_device escalation_device(const struct routing *routing,
                                           const struct attempt *attempt);
