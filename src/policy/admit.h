/* admit: which attempts may start on one host, and when. Pure. */
#pragma once

#include <stddef.h>

#include "model/request.h"

/* What some attempts ask for together, or the most that they may. */
struct load {
    int64_t tasks, cpus, mem_bytes;
};

void load_add(struct load *load, const struct request *request, int sign);

/* A request always fits an empty host, so that none waits for ever. */
bool admit_fits(const struct load *capacity, const struct load *used,
                const struct request *request);
/* Whether a request may start before `blocked`, which is ahead of it and does not fit yet.
 * `passed` is what has gone ahead of `blocked` so far. They only ever use what it will leave over,
 * so it starts no later than if none had passed. */
bool admit_passes(const struct load *capacity, const struct load *passed,
                  const struct request *blocked, const struct request *request);

/* By how much a shared job's latest attempts were raised in place, and how long they ran, on
 * average. A zeroed struct knows of none. */
struct growths {
    double bytes, seconds;
    size_t count;
};

void growths_add(struct growths *growths, int64_t grown_bytes, double elapsed_s);
/* How long after the latest start the next should be, beside running attempts that leave so much
 * free. INFINITY: not until they leave more. Attempts that grow at the same time fill the job and
 * are all paused half way; one after another, only the last has to wait. */
double growths_gap_s(const struct growths *growths, const struct load *capacity,
                     int64_t free_bytes);

/* How long the latest successful attempts took. A zeroed struct knows of none. */
struct durations {
    float seconds[64], share_of_limit[64];
    size_t count, limited_count;
};

void durations_add(struct durations *durations, double elapsed_s, int64_t limit_s);
/* What an attempt will probably take, which nine in ten have stayed within: as a share of its time
 * limit, or the whole limit while nothing is known. `cut_off_s` is how long it has run before
 * without ending. 0: no idea. */
double durations_expect_s(const struct durations *durations, int64_t limit_s, double cut_off_s);
/* The time that a job of this length must have left to start an attempt: its whole limit. Where
 * that is nearly all of the job, as at a partition's maximum, nine tenths of the job will do for
 * one that is expected to need less. `expected_s` is 0 or negative if it is not known. */
double admit_time_needed_s(int64_t limit_s, double expected_s, double length_s);
