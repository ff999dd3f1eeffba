/* dispatch: the attempts that scheduler jobs have. It publishes them as chunks, follows them
 * through the jobs' journals, and returns each to the queue: ended, or unstarted once its job is
 * over.
 *
 * It owns the fleet and the submitter, which know the jobs and nothing of their tasks. */
#pragma once

#include "allocation/submit.h"
#include "coordinator/coordinator.h"
#include "coordinator/run_times.h"

struct dispatch;

/* Takes over the jobs that earlier runs left. Borrows both. */
struct dispatch *dispatch_open(const struct coordinator *run, struct scheduler *scheduler,
                               double now_s);
void dispatch_close(struct dispatch *dispatch); /* open jobs go on without us */

struct fleet *dispatch_fleet(const struct dispatch *dispatch);
struct submitter *dispatch_submitter(const struct dispatch *dispatch);
const struct run_times *dispatch_run_times(const struct dispatch *dispatch);

/* The work of an array's jobs. */
struct array_work {
    struct attempt_spec *const *attempts; /* outstanding in the queue */
    size_t count, per_job;
    int64_t patience_s; /* how long after its start a job may still begin one; 0: for ever */
};

/* Takes the attempts, gives each job its chunk of them, and submits the array. False if the
 * scheduler has not accepted it, at least for now. */
bool dispatch_array(struct dispatch *dispatch, const struct array_request *wanted,
                    const struct array_work *work);
/* False while the disk is full, when nothing should be dispatched. */
bool dispatch_has_room(struct dispatch *dispatch);
const char *dispatch_wait_reason(const struct dispatch *dispatch); /* for progress, or NULL */
/* Sets CHOICE_ADOPT for each task that a job has. */
void dispatch_mark_adopted(const struct dispatch *dispatch, uint8_t *choices);
