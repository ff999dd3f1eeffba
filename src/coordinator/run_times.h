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

/* By how much memory is raised in place. */
struct growth {
    double mean_bytes, deviation_bytes;
    double error_bytes; /* the standard error of the mean */
    double high_bytes;  /* a limit that nearly all end within; 0: not known */
};

/* Of an attempt that has ended. With `was_guess`, its first request rested on nothing. */
void run_times_note_memory(struct run_times *times, const struct attempt *attempt, bool was_guess);
struct growth run_times_growth(const struct run_times *times); /* of the latest of them */
/* The most memory that was too little for one in twelve of the latest attempts, or 0. */
double run_times_often_short_bytes(const struct run_times *times);

/* A job has begun after this long in the queue. */
void run_times_note_wait(struct run_times *times, double waited_s);
/* The shortest such wait, or 0. A longer one is often spent behind the run's own jobs. */
double run_times_wait_s(const struct run_times *times);
