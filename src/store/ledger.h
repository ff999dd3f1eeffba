/* ledger: the state of one campaign, folded from its journals. It only reads, needs no write
 * permission, and follows no link inside the run directory. Use it from one thread.
 *
 * Whatever it hands out is borrowed, keeps its address until ledger_close, and changes in place
 * as more is folded. Only the arrays in `struct ledger` may move. */
#pragma once

#include "base/error.h"
#include "model/event.h"
#include "model/task.h"

enum liveness { LIVENESS_UNKNOWN, LIVENESS_LIVE, LIVENESS_OVER };

struct pack;

/* Asks a scheduler. OVER only if a listing of live jobs succeeded and the job is not in it. */
struct job_oracle {
    enum liveness (*ask)(void *context, enum backend scheduler, const char *job_id);
    void *context;
    void (*close)(void *context); /* or NULL */
    /* Only for a reader, since a runner must revoke such a job first: asks about one that has not
     * begun, and whose runner is over. Missing for patience_s, it is taken to be over too. */
    enum liveness (*ask_unbegun)(void *context, const struct pack *pack);
    double patience_s;
};

static inline void oracle_close(struct job_oracle *oracle) /* for AUTO */
{
    if (oracle->close)
        oracle->close(oracle->context);
    *oracle = (struct job_oracle){0};
}

/* The one process that writes a journal: a runner or a job. */
struct writer {
    struct origin origin;
    const struct header *header; /* NULL if it is damaged, or not written yet */
    enum liveness liveness;      /* as last judged; OVER is final */
    bool stopped;                /* it said that it is over, for this cause: */
    enum stop_cause stop;
    const char *stop_why;
    double started_s, heard_s; /* its first and last record, by its own clock */
    struct reading *reading;   /* the store's own */
};

/* A task's place in a pack. It is `queued` while the pack is open and attempt n has not begun. */
struct seat {
    struct history *history;
    const struct pack *pack;
    const struct request *request;
    uint32_t n;
};

/* One scheduler job. It is open until it is revoked or ended, or its writer is over. */
struct pack {
    struct writer writer;
    const struct submission *submission; /* NULL only if that record is damaged */
    struct seat *seats;
    size_t count;
    bool begun, revoked;
    bool ended; /* a job_end is recorded, with: */
    enum job_word word;
    const char *detail;
};

struct submission {
    uint32_t runner;
    struct submit submit;
    const char *job_id; /* NULL until accepted */
    double at_s;
    struct pack **packs; /* submit.count of them; NULL where its record was never written */
};

struct ledger {
    char *dir, *name;
    const struct header *latest; /* the last runner's: caps, identity, settings, site; or NULL */
    struct writer **runners;     /* by number */
    size_t runner_count;
    struct submission **submissions;
    size_t submission_count;
    struct pack **packs;
    size_t pack_count;
    size_t count;           /* of histories */
    uint64_t changes;       /* rises whenever a history changes */
    struct error *warnings; /* damage, with file and line: the first few */
    size_t warning_count;

    /* If set, called after each change to a history, whatever caused it. `event` is NULL where
     * the cause is that a writer was found to be over. It must not append or refresh. */
    void (*changed)(void *context, const struct history *history, const struct event *event);
    void *context;

    struct books *books; /* the store's own */
};

/* The campaigns of a run directory, in the order in which they first ran, and which of them ran
 * last (`latest` may be NULL). A missing directory has none. */
bool ledger_list(const char *dir, struct strvec *names, size_t *latest, struct error *err);

/* Whether an entry of the run directory is snug's: a campaign, a table or the report. */
bool ledger_owns(const char *dir, const char *entry);

/* Changes whenever a campaign's journals do. It reads none of them. */
uint64_t ledger_fingerprint(const char *dir, const char *name);

/* A campaign that never ran gives an empty ledger, and nothing is created. A newer format is an
 * error. Writers are judged as by ledger_judge without an oracle. */
struct ledger *ledger_open(const char *dir, const char *name, struct error *err);
/* For a scheduler job: reads only the header of its runner, which becomes `latest`. */
struct ledger *ledger_open_for_job(const char *dir, const char *name, uint32_t runner,
                                   struct error *err);
void ledger_close(struct ledger *ledger); /* accepts NULL */

static inline void ledger_free(struct ledger **ledger) /* for AUTO */
{
    ledger_close(*ledger);
}

/* Folds what was written since. Journals whose writer stopped are not opened again, and no
 * descriptor is kept. The second reads one job's journal, if it is there, and lists nothing. */
bool ledger_refresh(struct ledger *ledger, struct error *err);
bool ledger_refresh_job(struct ledger *ledger, uint32_t runner, uint32_t job, struct error *err);
/* Decides which writers are over; their running attempts become `interrupted`, and stay
 * `unended`. `oracle` may be NULL. */
void ledger_judge(struct ledger *ledger, const struct job_oracle *oracle);

/* For simulations: a ledger with no files, and an event of journal (runner, job) for it. */
struct ledger *ledger_in_memory(const char *name);
void ledger_apply(struct ledger *ledger, uint32_t runner, uint32_t job, const struct event *event);

const struct history *ledger_find(const struct ledger *ledger, const char *id); /* NULL: pending */
const struct history *ledger_at(const struct ledger *ledger, size_t index);     /* below count */
/* What was decided after attempt n, or NULL. */
const struct decision *ledger_decision(const struct history *history, uint32_t n);
const struct pack *ledger_pack(const struct ledger *ledger, uint32_t runner, uint32_t job);
bool pack_is_open(const struct pack *pack);

static inline const struct writer *origin_writer(const struct origin *origin)
{
    return (const struct writer *)origin;
}

/* Request times elapsed time, over the attempts of a shard that no longer run. One that lost its
 * writer counts until that writer was last heard. Takes a pass over all histories. */
struct spending ledger_spent(const struct ledger *ledger, struct shard shard);
/* Whether our working directory is the last runner's, or is where that went when it was moved
 * together with the run directory. True if there was no runner. */
bool ledger_started_here(const struct ledger *ledger);

/* Fills an empty list with every task that any run was given, in input order, each as last
 * given. Sizes and timestamps are not recorded (see the attempts' stamps). A damaged list is a
 * warning. */
void ledger_tasks(struct ledger *ledger, struct tasklist *tasks);
/* Of the last runner's N shards, those that never ran. The caller frees the array. */
uint32_t *ledger_missing_shards(const struct ledger *ledger, size_t *count);

/* Hands a stream of an attempt to `sink`, in pieces; a running attempt's as far as it is in its
 * file. If the sink returns false, so does this, without setting err. */
typedef bool stream_sink(void *context, const char *bytes, size_t length);
bool ledger_stream(struct ledger *ledger, const struct history *history,
                   const struct attempt *attempt, enum stream_kind which, stream_sink *sink,
                   void *context, struct error *err);
/* Appends the stream, or only its last limit_bytes if it is longer. */
bool ledger_stream_tail(struct ledger *ledger, const struct history *history,
                        const struct attempt *attempt, enum stream_kind which, size_t limit_bytes,
                        struct strbuf *out, struct error *err);
/* The attempt's start record, with its command, until the next of these three calls; or NULL. */
const struct event *ledger_start_record(struct ledger *ledger, const struct attempt *attempt);

/* Reads what journal_keep_file wrote. It must belong to the user, since it says what to run. */
bool ledger_read_kept(const struct ledger *ledger, const char *name, struct strbuf *out,
                      struct error *err);
/* DIR/NAME/jobs/`name`; the caller frees it. */
char *ledger_kept_path(const struct ledger *ledger, const char *name);
