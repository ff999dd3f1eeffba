/* stretch: raising the limit of a running task instead of restarting it. */
#pragma once

#include "policy/admit.h"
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

/* The next memory limit of a task in a shared job. What it is given and does not use keeps others
 * out, so the step is small; but it is a part of a slot's memory at least, so that steps are few.
 */
int64_t stretch_step_in_job(int64_t in_use_bytes, const struct load *capacity);

/* A task in a shared job that has reached its memory limit. */
struct pause_case {
    int64_t limit_bytes, in_use_bytes;
    int64_t wanted_bytes;  /* its next limit, if there were room */
    int64_t free_bytes;    /* that no task has reserved */
    int64_t reserve_bytes; /* that the job has beyond its tasks' */
    bool others_run;       /* or a larger one is paused, so memory will be given back */
    double paused_s;       /* so far */
    double worked_s;       /* before that, which a new attempt would repeat */
    double spare_s;        /* that the job has left beyond the task's time limit */
};

/* Whether it should stand still until there is room for a useful step. What it holds above its
 * limit must be memory that no other task can come to use. */
bool stretch_should_pause(const struct pause_case *task);

/* The most that a request could be raised to under these caps, or under those that a proposal's
 * flags (name, value, ...) give in their place. */
struct request stretch_most(const struct request *request, const struct caps *caps,
                            const struct strvec *flags);
