#include "coordinator/outbox.h"

/* A chunk that is recorded, and that its job cannot see yet. */
struct offer {
    struct chunk_address at;
    struct attempt_spec **attempts;
    size_t count;
    bool more;
};

struct outbox {
    const struct plan *plan;
    struct session *session;
    struct offer *offers;
    size_t count;
};

struct outbox *outbox_open(const struct plan *plan, struct session *session)
{
    struct outbox *self = xmalloc(sizeof *self);
    *self = (struct outbox){.plan = plan, .session = session};
    return self;
}

void outbox_close(struct outbox *self)
{
    free(self);
}

bool outbox_write_first(struct outbox *self, const struct chunk *chunks, size_t count)
{
    AUTO(error_clear) struct error err = {0};
    if (chunks_write(ledger_rundir(self->plan->ledger), session_run_number(self->session),
                     &self->plan->def->tasks, chunks, count, &err))
        return true;
    session_fail(self->session, &err);
    return false;
}

static bool record(struct outbox *self, struct chunk_address at, const struct chunk *chunk)
{
    AUTO(ptr_free) struct packed *tasks = xcalloc(chunk->count + 1, sizeof *tasks);
    for (size_t i = 0; i < chunk->count; i++) {
        const struct attempt_spec *attempt = chunk->attempts[i];
        tasks[i] = (struct packed){attempt->task->id, attempt->n, attempt->request, attempt->batch};
    }
    bool is_ours = at.run_number == session_run_number(self->session);
    struct event event = {.kind = EVENT_PACK,
                          .pack = {at.job, tasks, chunk->count, is_ours ? 0 : at.run_number,
                                   at.number, .is_last = at.number && !chunk->more}};
    return session_record(self->session, &event);
}

bool outbox_record_first(struct outbox *self, const struct chunk *chunk)
{
    return record(self, (struct chunk_address){session_run_number(self->session), chunk->job, 0},
                  chunk);
}

bool outbox_add(struct outbox *self, struct chunk_address at, const struct chunk *chunk)
{
    if (!record(self, at, chunk))
        return false;
    struct offer offer = {at, xcalloc(chunk->count + 1, sizeof(struct attempt_spec *)),
                          chunk->count, chunk->more};
    for (size_t i = 0; i < chunk->count; i++)
        offer.attempts[i] = chunk->attempts[i];
    *ARRAY_PUSH(self->offers, self->count) = offer;
    return true;
}

/* Writes a chunk for its job. A job that misses its last chunk only ends later, so that failure is
 * ignored. */
static bool publish(struct outbox *self, const struct offer *offer, struct error *err)
{
    AUTO(error_clear) struct error ignored = {0};
    struct chunk chunk = {offer->at.job, .more = offer->more, offer->attempts, offer->count};
    return chunks_offer(ledger_rundir(self->plan->ledger), offer->at, &self->plan->def->tasks,
                        &chunk, offer->more ? err : &ignored) ||
           !offer->more;
}

void outbox_publish(struct outbox *self)
{
    AUTO(error_clear) struct error err = {0};
    bool fine = !self->count || journal_sync(session_journal(self->session), &err);
    for (size_t i = 0; i < self->count; i++) {
        fine = fine && publish(self, &self->offers[i], &err);
        free(self->offers[i].attempts);
    }
    free(STEAL(self->offers));
    self->count = 0;
    if (!fine)
        session_fail(self->session, &err);
}

bool outbox_revoke(struct outbox *self, struct chunk_address at)
{
    AUTO(error_clear) struct error ignored = {0};
    struct event event = {.kind = EVENT_RELEASE,
                          .pack = {at.job, .run_number = at.run_number, .chunk = at.number}};
    return chunks_revoke(ledger_rundir(self->plan->ledger), at, &ignored) == CLAIM_WON &&
           session_record(self->session, &event);
}
