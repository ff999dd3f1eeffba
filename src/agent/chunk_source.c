#include "agent/chunk_source.h"

#include <sys/queue.h>

#include "allocation/provision.h"
#include "base/clock.h"
#include "policy/stretch.h"
#include "store/claim.h"

static const double YIELD_LOOK_S = 1;

/* A chunk that the job has claimed, until the agent has passed all its attempts back. */
struct claimed_chunk {
    LIST_ENTRY(claimed_chunk) link;
    struct loaded_chunk loaded;
    uint32_t number;
    double claimed_s;
    size_t taken, finished;
    size_t left; /* of the finished: those that the agent will not run */
    bool is_released;
};

struct chunk_source {
    const struct own_job *job;
    struct session *session;
    LIST_HEAD(, claimed_chunk) chunks; /* the newest first */
    struct load capacity;
    uint32_t next_number;
    bool more;
    size_t out;                       /* attempts that the agent has */
    double busy_s;                    /* when it last had one, or heard from its coordinator */
    double looked_s;                  /* for a request to yield */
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
    chunk->claimed_s = self->busy_s = clock_now_s();
    LIST_INSERT_HEAD(&self->chunks, chunk, link);
}

struct chunk_source *chunk_source_open(const struct own_job *job, struct session *session,
                                       struct error *err)
{
    AUTO(chunk_source_close) struct chunk_source *self = xmalloc(sizeof *self);
    struct claimed_chunk *first = xcalloc(1, sizeof *first);
    *self = (struct chunk_source){.job = job, .session = session};
    bool read = chunks_read(ledger_rundir(job->ledger), job->run_number, job->first, job->number,
                            &job->settings.columns, &first->loaded, err);
    self->capacity = provision_capacity(
        &(struct submit){.request = first->loaded.size, .slots = first->loaded.slots},
        job->settings.reserve);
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
        chunks_claim(ledger_rundir(job->ledger), at, &job->settings.columns, &chunk->loaded, &err);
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

static void drop_if_finished(struct claimed_chunk *chunk)
{
    if (chunk->finished < chunk->loaded.count)
        return;
    LIST_REMOVE(chunk, link);
    chunk_free(chunk);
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
        if (chunk)
            drop_if_finished(chunk); /* an empty one */
        if (!self->more)
            return SUPPLY_NONE;
        if (claim_next(self))
            continue;
        self->more = self->out || clock_now_s() < self->busy_s + CHUNK_WAIT_S;
        return self->more ? SUPPLY_LATER : SUPPLY_NONE;
    }
    *attempt = &chunk->loaded.attempts[chunk->taken++];
    self->out++;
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

/* Whether each attempt that the agent has of the chunk has its start in the journal. */
static bool has_begun_all(const struct chunk_source *self, const struct claimed_chunk *chunk)
{
    size_t unbegun = 0;
    for (size_t i = 0; i < chunk->taken; i++) {
        const struct attempt_spec *attempt = &chunk->loaded.attempts[i];
        unbegun += !history_attempt(ledger_find(self->job->ledger, attempt->task->id), attempt->n);
    }
    return unbegun == chunk->left;
}

/* Lets other jobs have the attempts that were left, as soon as no other could still begin. */
static void release_if_settled(struct chunk_source *self, struct claimed_chunk *chunk)
{
    if (!chunk->left || chunk->is_released || chunk->taken < chunk->loaded.count ||
        (chunk->finished < chunk->loaded.count && !has_begun_all(self, chunk)))
        return;
    chunk->is_released = true;
    session_record(self->session,
                   &(struct event){.kind = EVENT_RELEASE,
                                   .pack = {self->job->number, .chunk = chunk->number}});
}

static struct claimed_chunk *chunk_of(const struct chunk_source *self,
                                      const struct attempt_spec *attempt)
{
    struct claimed_chunk *chunk = LIST_FIRST(&self->chunks);
    while (!holds(chunk, attempt))
        chunk = LIST_NEXT(chunk, link);
    return chunk;
}

static void finish(struct chunk_source *self, const struct attempt_spec *attempt, bool left)
{
    struct claimed_chunk *chunk = chunk_of(self, attempt);
    chunk->left += left;
    chunk->finished++;
    self->out--;
    self->busy_s = clock_now_s();
    release_if_settled(self, chunk);
    drop_if_finished(chunk);
}

/* What it has no time for would only be offered to it again, so it claims no more. */
static void leave(void *context, struct attempt_spec *attempt)
{
    struct chunk_source *self = context;
    self->more = false;
    finish(self, attempt, true);
}

static bool ended(void *context, struct attempt_spec *attempt, struct end_report report)
{
    (void)report;
    finish(context, attempt, false);
    return false;
}

/* Whether what has not started of a fed job's chunk should go to other jobs. A chunk is sized by
 * the usual time and memory of a task, and some take far more. */
static bool is_stale(const struct claimed_chunk *chunk)
{
    return chunk->loaded.more && clock_now_s() > chunk->claimed_s + CHUNK_STALE_S;
}

static bool take_back(void *context, struct attempt_spec *attempt)
{
    if (!is_stale(chunk_of(context, attempt)))
        return false;
    finish(context, attempt, true);
    return true;
}

/* A job that got all its tasks at once keeps them until it is asked. */
static bool must_leave_rest(struct chunk_source *self, const struct claimed_chunk *chunk)
{
    const struct own_job *job = self->job;
    if (chunk->loaded.more)
        return is_stale(chunk);
    if (chunk->taken == chunk->loaded.count || clock_now_s() < self->looked_s + YIELD_LOOK_S)
        return false;
    self->looked_s = clock_now_s();
    return claim_is_asked_to_yield(job->ledger, job->run_number, job->number);
}

static void tick(void *context, int64_t mem_in_use_bytes, const char *waiting_for)
{
    (void)mem_in_use_bytes, (void)waiting_for;
    struct chunk_source *self = context;
    for (struct claimed_chunk *chunk = LIST_FIRST(&self->chunks), *next; chunk; chunk = next) {
        next = LIST_NEXT(chunk, link);
        if (must_leave_rest(self, chunk)) {
            chunk->left += chunk->loaded.count - chunk->taken;
            chunk->finished += chunk->loaded.count - chunk->taken;
            chunk->taken = chunk->loaded.count;
        }
        release_if_settled(self, chunk);
        drop_if_finished(chunk);
    }
}

static int64_t suggest(void *context, const struct attempt_spec *attempt, enum resource which,
                       int64_t amount, double elapsed_s)
{
    (void)attempt, (void)elapsed_s;
    const struct chunk_source *self = context;
    return which == RESOURCE_MEM && self->job->settings.spec.grow <= 0
               ? stretch_step_in_job(amount, &self->capacity)
               : 0;
}

struct source chunk_source_get(struct chunk_source *self)
{
    static const struct source_ops ops = {.take = take,
                                          .ended = ended,
                                          .give_back = give_back,
                                          .leave = leave,
                                          .take_back = take_back,
                                          .suggest = suggest,
                                          .tick = tick};
    return (struct source){&ops, self};
}
