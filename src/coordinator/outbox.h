/* outbox: a run's chunks on their way to its jobs. Each is on the disk in the journal before its
 * job can see it, or a later run would give its tasks out again. A failure fails the session. */
#pragma once

#include "plan/plan.h"
#include "store/chunks.h"
#include "store/session.h"

struct outbox;

struct outbox *outbox_open(const struct plan *plan, struct session *session); /* borrows both */
void outbox_close(struct outbox *outbox);

/* An array's first chunks are written, and each is then recorded, before the array is submitted. */
bool outbox_write_first(struct outbox *outbox, const struct chunk *chunks, size_t count);
bool outbox_record_first(struct outbox *outbox, const struct chunk *chunk);

/* Records a later chunk, whose attempts must last until the second lets the jobs see all such. */
bool outbox_add(struct outbox *outbox, struct chunk_address at, const struct chunk *chunk);
void outbox_publish(struct outbox *outbox);
/* Takes a published chunk back, and records that. False if its job keeps it. */
bool outbox_revoke(struct outbox *outbox, struct chunk_address at);
