/* pool: starts processes, holds them to their limits, measures them and leaves none behind.
 *
 * Each live process tree has a slot, with a lasting supervisor. The pool decides nothing about
 * what to run or whether it fits; its owner calls pool_wait in a loop and answers the events.
 * One pool per process, used from one thread. */
#pragma once

#include "base/error.h"
#include "host/headroom.h"

struct pool;
struct pool_slot;

/* Output up to this size comes back in memory; a stream that passes it goes to its file, whole. */
enum { POOL_INLINE_BYTES = 16384 };
/* A launch that lasts longer than this gets the files of its shorter streams too, as copies that
 * can be read while it runs. Its owner removes those. */
#define POOL_LOG_DELAY_S 1.0

enum launch_io {
    LAUNCH_CAPTURED,   /* empty standard input, both streams kept */
    LAUNCH_OWN_STDIN,  /* the same, but it may read snug's standard input */
    LAUNCH_FOREGROUND, /* snug's terminal and streams, no limits; a stdout_path tees that one */
};

/* Borrowed for the call. */
struct launch {
    char *const *argv;   /* argv[0] is looked up in the PATH that the process will have */
    char *const *env;    /* changes to snug's environment: NAME=VALUE sets, NAME alone removes */
    const char *cwd;     /* NULL: snug's */
    const char *out_dir; /* where its result is written, or NULL */
    bool scratch;        /* it gets an empty $TMPDIR, which is removed when it ends */
    const char *tmpdir;  /* with `scratch`: the caller's own scratch directory instead, or NULL */
    enum launch_io io;
    const char *stdout_path, *stderr_path;     /* made when needed; NULL keeps only the tail */
    struct request limits;                     /* mem_bytes and time_s are enforced */
    int64_t mem_ceiling_bytes, time_ceiling_s; /* above the limit: ask with POOL_AT_LIMIT first */
    bool strict_time;                          /* no grace runs past the time limit */
    int64_t stall_s;
    bool starts_steps; /* it is known to work through srun or its kin, even if no look sees that */
    unsigned delay_s;  /* before it starts; short, since nothing is heard meanwhile */
    int warn_signal;   /* sent warn_s before a time limit that will not be raised */
    int64_t warn_s;

    /* With a message, argv is a worker: it is started once, is handed the message as a line, and
     * the launch ends when it answers or dies. A worker with the same key is used again.
     * The message is a JSON object whose last member is an object of variables; TMPDIR joins them.
     */
    const char *message;
    uint64_t worker_key;
    int64_t worker_uses; /* replace it after so many messages */
    bool fresh_worker;
    /* argv starts a Python that runs host/worker.py. The supervisor adds that source after the word
     * -c, since it would otherwise be most of what each task sends it. */
    bool bundled_worker;
    /* Its first process only waits for a child that does the work. Sent an empty line, it ends that
     * child and answers, which costs far less than a new worker. */
    bool worker_forks;
    bool worker_has_gpu; /* so before a new one starts, idle ones must let go of theirs */

    /* The pool sets these. */
    int64_t shared_bytes; /* the memory limit of a cgroup around snug, or 0 */
    int32_t job_cpus;     /* of the batch job around snug, or 0 */

    void *owner; /* comes back in the events */
};

struct capture {
    const char *bytes; /* the last POOL_INLINE_BYTES at most, then a NUL */
    size_t length;
    int64_t total_bytes;
    bool in_file;  /* all of it; after STOP_LOG_WRITE a long stream may be in no file */
    bool has_copy; /* it is short, and in its file too */
};

enum pool_event_kind {
    POOL_TIMEOUT,
    POOL_ENDED,    /* the whole tree is gone, or the worker answered; the slot is no longer valid */
    POOL_AT_LIMIT, /* answer at once with pool_stretch, pool_refuse or pool_pause */
    /* Memory is running short: stop `owner`. That is a paused launch; or else the youngest, once
     * none is over its limit. */
    POOL_PRESSURE,
    POOL_SIGNAL,   /* INT, TERM, HUP or QUIT reached snug */
    POOL_READABLE, /* a descriptor given to pool_watch */
};

/* What it points to lasts until the next pool_wait. */
struct pool_event {
    struct pool_slot
        *slot; /* after POOL_ENDED, only for pool_retire_worker, before the next launch */
    enum pool_event_kind kind;
    void *owner;
    /* POOL_ENDED. The pool fills in what a host can see, with the tails as log and output. */
    struct evidence evidence;
    struct capture out, err;
    const char *answer;     /* a worker's line, or NULL */
    const char *unfinished; /* why its work is not whole, even if the task succeeded; or NULL */
    bool used_worker, read_stdin;
    bool short_of_processes; /* it failed for that, with start_errno EAGAIN: run fewer at once */
    /* POOL_AT_LIMIT */
    enum resource resource;
    int64_t in_use_bytes;
    double idle_s;
    /* POOL_SIGNAL */
    int signal;
};

/* Blocks the signals above and SIGTSTP, so call it before starting any thread. The caller's other
 * children must stay in its session: any that is not is taken for a dead supervisor's orphan.
 * It first clears away the processes and scratch space that killed runs left on this host. */
struct pool *pool_open(struct error *err);
void pool_close(struct pool *pool); /* kills what is left, unblocks the signals; accepts NULL */
void pool_watch(struct pool *pool, int fd, void *owner);
/* How many launches may be live at once. */
struct headroom pool_headroom(const struct pool *pool);

/* Does not wait for the exec: a program that cannot start ends with evidence.start_errno. */
struct pool_slot *pool_start(struct pool *pool, const struct launch *launch, struct error *err);
void pool_wait(struct pool *pool, int timeout_ms, struct pool_event *event);

void pool_stretch(struct pool_slot *slot, const struct request *limits);
/* The limit that it asked about stands, and the pool enforces it without asking again. */
void pool_refuse(struct pool_slot *slot, enum resource which);
/* Freezes a launch that has asked for memory, and its clock, until one of those two answers. */
void pool_pause(struct pool_slot *slot);
/* SIGTERM to the whole tree and SIGKILL after a grace, or SIGKILL at once. The first reason
 * stands. POOL_ENDED follows. STOP_JOB_ENDS sends the warn_signal if that is handled, and leaves
 * the kill to the scheduler. */
void pool_stop(struct pool_slot *slot, enum stop why, bool at_once);
/* The worker that has just answered takes no more tasks. */
void pool_retire_worker(struct pool_slot *slot);

int64_t pool_mem_bytes(const struct pool *pool); /* of all slots, at the last look */
int64_t pool_slot_mem_bytes(const struct pool_slot *slot);
int64_t pool_slot_peak_bytes(const struct pool_slot *slot); /* the most at any look so far */
/* Whether a host process belongs to the slot's tree, for charging device memory to it. */
bool pool_slot_has_pid(const struct pool_slot *slot, int pid);
