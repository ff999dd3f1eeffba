/* backstop: the small job that goes on with a detached run if no other does. It waits in the queue
 * for other jobs to end, and is recorded like them, with no tasks. Nobody follows it: it either
 * starts and holds a coordinator (coordinator/round.h), or is withdrawn.
 *
 * Where no job can wait for another, it starts at once and stays to the end. It is then an array
 * that runs one element at a time, so that the next replaces one that is lost. */
#pragma once

#include "coordinator/dispatch.h"

enum backstop_duty {
    BACKSTOP_COORDINATES,
    BACKSTOP_STARTS_STAGES, /* the campaign has ended; planning others takes more memory and time */
};

/* Submits one that waits for the submissions with these ids, and for at least `delay_s`. NULL if
 * the scheduler did not take it. Under a budget it is short, unless there is much to spare. */
const struct submission *backstop_queue(const struct coordinator *run, struct dispatch *dispatch,
                                        struct scheduler *scheduler, const struct strvec *after,
                                        int64_t delay_s, enum backstop_duty duty);

/* What a second of one that stays to the end costs; nothing, where the run has no such job. */
struct spending backstop_cost_per_s(const struct plan *plan);
/* Takes from the run's budget the most that the waiting backstop can cost, or the shortest one if
 * none waits; and the same for `own`, the backstop that we run in, unless that is NULL. */
void backstop_set_budget_aside(const struct coordinator *run, const struct job *own);

/* The newest that waits, of those of this shard; or NULL. */
const struct job *backstop_find_waiting(const struct ledger *ledger, struct shard shard);
/* Withdraws the waiting ones that runs up to this one queued for its shard, except `kept`, which
 * may be NULL. */
void backstop_withdraw(struct ledger *ledger, struct scheduler *scheduler, uint32_t run_number,
                       const struct submission *kept);
