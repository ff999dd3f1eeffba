/* journal: the append-only record of one coordinator or job. store/claim.h hands it out.
 *
 * An appended record survives our own death at once, and the machine's within 100 ms. A thread
 * of the journal's own syncs it and sends heartbeats. After a failed write or sync every further
 * append fails with the same error, and the run can be resumed. Only journal_sync may be called
 * from other threads. */
#pragma once

#include "store/ledger.h"

struct journal;

/* Opens a journal that has just been claimed with this header, which is its first `header_bytes`.
 * The ledger must outlive it. NULL on failure. */
struct journal *journal_open(struct ledger *ledger, const struct event *header, size_t header_bytes,
                             struct error *err);
const struct origin *journal_origin(const struct journal *journal);

/* One write, then the same event is applied to the ledger. Once another coordinator has superseded
 * this one, it fails. */
bool journal_append(struct journal *journal, const struct event *event, struct error *err);
/* Waits until all that was appended is on the disk. Callers on several threads share one sync. */
bool journal_sync(struct journal *journal, struct error *err);

enum journal_news {
    JOURNAL_QUIET,
    JOURNAL_CANCELLED,  /* `snug cancel` asked; told once. On this host it sends SIGINT as well */
    JOURNAL_SUPERSEDED, /* another coordinator has taken over: kill the tasks, and publish nothing
                         */
    JOURNAL_FAILED,     /* a background write or sync failed; err says how */
};

/* Call it at least once a second. It looks at the disk at most twice a second. */
enum journal_news journal_tick(struct journal *journal, struct error *err);

/* Whether another run has taken over, by a look at the disk now. */
bool journal_is_superseded(struct journal *journal);
/* Whether `snug cancel` has asked, by a look at the disk now. */
bool journal_is_cancelled(struct journal *journal);

/* Records the stop, syncs and frees; accepts NULL. `why` may be NULL. An error that is
 * already in `err` is left as it is. */
bool journal_close(struct journal *journal, enum stop_cause cause, const char *why,
                   struct error *err);
