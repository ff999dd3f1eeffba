/* allot: gives out this host's GPUs to the attempts of a local run, or of a job.
 * The devices are not looked for until an attempt asks for one. */
#pragma once

#include "engine/agenda.h"
#include "policy/share.h"

/* Set the first two, and zero the rest. */
struct allot {
    struct session *session;
    struct runner *runner;
    uint64_t told_faulty;
    double waiting_since_s; /* for other programs; 0: nothing is */
    bool told_of_waiting, told_of_hiding;
    size_t left_out;
};

/* When the due can have its devices. One that needs none can at once, and so can any where there
 * are none to give: it then runs as if on a card of its tier. With `ahead`, which may be NULL, it
 * may only use what does not delay that one. */
enum share_outlook allot_outlook(struct allot *allot, const struct due *due,
                                 const struct due *ahead);
/* As agenda_ticket, with the devices of a due whose outlook is SHARE_NOW. */
bool allot_ticket(struct allot *allot, const struct due *due, const struct due *ahead,
                  struct ticket *ticket, struct error *err);
/* For a due whose outlook is SHARE_NEVER: leaves it for another run and says why, or stops the
 * session if no card is left at all. */
void allot_give_up(struct allot *allot, struct due *due);
/* Tells the user of faulty cards, and of a due (or NULL) that waits for other programs. */
void allot_report(struct allot *allot, const struct due *waiting);
