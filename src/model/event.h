/* event: one record of a journal, as docs/format.md defines it. Everything in it is borrowed.
 * Fields marked "filled in" are the store's to set: leave them zero. */
#pragma once

#include "model/caps.h"
#include "model/history.h"
#include "model/shard.h"
#include "model/site.h"
#include "model/spec.h"

enum event_kind {
    EVENT_UNKNOWN, /* from a later release */
    EVENT_HEADER,
    EVENT_HEARTBEAT,
    EVENT_STOP,     /* stop, why */
    EVENT_HANDOVER, /* handover, why (what came of it) */
    EVENT_FILES,    /* files: the shared dependencies of the ends that name its hash */
    /* Of a task: each has `id`. */
    EVENT_START,    /* n, start, why (it got this request; NULL for the plain formula) */
    EVENT_STRETCH,  /* n, stretch (all its limits from now on), why */
    EVENT_END,      /* n, end */
    EVENT_DECISION, /* decided */
    EVENT_REDO,     /* why: the attempts so far no longer count */
    EVENT_WITHDRAW, /* why */
    EVENT_RELIST,
    EVENT_INFEASIBLE, /* why */
    EVENT_WAITING,    /* why: it is pending, and waits for another campaign's result */
    /* Of scheduler jobs. */
    EVENT_SUBMIT,   /* submit: the intent, written before the scheduler is called */
    EVENT_PACK,     /* pack: the tasks of one chunk, written before any job can see it */
    EVENT_RELEASE,  /* pack, without tasks: those of the chunk that have not begun never will */
    EVENT_ACCEPTED, /* accepted */
    EVENT_PENDING,  /* accepted (less the id), why (its jobs wait; NULL: no reason is given) */
    EVENT_JOB_END,  /* job_end, why (the scheduler's own words) */
    EVENT_REVOKE,   /* revoke: the only line of the journal of a job that must not begin */
};
enum { EVENT_KIND_COUNT = EVENT_REVOKE + 1 };

static inline bool event_kind_is_of_task(enum event_kind kind)
{
    return kind >= EVENT_START && kind <= EVENT_WAITING;
}

/* Enough to tell a process from every other, on any host and after any restart. */
struct process {
    const char *host, *machine, *boot;
    int64_t pid_namespace, pid, start_ticks;
};

/* Others can read a journal: no --env value may be in `settings`, `identity` or `command_line`. */
/* A stretch of a command line that repeats the inputs of the run's task list. */
struct listed_words {
    uint32_t at;               /* how many words come before it */
    uint32_t from, count;      /* in the task list */
    bool dot_slash, end_slash; /* each word is its input with "./" before it; with "/" after it */
};

struct header {
    int64_t format;           /* filled in */
    uint32_t run_number, job; /* filled in: k and m */
    struct process process;   /* filled in, but for a `host` that is set */
    const char *version;      /* snug's */
    const char *inside;       /* the scheduler of the job around the writer; ON_LOCAL: none */
    const char *job_id;       /* that job's id */
    const char *job_cluster, *job_user; /* its cluster's name and its owner's uid, where known */
    uint64_t command_hash, program_hash;

    /* A coordinator's. */
    struct shard shard;
    uint64_t installed_hash;
    const char *tasks;          /* filled in: the task list's digest */
    struct pairs names;         /* filled in: id to <task>, where that is not the default */
    const char *cwd, *run_dir;  /* filled in: absolute */
    uint32_t continues;         /* of a later coordinator: the run that detached; else 0 */
    uint64_t cwd_mark;          /* filled in: tells that directory under another name */
    const char *settings;       /* a JSON object */
    struct pairs identity;      /* what command_hash covers, so that a change can be shown */
    struct strvec command_line; /* without `listed_words`: read it by store/command_line.h */
    struct listed_words listed_words;
    struct strvec later; /* the campaigns that the same call runs after this one */
    struct caps caps;    /* those in effect */
    struct site site;
    const char *cluster;         /* that its jobs go to, where the scheduler has several; or NULL */
    struct dep_list known_files; /* shared ones as it found them, so that no job hashes them */
    struct pairs kept_unlisted;  /* see gather_kept_unlisted */

    /* A job's: what it found on its node. */
    const char *gpu_name;
    int64_t gpu_bytes;
};

enum stop_cause {
    STOPPED_FAILED,   /* it could not go on */
    STOPPED_FINISHED, /* nothing was left that it could do, and every result is published */
    STOPPED_HALTED,
    STOPPED_CANCELLED,
    STOPPED_SIGNAL,
    STOPPED_DETACHED,
    STOPPED_SUPERSEDED, /* another coordinator took over */
};

