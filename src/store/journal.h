/* journal: the right to run a shard or a pack, and the append-only record of doing so.
 *
 * An appended record survives our own death at once, and the machine's within 100 ms. A thread
 * of the journal's own syncs it and sends heartbeats. After a failed write or sync every further
 * append fails with the same error, and the run can be resumed. Only journal_sync may be called
 * from other threads. */
#pragma once

#include "store/ledger.h"

struct journal;

struct claim {
    struct header header;         /* but for what is filled in */
    const struct tasklist *tasks; /* all of this call's inputs, whatever the shard */
    struct job_oracle oracle;     /* `ask` may be NULL */
    /* Called a few times a second while nothing but its silence can show that `other` is over.
     * Returns false to give up. May be NULL. */
    bool (*waiting)(void *context, const struct writer *other, double left_s);
    void *context;
};

/* Creates what is missing of the run directory, stores the task list and becomes the next runner.
 * The ledger is refreshed on the way: if its `changes` rose, plan again. It must outlive the
 * journal. While a live runner's shard overlaps, this fails with err->code EBUSY.
 * Tasks that are still `queued` or `running` afterwards belong to scheduler jobs, and are not free.
 * A ledger in memory gives a journal with no file. */
struct journal *journal_claim(struct ledger *ledger, const struct claim *claim, struct error *err);
/* Fails as journal_claim would for a runner that was judged to be live, and writes nothing. */
bool journal_check_free(const struct ledger *ledger, struct shard shard, struct error *err);
/* Claims pack m of runner k. Hashes left zero in the header are the runner's. If another copy of
 * the job has it, or it is revoked, this fails with err->code EEXIST. */
struct journal *journal_claim_job(struct ledger *ledger, uint32_t runner, uint32_t job,
                                  const struct header *header, struct error *err);
/* Makes sure that a job never begins, unless it has: its pack then says `revoked` or `begun`.
 * Needs no claim. With `cancelled`, that is what its tasks become. */
bool journal_revoke(struct ledger *ledger, uint32_t runner, uint32_t job, bool cancelled,
                    struct error *err);

const struct origin *journal_origin(const struct journal *journal);

/* One write, then the same event is folded into the ledger. Once another runner has succeeded
 * this one, it fails with err->code ESTALE. */
bool journal_append(struct journal *journal, const struct event *event, struct error *err);
/* Waits until all that was appended is on the disk. Callers on several threads share one sync. */
bool journal_sync(struct journal *journal, struct error *err);

enum journal_news {
    JOURNAL_QUIET,
    JOURNAL_CANCELLED, /* `snug cancel` asked; told once. On this host it sends SIGINT as well */
    JOURNAL_SUCCEEDED, /* another runner has taken over: kill the tasks, and publish nothing */
    JOURNAL_FAILED,    /* a background write or sync failed; err says how */
};

/* Call it at least once a second. It looks at the disk at most twice a second. */
enum journal_news journal_tick(struct journal *journal, struct error *err);

/* Whether `snug cancel` has asked, by a look at the disk now. */
bool journal_is_cancelled(struct journal *journal);

/* Records the stop, syncs and frees; accepts NULL. `why` may be NULL. An error that is
 * already in `err` is left as it is. */
bool journal_close(struct journal *journal, enum stop_cause cause, const char *why,
                   struct error *err);

/* Stores DIR/NAME/jobs/`name` whole and synced, for only the user to read (or run): the one place
 * for --env values, and for what a job needs. */
bool journal_keep_file(struct journal *journal, const char *name, const void *bytes, size_t length,
                       bool executable, struct error *err);

/* Asks a writer to cancel, from any host. Needs no claim. */
bool journal_ask_cancel(struct ledger *ledger, const struct writer *writer, struct error *err);
