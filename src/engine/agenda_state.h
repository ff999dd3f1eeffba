/* What the files of the agenda share: agenda.c hands attempts out, sequel.c decides what follows
 * their ends, and ticket.c works out their particulars. */
#pragma once

#include <sys/queue.h>

#include "engine/agenda.h"
#include "policy/halt.h"

struct queued {
    STAILQ_ENTRY(queued) link;
    struct due due;
};

struct agenda {
    struct session *session;
    struct plan *plan;
    struct adviser *adviser; /* NULL in a job */
    struct recovery recovery;
    struct budget budget;
    bool has_budget;
    bool decides;           /* false in a job, whose controller does */
    const char *no_retries; /* why there are none, or NULL */

    STAILQ_HEAD(, queued) again; /* retries, and what was given back; these go first */
    size_t again_count;
    uint32_t *order; /* positions in the plan, in the order to start them */
    size_t order_count, next;
    size_t out; /* dues that were taken and have not come back */

    struct standing_in_run {
        uint32_t rank;  /* in `order` */
        uint8_t status; /* as counted in the progress */
        uint8_t storage_waits;
    } * tasks;
    struct halt halt;
    size_t canaries, canaries_out; /* the first so many of `order`; and those not settled */

    char *full_path; /* the file system that has no room, or NULL */
    char *waiting_for;
    double full_since_s, looked_s;
};

const struct history *agenda_history(const struct agenda *agenda, uint32_t task);
/* The task's next attempt: as its recorded decision says, else under `first`. */
struct due agenda_make_due(const struct agenda *agenda, uint32_t task, const struct request *first);
void agenda_enqueue(struct agenda *agenda, const struct due *due, bool at_front);
/* Counts the task under another status. */
void agenda_count(struct agenda *agenda, uint32_t task, enum status status);
/* The due is no longer out: the budget lets go of it. */
void agenda_release(struct agenda *agenda, struct due *due);
/* The task will not run again in this session. */
void agenda_settle(struct agenda *agenda, uint32_t task);
void agenda_record_decision(struct agenda *agenda, uint32_t task, const struct decision *decision);
/* What the due could spend under `request`, a job's reserve included. */
struct spending agenda_worst(const struct agenda *agenda, const struct due *due,
                             const struct request *request);
