#include "store/submissions.h"

#include "base/arena.h"

struct submissions {
    struct replay *replay;
    struct arena arena;
    struct submission **items;
    size_t count;
};

struct submissions *submissions_new(struct replay *replay)
{
    struct submissions *self = xcalloc(1, sizeof *self);
    self->replay = replay;
    return self;
}

void submissions_free(struct submissions *self)
{
    free(self->items);
    arena_free(&self->arena);
    free(self);
}

size_t submissions_count(const struct submissions *self)
{
    return self->count;
}

const struct submission *submissions_at(const struct submissions *self, size_t index)
{
    return self->items[index];
}

/* The submission that holds a job, searched from the newest. */
static struct submission *find_submission(const struct submissions *self, uint32_t run_number,
                                          uint32_t number)
{
    for (size_t i = self->count; i--;) {
        struct submission *submission = self->items[i];
        if (submission->run_number == run_number &&
            number - submission->submit.first < submission->submit.count)
            return submission;
    }
    return NULL;
}

void submissions_apply_submit(struct submissions *self, struct writer *writer,
                              const struct event *event)
{
    uint32_t run_number = writer->origin.run_number, first = event->submit.first;
    if (first <= writer->last_submitted && find_submission(self, run_number, first))
        return;
    writer->last_submitted = MAX(writer->last_submitted, first);
    struct submission *submission = arena_alloc(&self->arena, sizeof *submission);
    *submission = (struct submission){run_number, event->submit, .at_s = event->at_s};
    submission->submit.name = arena_dup(&self->arena, event->submit.name);
    submission->submit.on = arena_dup(&self->arena, event->submit.on);
    submission->submit.tier = arena_dup(&self->arena, event->submit.tier);
    submission->jobs = arena_alloc(&self->arena, event->submit.count * sizeof(struct job *));
    *ARRAY_PUSH(self->items, self->count) = submission;
}

/* The chunk that a record names, which is added if it is new. */
static struct job_chunk *find_chunk(struct submissions *self, struct job *job, uint32_t number)
{
    struct job_chunk *chunk = job->chunks;
    while (chunk && chunk->number != number)
        chunk = chunk->next;
    if (chunk)
        return chunk;
    chunk = arena_alloc(&self->arena, sizeof *chunk);
    *chunk = (struct job_chunk){job, job->chunks, .number = number};
    return job->chunks = chunk;
}

void submissions_apply_pack(struct submissions *self, const struct writer *writer, struct job *job,
                            const struct event *event, int64_t offset)
{
    struct arena *arena = &self->arena;
    struct job_chunk *chunk = find_chunk(self, job, event->pack.chunk);
    struct submission *submission =
        job->submission ? NULL
                        : find_submission(self, job->writer.origin.run_number, event->pack.job);
    if (submission) {
        submission->jobs[event->pack.job - submission->submit.first] = job;
        job->submission = submission;
        job->writer.origin.is_charged_whole = submission->submit.tier != NULL;
    }
    job->has_last_chunk |= event->pack.is_last;
    if (chunk->assigned_by)
        return;
    chunk->assigned_by = writer->origin.run_number;
    chunk->offset = offset;
    chunk->assignments = arena_alloc(arena, event->pack.count * sizeof *chunk->assignments);
    job->count += event->pack.count;
    for (size_t i = 0; i < event->pack.count; i++) {
        struct assignment *assignment = &chunk->assignments[chunk->count++];
        const struct request *request = &event->pack.tasks[i].request;
        request = i && request_equal(assignment[-1].request, request)
                      ? assignment[-1].request
                      : memcpy(arena_alloc(arena, sizeof *request), request, sizeof *request);
        *assignment =
            (struct assignment){.chunk = chunk, .request = request, .n = event->pack.tasks[i].n};
        replay_assign(self->replay, &event->pack.tasks[i], assignment);
    }
}

void submissions_apply_release(struct submissions *self, struct job *job, const struct event *event)
{
    struct job_chunk *chunk = find_chunk(self, job, event->pack.chunk);
    chunk->released = true;
    replay_chunk_closed(self->replay, chunk);
}

void submissions_apply_accepted(struct submissions *self, const struct event *event)
{
    struct submission *submission =
        find_submission(self, event->accepted.run_number, event->accepted.first);
    if (submission && event->kind == EVENT_PENDING)
        submission->pending = arena_dup(&self->arena, event->why);
    else if (submission)
        submission->job_id = arena_dup(&self->arena, event->accepted.job_id);
}
