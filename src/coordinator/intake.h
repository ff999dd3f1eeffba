/* intake: acts on what jobs report. An attempt that has ended goes to the completion, and counts
 * for its node and for the sizing of jobs. A job that has died gets its attempts ended for it. */
#pragma once

#include "agent/disk_wait.h"
#include "allocation/bad_nodes.h"
#include "allocation/job_end.h"
#include "coordinator/coordinator.h"
#include "coordinator/run_times.h"

/* An attempt that a job has. */
struct dispatched {
    struct attempt_spec *attempt;
    const struct assignment *assignment;
    double started_s; /* when its start was read; NAN until then */
    bool is_guess;    /* its memory was a low guess, so its growth says nothing of others' */
};

/* What the job has recorded of it, or NULL. */
const struct attempt *dispatched_record(const struct dispatched *item);

struct ended_job {
    const struct job *job;
    const struct job_end *end;
    const struct dispatched *items; /* that it still had */
    size_t count;
    bool has_started_any;
};

struct intake;

/* Borrows all. */
struct intake *intake_open(const struct coordinator *run, struct bad_nodes *bad_nodes,
                           struct run_times *run_times);
void intake_close(struct intake *intake);

/* Tells the user if a job's GPU is smaller than its tier says, since a site can only guess that. */
void intake_check_gpu(struct intake *intake, const struct job *job);
/* Records a job's end. Each of its attempts must then be passed to one of the next two. */
void intake_job(struct intake *intake, const struct ended_job *ended);
/* These return the attempt to the queue. */
void intake_attempt(struct intake *intake, const struct job *job, const struct dispatched *item,
                    double now_s);
void intake_unstarted(struct intake *intake, struct attempt_spec *attempt,
                      const struct job_end *end);
/* The wait that begins when an attempt has found the disk full. */
struct disk_wait *intake_disk_wait(const struct intake *intake);
