/* run_times: how long a campaign's attempts take on a cluster and how much they grow, for sizing
 * the jobs that run them. Times are the coordinator's own. */
#pragma once

#include "store/ledger.h"

struct run_times;

struct run_times *run_times_open(const struct ledger *ledger); /* learns from its successes */
void run_times_close(struct run_times *times);

void run_times_note_start(struct run_times *times, double now_s);
/* `started_s` is what that was given. */
void run_times_note_end(struct run_times *times, const struct attempt *attempt, double started_s);

size_t run_times_count(const struct run_times *times); /* of attempts that have ended */
/* Negative until one has ended. Running ones count with their time so far, since short ones end
 * first. */
double run_times_typical_s(const struct run_times *times, double now_s);
double run_times_typical_limit_s(const struct run_times *times); /* 0: they had none */
double run_times_ended_s(const struct run_times *times); /* the mean of those alone, or negative */
/* The mean time so far of those that are running, or 0. */
double run_times_running_s(const struct run_times *times, double now_s);

/* By what factor the latest attempts' memory was raised in place. */
struct growth {
    double mean, most;
};

void run_times_note_growth(struct run_times *times, const struct attempt *attempt);
struct growth run_times_growth(const struct run_times *times);
