/* execution: takes one attempt from its start to its record and its published result.
 *
 * It is a state machine. Each state waits for a process or for a disk thread; the agent passes on
 * the event that ends the wait, and the execution moves on as far as it can. States that have
 * nothing to do are skipped. A failure that should stop the whole run fails the session. */
#pragma once

#include "agent/devices.h"
#include "agent/launch.h"
#include "agent/monitor.h"
#include "agent/pacing.h"
#include "base/workq.h"
#include "store/session.h"

enum execution_state {
    EXECUTION_WRITING_PIECE,        /* thread: its piece of the input becomes a file */
    EXECUTION_CHECKING_RESUME,      /* --checkpoint-check, on what an earlier attempt left */
    EXECUTION_PREPARING,            /* thread: copies those checkpoints */
    EXECUTION_RUNNING,              /* the start is recorded, and the command runs */
    EXECUTION_CHECKING_RESULT,      /* --check, after a success */
    EXECUTION_CHECKING_CHECKPOINTS, /* --checkpoint-check, after a failure */
    EXECUTION_SYNCING,              /* thread: its files go to the disk */
    EXECUTION_PUBLISHING,           /* the end is recorded; thread: {out} is renamed, copies go */
    EXECUTION_DONE,                 /* or it was stopped before it began, and recorded nothing */
};

struct execution;

/* What an agent's executions have in common. All is borrowed. */
struct executor {
    const struct job_def *def;
    const struct ledger *ledger;
    struct session *session;
    struct launcher launcher;
    struct workq *threads;
    struct tracker *tracker;
    struct pacing *pacing;
    bool alone_in_job; /* so a kill at the job's memory limit is the task's own */
};

/* Takes the GPUs, which are of `devices` unless there are none, and borrows the attempt. The
 * execution is the owner in the pool's events and the context of its work. On NULL, err->code tells
 * a full disk (ENOSPC, EDQUOT) or a want of processes (EAGAIN). */
struct execution *execution_start(const struct executor *executor,
                                  const struct attempt_spec *attempt, struct gpu_assignment gpus,
                                  struct devices *devices, void *owner, struct error *err);
void execution_free(struct execution *execution); /* only once it is done */
void *execution_owner(const struct execution *execution);
enum execution_state execution_state(const struct execution *execution);

void execution_process_ended(struct execution *execution, const struct pool_event *ended);
void execution_work_done(struct execution *execution);

/* The pool's POOL_AT_LIMIT needs one of these answers at once. The first raises the limits to the
 * attempt's request, which the agent has changed. */
void execution_stretch(struct execution *execution, const char *why);
void execution_refuse(struct execution *execution, enum resource which);
double execution_elapsed_s(const struct execution *execution);
/* An attempt whose processes have ended is still recorded and published. */
void execution_stop(struct execution *execution, enum stop why, bool at_once);

/* Tells the monitor what it uses, if its command runs. */
void execution_show(const struct execution *execution, struct monitor *monitor);

/* What one that is done shows beyond its record. It borrows from the execution. */
struct execution_report {
    const char *full_path; /* the file system that is full, or NULL */
    bool read_stdin;
    bool lacked_processes; /* so it could not start */
};

struct execution_report execution_report(const struct execution *execution);
