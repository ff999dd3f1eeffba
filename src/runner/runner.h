/* runner: takes attempts from their start to their record and their published result. It is the
 * same in a local run and in a scheduler's job, and decides nothing about what runs or when.
 * Its owner starts attempts, and calls runner_wait in a loop. */
#pragma once

#include "diagnose/diagnose.h"
#include "model/attempt_spec.h"
#include "runner/devices.h"
#include "runner/recipe.h"
#include "store/journal.h"

struct runner;
struct flight; /* one attempt on its way */

/* All is borrowed for the runner's life. */
struct runner_setup {
    const struct spec *spec;
    const struct tasklist *tasks;
    const struct recipe *recipe;
    struct diagnoser *diagnoser;
    const struct ledger *ledger;
    struct journal *journal;
    bool pass_stdin;   /* tasks may read snug's standard input */
    bool alone_in_job; /* so a kill at the job's memory limit is the task's own */
};

/* An attempt, with what its formulas give on this host. The pairs and the grant are owned. */
struct ticket {
    const struct attempt_spec *spec;
    const char *tier;
    double tier_price, hourly_cost; /* NAN without prices */
    struct pairs names, numbers;    /* for placeholders; and those of them that are numbers */
    struct grant grant;
    int64_t gpu_memory_bytes;
    double spill_fraction;
};

void ticket_free(struct ticket *ticket);

enum runner_news {
    RUNNER_QUIET,
    RUNNER_RELEASED, /* its end is recorded; only its publishing is still waited for */
    RUNNER_ENDED,    /* it is recorded and published, or never began; the flight is no more */
    RUNNER_AT_LIMIT, /* answer at once with runner_stretch or runner_refuse */
    RUNNER_PRESSURE, /* memory is short; `owner` is the youngest */
    RUNNER_SIGNAL,
};

struct runner_event {
    enum runner_news news;
    void *owner;
    bool read_stdin;         /* RUNNER_ENDED */
    bool short_of_processes; /* with any news: fewer attempts should run at once */
    const char *short_path;  /* RUNNER_ENDED: the file system that is full, or NULL */
    enum resource resource;  /* RUNNER_AT_LIMIT */
    int64_t in_use_bytes;
    double elapsed_s, idle_s;
    int signal; /* RUNNER_SIGNAL */
};

struct runner *runner_open(const struct runner_setup *setup, struct error *err);
void runner_close(struct runner *runner); /* kills what is left; accepts NULL */

/* Borrows the ticket until RUNNER_ENDED. On NULL nothing was recorded; err->code tells a full
 * disk (ENOSPC, EDQUOT) or a want of processes (EAGAIN). */
struct flight *runner_start(struct runner *runner, const struct ticket *ticket, void *owner,
                            struct error *err);
void runner_wait(struct runner *runner, int timeout_ms, struct runner_event *event);
/* Why no further attempt should start, or NULL: the journal cannot be written, say. With
 * *of_program, it is the command that cannot be started. */
const struct error *runner_fault(const struct runner *runner, bool *of_program);

/* Raises the limits of a running attempt to its ticket's request, which the owner has changed. */
void runner_stretch(struct flight *flight, const char *why);
void runner_refuse(struct flight *flight, enum resource which);
/* An attempt whose processes have ended is still committed. */
void runner_stop(struct flight *flight, enum stop why, bool at_once);

/* This host's GPUs, which tickets' grants come from. NULL until a call with `find`. */
const struct devices *runner_devices(struct runner *runner, bool find);

/* How many attempts the limits on descriptors and processes leave room for, and why no more. */
int64_t runner_most_at_once(const struct runner *runner, const char **why);
int64_t runner_mem_bytes(const struct runner *runner); /* in use by all attempts */

/* For the owner, which may not ask the host itself. */
struct capacity {
    int32_t cpus;
    int64_t mem_bytes;   /* for attempts that run together */
    int64_t total_bytes; /* for one alone */
};

struct capacity runner_capacity(void);
int64_t runner_available_bytes(void);
/* What the file system at `path` is out of ("bytes", "inodes", "quota"), or NULL. With `thorough`
 * it writes there to find out. */
const char *runner_shortage(const char *path, bool thorough);
/* Whether there is room wherever tasks are likely to write, and where `failure` (or NULL) says that
 * one did; and the fewest bytes free in any of them. */
bool runner_find_room(const struct spec *spec, const struct attempt_notes *failure,
                      int64_t *free_bytes);
