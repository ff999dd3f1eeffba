/* job_ids: the scheduler's ids of a campaign's jobs, and cancelling by them. Ids are reused, so one
 * is trusted only while the scheduler lists it under the name that the ledger has for it. */
#pragma once

#include "scheduler/scheduler.h"
#include "store/ledger.h"

/* As the user would type it; NULL while it is not known. The caller frees it. */
char *job_id_of(const struct job *job);

/* Cancels those of the jobs or whole submissions that are still the campaign's. */
bool job_ids_cancel(struct scheduler *scheduler, const struct ledger *ledger,
                    const struct strvec *ids, struct error *err);

/* For `snug cancel`: revokes the campaign's jobs that have not begun, asks the others to cancel,
 * and has the scheduler end them all. Needs no claim. */
bool job_ids_cancel_all(struct ledger *ledger, struct error *err);
/* Once no job is open: takes off the queue those that were revoked while the scheduler did not
 * answer. Returns how many submissions that was. */
size_t job_ids_cancel_revoked(const struct ledger *ledger);
/* Where the scheduler would keep them for ever: takes off its queue the submissions that still wait
 * although none of their jobs is open. */
void job_ids_cancel_spent(struct scheduler *scheduler, const struct ledger *ledger,
                          const struct job_rows *rows);

/* Whether an open job of the campaign is listed as live, or the scheduler does not say. */
bool job_ids_any_may_run(struct scheduler *scheduler, const struct ledger *ledger);
/* Renews the campaign's jobs in a listing, and the one that we run in, where that is due: see
 * `renew` in scheduler.h. */
bool job_ids_renew(struct scheduler *scheduler, const struct ledger *ledger,
                   const struct job_rows *rows, struct error *err);
/* Whether this process runs in the row's submission. */
bool job_ids_is_around_us(const struct scheduler *scheduler, const struct job_row *row);
