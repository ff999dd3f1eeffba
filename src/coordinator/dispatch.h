/* dispatch: the attempts that scheduler jobs have. It publishes them as chunks, follows them
 * through the jobs' journals, and passes each to the intake: ended, or unstarted once its job is
 * over.
 *
 * It owns the fleet and the submitter, which know the jobs and nothing of their tasks. */
#pragma once

#include "allocation/submit.h"
#include "coordinator/coordinator.h"
#include "coordinator/run_times.h"
#include "policy/admit.h"

struct dispatch;

/* Borrows both. */
struct dispatch *dispatch_open(const struct coordinator *run, struct scheduler *scheduler,
                               double now_s);
void dispatch_close(struct dispatch *dispatch); /* open jobs go on without us */

struct fleet *dispatch_fleet(const struct dispatch *dispatch);
struct submitter *dispatch_submitter(const struct dispatch *dispatch);
struct bad_nodes *dispatch_bad_nodes(const struct dispatch *dispatch);
const struct run_times *dispatch_run_times(const struct dispatch *dispatch);

/* The work of an array's jobs. */
struct array_work {
    struct attempt_spec *const *attempts; /* outstanding in the queue */
    size_t count, per_agent;
};

/* Takes the attempts, gives each job its chunk of them, and submits the array. False if the
 * scheduler has not accepted it, at least for now. */
bool dispatch_array(struct dispatch *dispatch, const struct array_request *wanted,
                    const struct array_work *work);

/* A job that is followed. Times are the coordinator's own. */
struct job_view {
    const struct job *job;
    bool is_fed;       /* it takes further chunks */
    bool has_returned; /* attempts unstarted, and has started or ended none since */
    size_t unstarted;  /* attempts that it has */
    struct load load;  /* of those, and of the ones that it runs */
    size_t avoided;    /* how many nodes were, when this run submitted it */
    double begun_s;
    double busy_since_s; /* the start of the oldest attempt that it runs, or INFINITY */
    double moved_s;      /* when it last started an attempt, or was given one while it had none */
};

/* For the job of an earlier run: follow it, and add each outstanding attempt that it has. The third
 * then revokes its unclaimed chunks, since that run may have died before it had published one. */
const struct job_view *dispatch_follow(struct dispatch *dispatch, const struct job *job);
void dispatch_hold(struct dispatch *dispatch, const struct job_view *job,
                   struct attempt_spec *attempt, const struct assignment *assignment);
void dispatch_revoke_unpublished(struct dispatch *dispatch, const struct job_view *job);

/* The youngest job after NULL, and NULL after the oldest. */
const struct job_view *dispatch_next(const struct dispatch *dispatch, const struct job_view *job);
const struct attempt_spec *dispatch_first_attempt(const struct job_view *job); /* or NULL */

/* For a job that is fed. The first takes the attempts, as its next chunk; with none, that tells it
 * to go on waiting. The second tells it to end once it has run what it has. The job sees neither
 * until dispatch_publish, which must be called in the same step. */
void dispatch_offer(struct dispatch *dispatch, const struct job_view *job,
                    struct attempt_spec *const *attempts, size_t count);
void dispatch_finish(struct dispatch *dispatch, const struct job_view *job);
void dispatch_publish(struct dispatch *dispatch);
/* Returns to the queue the published chunks that the job has not claimed. */
void dispatch_revoke(struct dispatch *dispatch, const struct job_view *job);
/* Asks a running job that got all its tasks at once to release those that it has not started. */
void dispatch_ask_back(struct dispatch *dispatch, const struct job_view *job);
/* Stops following a job that has no tasks and is alone in its submission. */
void dispatch_let_go(struct dispatch *dispatch, const struct job_view *job);
/* Returns to the queue all of a job that has not begun, and forgets it. False if it has begun. */
bool dispatch_withdraw(struct dispatch *dispatch, const struct job_view *job, const char *why);

/* False while the disk is full, when nothing should be dispatched. */
bool dispatch_has_room(struct dispatch *dispatch);
const char *dispatch_wait_reason(const struct dispatch *dispatch); /* for progress, or NULL */
/* Sets CHOICE_ADOPT for each task that a job has. */
void dispatch_mark_adopted(const struct dispatch *dispatch, uint8_t *choices);
