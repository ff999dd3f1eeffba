/* completion: what follows the end of an attempt: a retry, a proposal to the user, or a halt. */
#pragma once

#include "agent/source.h"
#include "coordinator/queue.h"

struct completion;

/* Borrows all. */
struct completion *completion_open(const struct plan *plan, struct autosize *autosize,
                                   struct queue *queue, struct session *session);
void completion_close(struct completion *completion); /* accepts NULL */

/* Takes back an outstanding attempt whose end is in the ledger. Returns whether the next step is to
 * wait for room on the disk. */
bool completion_handle(struct completion *completion, struct attempt_spec *attempt,
                       struct end_report report);
/* Whether the first tasks have so far all failed alike, so that a few more would halt the run. */
bool completion_may_halt(const struct completion *completion);
