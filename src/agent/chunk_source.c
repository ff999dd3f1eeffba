#include "agent/chunk_source.h"

#include <sys/queue.h>

/* A chunk that the job has claimed, until the agent has passed all its attempts back. */
struct claimed_chunk {
    LIST_ENTRY(claimed_chunk) link;
    struct loaded_chunk loaded;
    uint32_t number;
    size_t taken, finished;
    bool any_left; /* the agent will not run one of them */
};

struct chunk_source {
    const struct own_job *job;
    struct session *session;
    LIST_HEAD(, claimed_chunk) chunks; /* the newest first */
    uint32_t next_number;
    bool more;
    struct attempt_spec **given_back; /* a stack */
    size_t given_back_count;
};

static void chunk_free(struct claimed_chunk *chunk)
{
    loaded_chunk_free(&chunk->loaded);
    free(chunk);
}

static void add_chunk(struct chunk_source *self, struct claimed_chunk *chunk)
{
    chunk->number = self->next_number++;
    self->more = chunk->loaded.more;
    LIST_INSERT_HEAD(&self->chunks, chunk, link);
}

struct chunk_source *chunk_source_open(const struct own_job *job, struct session *session,
                                       struct error *err)
{
    AUTO(chunk_source_close) struct chunk_source *self = xmalloc(sizeof *self);
    struct claimed_chunk *first = xcalloc(1, sizeof *first);
    *self = (struct chunk_source){.job = job, .session = session};
    bool read = chunks_read(job->ledger->rundir, job->run_number, job->first, job->number,
                            &job->settings.columns, &first->loaded, err);
    add_chunk(self, first);
    return read ? STEAL(self) : NULL;
}

void chunk_source_close(struct chunk_source **self)
{
    if (!*self)
        return;
    for (struct claimed_chunk *at = LIST_FIRST(&(*self)->chunks), *next; at; at = next) {
        next = LIST_NEXT(at, link);
        chunk_free(at);
    }
    free((*self)->given_back);
    free(STEAL(*self));
}

const struct loaded_chunk *chunk_source_first(const struct chunk_source *self)
{
    return &LIST_FIRST(&self->chunks)->loaded;
}

/* Claims the next chunk, or passes over one that was revoked. False if there is none yet. */
static bool claim_next(struct chunk_source *self)
{
    AUTO(error_clear) struct error err = {0};
    const struct own_job *job = self->job;
    struct claimed_chunk *chunk = xcalloc(1, sizeof *chunk);
    struct chunk_address at = {job->run_number, job->number, self->next_number};
    enum chunk_claim claim =
        chunks_claim(job->ledger->rundir, at, &job->settings.columns, &chunk->loaded, &err);
    if (claim == CLAIM_WON) {
        add_chunk(self, chunk);
        return true;
    }
    chunk_free(chunk);
    if (claim == CLAIM_FAILED)
        session_fail(self->session, &err);
    self->next_number += claim == CLAIM_LOST;
    return claim == CLAIM_LOST;
}

static enum supply take(void *context, struct attempt_spec **attempt)
{
    struct chunk_source *self = context;
    if (self->given_back_count) {
        *attempt = self->given_back[--self->given_back_count];
        return SUPPLY_READY;
    }
    struct claimed_chunk *chunk;
    while (!(chunk = LIST_FIRST(&self->chunks)) || chunk->taken == chunk->loaded.count) {
        if (!self->more)
            return SUPPLY_NONE;
        if (!claim_next(self))
            return SUPPLY_LATER;
    }
    *attempt = &chunk->loaded.attempts[chunk->taken++];
    return SUPPLY_READY;
}

static void give_back(void *context, struct attempt_spec *attempt)
{
    struct chunk_source *self = context;
    *ARRAY_PUSH(self->given_back, self->given_back_count) = attempt;
}

static bool holds(const struct claimed_chunk *chunk, const struct attempt_spec *attempt)
{
    uintptr_t offset = (uintptr_t)attempt - (uintptr_t)chunk->loaded.attempts;
    return offset < chunk->loaded.count * sizeof *attempt;
}

/* Once a chunk is finished, any attempts that were left are released for other jobs. */
static void finish(struct chunk_source *self, const struct attempt_spec *attempt, bool left)
{
    struct claimed_chunk *chunk = LIST_FIRST(&self->chunks);
    while (!holds(chunk, attempt))
        chunk = LIST_NEXT(chunk, link);
    chunk->any_left |= left;
    if (++chunk->finished < chunk->loaded.count)
        return;
    if (chunk->any_left)
        session_record(self->session,
                       &(struct event){.kind = EVENT_RELEASE,
                                       .pack = {self->job->number, .chunk = chunk->number}});
    LIST_REMOVE(chunk, link);
    chunk_free(chunk);
}

static void leave(void *context, struct attempt_spec *attempt)
{
    finish(context, attempt, true);
}

static bool ended(void *context, struct attempt_spec *attempt, struct end_report report)
{
    (void)report;
    finish(context, attempt, false);
    return false;
}

struct source chunk_source_get(struct chunk_source *self)
{
    static const struct source_ops ops = {
        .take = take, .ended = ended, .give_back = give_back, .leave = leave};
    return (struct source){&ops, self};
}