struct start {
    struct request request;
    const char *tier;
    double price;        /* of the tier, per node-hour; 0 or NAN: none */
    const char *devices; /* as in CUDA_VISIBLE_DEVICES */
    int64_t device_bytes;
    bool device_shared, has_out;
    struct pairs shrunk;
    uint64_t resumed_from;
    struct stamp stamp;    /* only where a checkpoint may outlive the writer */
    struct strvec missing; /* dep_path_tag of each path that it names and that is no file yet */
    struct strvec command; /* as expanded */
    struct batch batch;
};

enum stream_kind { STREAM_STDOUT, STREAM_STDERR, STREAM_RESULT };
enum { STREAM_COUNT = STREAM_RESULT + 1 };

/* With in_file, the whole stream is at outputs_stream_path, and `bytes` is not recorded. */
struct stream {
    const char *bytes;
    size_t length;
    bool in_file;
};

static inline bool stream_has_content(const struct stream *stream)
{
    return stream->length || stream->in_file;
}

/* What the start and stretches said (request, tier, has_out, started_s; the notes' first, why,
 * shrunk, device and resumed_from) is filled in where it is left zero. A coordinator may end an
 * attempt that a dead job started, in just the same way, or correct the end that the job gave it.
 */
struct end {
    enum status status;
    struct request request; /* the limits that it ended with */
    struct usage usage;     /* negative where not known */
    struct stamp stamp;
    float cost;    /* NAN without prices */
    int exit_code; /* -1: none */
    int signal;
    struct tracking tracking;
    struct attempt_notes notes;
    struct stream streams[STREAM_COUNT]; /* the result: a worker's answer, or the --collect file */
    const char *tier;
    bool has_out;
    double started_s;
    int64_t start_offset;           /* filled in: of the start record in its journal */
    uint32_t of_run_number, of_job; /* filled in: the journal that started it, if not this one */
};

struct decided {
    struct request old; /* filled in: what the last attempt ended with */
    struct decision decision;
};

/* Jobs m = first ... first + count - 1 of the coordinator that writes it. Each has one agent and
 * one journal, so a scheduler's job of several nodes has several numbers, in a row. */
struct submit {
    uint32_t first, count;
    const char *name;       /* unique, so that the jobs can be found if the answer is lost */
    const char *on;         /* the scheduler's name */
    struct request request; /* for each agent, with the reserve */
    const char *tier;       /* NULL for agents in the user's own job */
    uint32_t throttle;      /* the most of the scheduler's jobs that may run at once; 0: all */
    uint32_t agents;        /* in each of the scheduler's jobs; 0 means 1 */
    uint32_t slots;         /* the most tasks at once for each agent; 0: the job is a task's own */
    bool is_fed;            /* its agents wait for further chunks */
};

static inline uint32_t submit_agents(const struct submit *submit)
{
    return submit->agents ? submit->agents : 1;
}

/* How many jobs the scheduler has of it. */
static inline uint32_t submit_elements(const struct submit *submit)
{
    return submit->count / submit_agents(submit);
}

struct packed {
    const char *id;
    uint32_t n; /* the attempt that the job will make */
    struct request request;
    struct batch batch;
};

struct event {
    enum event_kind kind;
    double at_s; /* since 1970; filled in if 0 */
    const char *id;
    uint32_t n; /* filled in if 0: the next attempt's for a start, else the last one's */
    const char *why;
    bool is_abridged; /* it has lists of files that were not read */

    union {
        struct header header;
        enum stop_cause stop;
        struct start start;
        struct request stretch;
        struct end end;
        struct decided decided;
        struct {
            uint64_t hash;
            struct dep_list list;
        } files;
        struct submit submit;

        /* A coordinator's answer to its next handover, with the caps from now on. */
        struct {
            uint32_t number;
            bool refused;
            struct caps caps;
        } handover;

        struct {
            uint32_t job;
            struct packed *tasks;
            size_t count;
            uint32_t run_number; /* of the job; 0: the writer's own */
            uint32_t chunk;      /* from 0, among that job's */
            bool is_last;        /* it tells a job that was fed to wait for no more */
        } pack;

        /* These two may be written by a later coordinator, and again: the last one stands. */
        struct {
            uint32_t run_number, first;
            const char *job_id; /* of the array */
        } accepted;

        struct {
            uint32_t run_number, job;
            enum job_outcome outcome;
        } job_end;

        struct {
            int64_t format;
            bool cancelled; /* its tasks become cancelled, not what they were before */
        } revoke;
    };
};
