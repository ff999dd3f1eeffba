/* agenda: what to run next, and what follows from each end. Retries, the budget, canaries and
 * halting are behind it, so they are the same on this machine and on a cluster.
 *
 * A due that was taken is out until it is passed to agenda_ended, agenda_give_back or agenda_drop,
 * each of which frees it. While it is out, the budget holds its worst case. */
#pragma once

#include "engine/session.h"

/* An attempt that is to be made. */
struct due {
    uint32_t task; /* position in the campaign's list */
    uint32_t n;
    struct request request;
    uint32_t checkpoint_from; /* as in struct ticket */
    bool fresh_worker, whole_card;
    const struct pairs *shrunk; /* borrowed from the ledger; or NULL */
    char *why;                  /* owned; or NULL where the formulas say why */
    bool has_grace;             /* the agenda's own: `held` covers the grace after its time limit */
    struct spending held;       /* the agenda's own */
};

struct agenda *agenda_open(struct session *session);
/* For a scheduler's job: just these attempts, and nothing follows from them. Takes their `why`. */
struct agenda *agenda_open_pack(struct session *session, const struct due *dues, size_t count);
void agenda_close(struct agenda *agenda); /* accepts NULL */

enum turn {
    TURN_DUE,
    TURN_HELD, /* not now: for the budget, canaries or a full disk. Ask again soon */
    TURN_NONE, /* nothing is left, unless something that is out comes back */
};

enum turn agenda_next(struct agenda *agenda, struct due *due);
/* Takes out a CHOICE_ADOPT task, which an earlier runner's job has as attempt n. */
void agenda_adopt(struct agenda *agenda, uint32_t task, uint32_t n, const struct request *request,
                  struct due *due);
size_t agenda_left(const struct agenda *agenda); /* tasks that wait to be taken */

/* Changes the request of a due that is out, unless the budget cannot cover that. */
bool agenda_resize(struct agenda *agenda, struct due *due, const struct request *request);
/* For the progress line: STATUS_QUEUED or STATUS_RUNNING. */
void agenda_mark(struct agenda *agenda, const struct due *due, enum status status);

/* The attempt's end is in the ledger; if it never began, the due is given back instead.
 * `short_path` is the file system that it found full, or NULL. */
void agenda_ended(struct agenda *agenda, struct due *due, const char *short_path);
void agenda_give_back(struct agenda *agenda, struct due *due); /* it is next again */
void agenda_drop(struct agenda *agenda, struct due *due);      /* not in this session */
/* Nothing is handed out until the file system at `path` has room. */
void agenda_wait_for_room(struct agenda *agenda, const char *path);
/* Ask before starting a due that was taken some time ago. */
bool agenda_has_room(struct agenda *agenda);

/* Works out all that the runner needs for a due. Takes `grant`, which may be NULL.
 * The caller frees the zeroed ticket in either case. */
bool agenda_ticket(struct agenda *agenda, const struct due *due, struct grant *grant,
                   struct ticket *ticket, struct error *err);
/* For a running attempt at a limit, of which `room` more could be had (INT64_MAX: no bound).
 * Raises the due's and the ticket's request and says why, or returns NULL. The caller frees it. */
char *agenda_stretch(struct agenda *agenda, struct due *due, struct ticket *ticket,
                     const struct runner_event *at_limit, int64_t room);
/* From now on no failure is retried. Borrows `why`. */
void agenda_forbid_retries(struct agenda *agenda, const char *why);
