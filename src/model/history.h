/* history: what the journals say of one task. Strings are borrowed from whoever folded them. */
#pragma once

#include "base/show.h"
#include "model/deps.h"
#include "model/evidence.h"

/* An attempt's input, in brief. model/deps.h has all that it depended on. */
struct stamp {
    int64_t size_bytes, mtime_ns;
    uint64_t hash; /* of a file's content or a row's cells; 0: no stamp */
};

/* The tasks that share an attempt under --batch. The first is its leader: the attempt's records and
 * files have that task's id, so one write starts or ends it for all. The others are followers. */
struct batch {
    struct batch_entry {
        const char *id;
        struct stamp stamp; /* once it has ended */
    } * items;
    size_t count; /* 0 without --batch */
};

/* What all the attempts in one journal have in common. */
struct origin {
    uint32_t run_number, job; /* k and m; job 0 is the coordinator's own journal */
    uint32_t index;           /* among the campaign's journals, from 0 */
    const struct writer *writer;
    const char *host;
    const char *job_id;    /* the scheduler's, or NULL */
    uint64_t command_hash; /* of the command, with the env, setup and lets that reach it */
    uint64_t program_hash; /* of the program and the scripts that the command names */
    uint64_t
        installed_hash; /* of those that are installed, as its coordinator saw them; 0: not known */
    bool is_charged_whole; /* it is a job of snug's own, whose attempts are not charged again */
    double heard_s;        /* when its last record was written, by its writer's clock */
};

/* The parts of an attempt that most successful ones lack. */
struct attempt_notes {
    const char *detail, *evidence;
    enum confidence confidence;
    int64_t need_bytes;
    struct request first;  /* the request that it started with, if stretched; else cpus is 0 */
    const char *why;       /* why it got its request, where that is not simply the formula */
    struct pairs shrunk;   /* --shrink names, with the values that it ran with */
    int64_t device_bytes;  /* the device memory that it really had */
    bool device_shared;    /* other tasks had a part of its card */
    uint64_t checkpoint;   /* a digest of the valid checkpoint files that it left, or 0 */
    uint64_t resumed_from; /* the same, of those that it began with */
    bool used_worker;      /* it ran in a worker that had run other tasks */
    const char *analysis_errors;
    struct batch batch;
    const struct origin
        *ended_by; /* a coordinator that recorded its end for a dead job, or amended it */
};

/* There may be millions: keep it small. */
struct attempt {
    struct attempt *previous;
    const struct origin *origin;
    const struct attempt_notes *notes; /* or NULL */
    const char *tier;                  /* or NULL */
    const struct request *request;     /* the limits that it has, or ended with */
    struct usage usage;
    struct stamp stamp;
    double started_s;  /* since 1970, for display */
    int64_t offset;    /* of its last record in its journal, where small logs are */
    float cost;        /* NAN without prices */
    uint32_t n;        /* from 1 */
    uint16_t tracking; /* for replay_tracking */
    int16_t exit_code; /* -1: none */
    uint8_t signal;    /* 0: none */
    uint8_t status;    /* enum status; STATUS_RUNNING until it ends */
    bool has_out : 1;  /* it was given an {out} */
    bool unended : 1;  /* no end is recorded: it runs, or was interrupted with its writer */
    bool has_stdout : 1, has_stderr : 1, has_result : 1; /* the stream is not empty */
    bool stdout_in_file : 1, stderr_in_file : 1, result_in_file : 1;
    bool is_follower : 1; /* it is its batch's leader's attempt, and is counted there */
};

/* `attempt` may be NULL. */
static inline struct batch attempt_batch(const struct attempt *attempt)
{
    return attempt && attempt->notes ? attempt->notes->batch : (struct batch){0};
}

/* The id under which a task's attempt, which may be NULL, keeps its files. */
static inline const char *attempt_owner(const struct attempt *attempt, const char *id)
{
    return attempt && attempt->is_follower ? attempt->notes->batch.items[0].id : id;
}

enum verb {
    NEXT_NOTHING, /* ok, or no retry would help */
    NEXT_RETRY,   /* run again under `request` */
    NEXT_WAIT,    /* the same request, once there is room on the disk */
    NEXT_PROPOSE, /* `request` might work, but only the user can allow it, with `flag` */
};

/* What follows a task's last attempt. */
struct decision {
    enum verb verb;
    struct request request;
    struct pairs shrunk;
    bool from_checkpoint, fresh_worker, whole_gpu;
    char *flag;   /* "--max-mem 48G" */
    char *reason; /* one line: why it is or is not retried */
};

struct history {
    const char *id;
    struct attempt *last;            /* newest first; NULL if it never started */
    const struct decision *decision; /* recorded after `last`, or NULL */
    const char *note; /* why it is infeasible, waiting, stale or withdrawn, or NULL */
    const struct assignment
        *assignment;     /* in the last scheduler job that it was given to, or NULL */
    uint32_t redo_after; /* attempts up to this number no longer count: --rerun, a changed input */
    uint8_t status;      /* enum status */
    uint8_t currency;    /* enum currency, of `last`, as far as this process has looked */
    bool withdrawn;      /* by the records */
    bool listed; /* this process has it among its inputs, so it is not withdrawn after all */
};

/* Its last attempt, if that still counts; else NULL. `history` may be NULL. */
static inline const struct attempt *history_outcome(const struct history *history)
{
    return history && history->last && history->last->n > history->redo_after ? history->last
                                                                              : NULL;
}

/* Whether it has a result, which may be stale or withdrawn. */
static inline bool history_succeeded(const struct history *history)
{
    return history_outcome(history) && history->last->status == STATUS_OK;
}

/* The number that the task's next attempt takes. `history` may be NULL. */
static inline uint32_t history_next_n(const struct history *history)
{
    if (!history)
        return 1;
    return MAX(history->last ? history->last->n : 0, history->redo_after) + 1;
}

/* Attempt n, or NULL. `history` may be NULL. */
static inline const struct attempt *history_attempt(const struct history *history, uint32_t n)
{
    const struct attempt *attempt = history ? history->last : NULL;
    while (attempt && attempt->n != n)
        attempt = attempt->previous;
    return attempt;
}

/* The journal that has the attempt's last record. */
static inline const struct origin *attempt_recorder(const struct attempt *attempt)
{
    return attempt->notes && attempt->notes->ended_by ? attempt->notes->ended_by : attempt->origin;
}
