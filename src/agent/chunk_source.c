#include "agent/chunk_source.h"

struct chunk_source {
    struct loaded_chunk chunk;
    size_t next;
    struct attempt_spec **given_back; /* a stack */
    size_t given_back_count;
};

struct chunk_source *chunk_source_open(const struct own_job *job, struct error *err)
{
    AUTO(chunk_source_close) struct chunk_source *self = xcalloc(1, sizeof *self);
    return chunks_read(job->ledger->rundir, job->run_number, job->first, job->number,
                       &job->settings.columns, &self->chunk, err)
               ? STEAL(self)
               : NULL;
}

void chunk_source_close(struct chunk_source **self)
{
    if (!*self)
        return;
    loaded_chunk_free(&(*self)->chunk);
    free((*self)->given_back);
    free(STEAL(*self));
}

const struct loaded_chunk *chunk_source_first(const struct chunk_source *self)
{
    return &self->chunk;
}

static enum supply take(void *context, struct attempt_spec **attempt)
{
    struct chunk_source *self = context;
    if (self->given_back_count)
        *attempt = self->given_back[--self->given_back_count];
    else if (self->next < self->chunk.count)
        *attempt = &self->chunk.attempts[self->next++];
    else
        return SUPPLY_NONE;
    return SUPPLY_READY;
}

static void give_back(void *context, struct attempt_spec *attempt)
{
    struct chunk_source *self = context;
    *ARRAY_PUSH(self->given_back, self->given_back_count) = attempt;
}

static void leave(void *context, struct attempt_spec *attempt)
{
    (void)context, (void)attempt;
}

static bool ended(void *context, struct attempt_spec *attempt, struct end_report report)
{
    (void)context, (void)attempt, (void)report;
    return false;
}

struct source chunk_source_get(struct chunk_source *self)
{
    static const struct source_ops ops = {
        .take = take, .ended = ended, .give_back = give_back, .leave = leave};
    return (struct source){&ops, self};
}
