/* flight: what the files of the runner share. An attempt goes through these steps, each of which
 * ends by calling the next or by waiting for a process or a thread:
 *
 *     takeoff.c   find checkpoints -> copy them -> record the start -> run
 *     landing.c   diagnose -> check -> sync -> record the end -> publish */
#pragma once

#include "base/workq.h"
#include "host/pool.h"
#include "runner/checkpoint.h"
#include "runner/runner.h"
#include "store/outputs.h"

struct runner {
    struct runner_setup setup;
    struct pool *pool;
    struct workq *workq;
    struct devices *devices; /* NULL until they are asked for */
    bool wants_out, wants_scratch, foreground, keep_foreground_output;
    struct runner_event news; /* what the step that just ran has to tell */
    bool short_of_processes;  /* likewise */
    char *short_path;
    struct error fault;
    bool fault_of_program;
};

typedef void flight_step(struct flight *flight);
typedef void flight_exit_step(struct flight *flight, const struct pool_event *ended);

struct flight {
    struct runner *runner;
    const struct ticket *ticket;
    void *owner;
    struct place place;
    char *out, *checkpoint; /* as the task sees them, or NULL */
    enum stop stop;         /* the owner asked */
    double launched_s;

    struct tenancy tenancy;
    struct logs *logs; /* or NULL */

    /* While it waits for a process: */
    struct slot *slot;
    flight_exit_step *on_exit;
    /* While that process is a check: */
    struct {
        enum recipe_part part; /* else RECIPE_COMMAND */
        char *checkpoint;
        unsigned repeats; /* for want of processes */
    } check;
    /* While it waits for a thread: */
    struct work work;
    flight_step *on_worked;
    struct error work_err;

    struct checkpoints checkpoints;
    uint32_t looking_at; /* the attempt whose checkpoints those are */
    size_t checked;      /* how many of them have passed */
    flight_step *on_checked;

    struct end end; /* borrows from what follows */
    struct verdict verdict;
    struct strbuf streams[STREAM_COUNT];
    char *analysis_errors, *short_path;
    bool read_stdin, warned;
    bool mentions_out; /* its output or one of its files holds the path of {out} */
};

/* On false nothing is recorded or running, and the flight is still the caller's. */
bool takeoff_begin(struct flight *flight, struct error *err);
void landing_begin(struct flight *flight, const struct pool_event *ended);

struct recipe_values flight_values(const struct flight *flight);
/* Starts a check under the attempt's limits, and calls on_exit when it is over. */
bool flight_check(struct flight *flight, enum recipe_part part, const char *checkpoint,
                  flight_exit_step *on_exit, struct error *err);
/* Keeps those of flight->checkpoints that pass --checkpoint-check, then calls `next`. */
void flight_check_checkpoints(struct flight *flight, flight_step *next);
/* Calls `work` on another thread, with the flight, and then `next` on this one. */
void flight_work(struct flight *flight, void (*work)(void *flight), flight_step *next);
bool flight_record(struct flight *flight, struct event *event);
/* Makes `err` the runner's fault, unless it has one, and leaves it empty. */
void flight_fault(struct flight *flight, struct error *err);
/* Tells the owner that it is over, and frees it. */
void flight_end(struct flight *flight);
