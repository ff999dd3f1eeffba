/* claim: becoming the writer of a journal, and keeping another from becoming or staying one. */
#pragma once

#include "model/task.h"
#include "store/journal.h"

struct claim {
    struct header header;         /* but for what is filled in */
    const struct tasklist *tasks; /* all of this call's inputs, whatever the shard */
    struct job_liveness jobs;     /* `ask` may be NULL */
    /* Called a few times a second while nothing but its silence can show that `other` is over.
     * Returns false to give up. May be NULL. */
    bool (*waiting)(void *context, const struct writer *other, double left_s);
    void *context;
};

/* Creates what is missing of the run directory, stores the task list and becomes the next run.
 * The ledger is refreshed on the way: if its `changes` rose, plan again. It must outlive the
 * journal. While a live coordinator's shard overlaps, this fails with err->code EBUSY;
 * but a later coordinator of a detached run is asked to yield, unless this is one too.
 * Tasks that are still `queued` or `running` afterwards belong to scheduler jobs, and are not free.
 */
struct journal *claim_run(struct ledger *ledger, const struct claim *claim, struct error *err);
/* Fails as claim_run would for a coordinator that was judged to be live, and writes nothing. */
bool claim_check_free(const struct ledger *ledger, struct shard shard, struct error *err);
/* Asks a writer to leave its work to others, without ending a task. The second is for the writer of
 * journal k.m, where m is 0 for a coordinator. */
bool claim_ask_to_yield(const struct ledger *ledger, const struct writer *writer);
bool claim_is_asked_to_yield(const struct ledger *ledger, uint32_t run_number, uint32_t number);
/* Claims job m of run k. Hashes left zero in the header are the coordinator's. If another copy of
 * the job has it, or it is revoked, this fails with err->code EEXIST. */
struct journal *claim_job(struct ledger *ledger, uint32_t run_number, uint32_t number,
                          const struct header *header, struct error *err);
/* Makes sure that a job never begins, unless it has: its job then says `revoked` or `begun`.
 * Needs no claim. With `cancelled`, that is what its tasks become. */
bool claim_revoke_job(struct ledger *ledger, const struct job *job, bool cancelled,
                      struct error *err);

/* Asks a writer to cancel, from any host. Needs no claim. */
bool claim_ask_cancel(struct ledger *ledger, const struct writer *writer, struct error *err);
