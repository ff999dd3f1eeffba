/* cancellations: the tasks that `snug cancel TASK` has stopped, in journal/tasks.cancel. A request
 * holds for the runs that had begun when it was made, and for their jobs; a later run is free. */
#pragma once

#include "model/attempt_spec.h"
#include "store/session.h"

struct cancellations;

bool cancellations_add(const struct ledger *ledger, const struct strvec *ids, struct error *err);

/* For the run with that number, or one of its jobs. Borrows the ledger. */
struct cancellations *cancellations_open(const struct ledger *ledger, uint32_t run_number);
void cancellations_close(struct cancellations *cancellations); /* accepts NULL */
/* Looks at the disk, at most twice a second. Returns whether there are new requests. */
bool cancellations_poll(struct cancellations *cancellations);
bool cancellations_has(const struct cancellations *cancellations, const char *id);
/* Whether its task, or any of its batch, is cancelled. */
bool cancellations_stop(const struct cancellations *cancellations,
                        const struct attempt_spec *attempt);
/* Records an attempt that has not started as cancelled, so that its tasks say so. */
void cancellations_record(struct session *session, const struct attempt_spec *attempt);
