/* What the records of runners and jobs do to the ledger. */
#include "store/books.h"

#include "store/names.h"

#include "base/clock.h"

struct stem {
    char text[24];
};

static struct stem stem_of(uint32_t runner, uint32_t job)
{
    struct stem stem;
    if (job)
        snprintf(stem.text, sizeof stem.text, "%u.%u", runner, job);
    else
        snprintf(stem.text, sizeof stem.text, "%u", runner);
    return stem;
}

static struct writer *find_writer(const struct books *books, const char *stem)
{
    uint32_t index = map_get(&books->stems, stem);
    return index == MAP_MISSING ? NULL : books->writers[index];
}

static struct writer *add_runner(struct ledger *ledger, uint32_t runner)
{
    struct writer **at = ARRAY_PUSH(ledger->runners, ledger->runner_count);
    for (; at > ledger->runners && at[-1]->origin.runner > runner; at--)
        at[0] = at[-1];
    return *at = arena_alloc(&ledger->books->arena, sizeof(struct writer));
}

static struct writer *add_pack(struct ledger *ledger)
{
    struct pack *pack = arena_alloc(&ledger->books->arena, sizeof *pack);
    *ARRAY_PUSH(ledger->packs, ledger->pack_count) = pack;
    return &pack->writer;
}

struct writer *books_writer(struct ledger *ledger, uint32_t runner, uint32_t job)
{
    struct books *books = ledger->books;
    struct stem stem = stem_of(runner, job);
    struct writer *writer = find_writer(books, stem.text);
    if (writer)
        return writer;
    writer = job ? add_pack(ledger) : add_runner(ledger, runner);
    writer->origin = (struct origin){.runner = runner, .job = job};
    writer->reading = arena_alloc(&books->arena, sizeof *writer->reading);
    writer->reading->stem = arena_dup(&books->arena, stem.text);
    writer->reading->grew_s = clock_now_s();
    map_add(&books->stems, writer->reading->stem, (uint32_t)books->writer_count);
    return *ARRAY_PUSH(books->writers, books->writer_count) = writer;
}

const struct pack *ledger_pack(const struct ledger *ledger, uint32_t runner, uint32_t job)
{
    return job ? (struct pack *)find_writer(ledger->books, stem_of(runner, job).text) : NULL;
}

bool pack_is_open(const struct pack *pack)
{
    return pack->writer.liveness != LIVENESS_OVER;
}

static void interrupt_attempts(struct ledger *ledger, struct writer *writer)
{
    struct reading *reading = writer->reading;
    while (reading->running_count) {
        struct history *history = reading->running[--reading->running_count];
        for (struct attempt *attempt = history->last; attempt; attempt = attempt->previous)
            if (attempt->origin == &writer->origin && attempt->status == STATUS_RUNNING)
                attempt->status = STATUS_INTERRUPTED;
        books_settle(ledger, history, NULL);
    }
    free(STEAL(reading->running));
    reading->running_room = 0;
}

static void end_writer(struct ledger *ledger, struct writer *writer, const struct event *cause)
{
    writer->liveness = LIVENESS_OVER;
    interrupt_attempts(ledger, writer);
    const struct pack *pack = writer->origin.job ? (struct pack *)writer : NULL;
    for (size_t i = 0; pack && i < pack->count; i++) {
        const struct seat *seat = &pack->seats[i];
        if (seat->history->seat == seat && seat->n >= history_next_n(seat->history))
            books_settle(ledger, seat->history, cause);
    }
}

void books_set_over(struct ledger *ledger, struct writer *writer)
{
    if (writer->liveness != LIVENESS_OVER)
        end_writer(ledger, writer, NULL);
}

/* A runner could claim only because those before it on its tasks were over. */
static void succeed_runners(struct ledger *ledger, const struct writer *successor)
{
    for (size_t i = 0; ledger->runners[i] != successor; i++) {
        struct writer *earlier = ledger->runners[i];
        if (earlier->liveness != LIVENESS_OVER && earlier->header &&
            shard_overlaps(earlier->header->shard, successor->header->shard))
            books_set_over(ledger, earlier);
    }
}

static void fold_header(struct ledger *ledger, struct writer *writer, const struct event *event)
{
    if (writer->header)
        return;
    struct header *header = record_copy_header(&event->header, &ledger->books->arena);
    header->runner = writer->origin.runner;
    header->job = writer->origin.job;
    writer->header = header;
    writer->started_s = event->at_s;
    writer->origin.host = header->process.host;
    writer->origin.job_id = header->job_id;
    writer->origin.command_hash = header->command_hash;
    writer->origin.program_hash = header->program_hash;
    if (header->job) {
        ((struct pack *)writer)->begun = true;
        return;
    }
    if (!ledger->latest || ledger->latest->runner < header->runner)
        ledger->latest = header;
    for (size_t i = 0; i < header->names.count; i++)
        map_add(&ledger->books->names, header->names.items[i].name,
                names_form(&header->names.items[i]));
    succeed_runners(ledger, writer);
}

/* The newest are the likeliest. */
static struct submission *find_submission(const struct ledger *ledger, uint32_t runner,
                                          uint32_t job)
{
    for (size_t i = ledger->submission_count; i--;) {
        struct submission *submission = ledger->submissions[i];
        if (submission->runner == runner &&
            job - submission->submit.first < submission->submit.count)
            return submission;
    }
    return NULL;
}

static void fold_submit(struct ledger *ledger, struct writer *writer, const struct event *event)
{
    struct books *books = ledger->books;
    uint32_t runner = writer->origin.runner, first = event->submit.first;
    if (first <= writer->reading->last_submitted && find_submission(ledger, runner, first))
        return;
    writer->reading->last_submitted = MAX(writer->reading->last_submitted, first);
    struct submission *submission = arena_alloc(&books->arena, sizeof *submission);
    *submission = (struct submission){runner, event->submit, .at_s = event->at_s};
    submission->submit.name = arena_dup(&books->arena, event->submit.name);
    submission->submit.tier = books_text(books, event->submit.tier);
    submission->packs = arena_alloc(&books->arena, event->submit.count * sizeof(struct pack *));
    *ARRAY_PUSH(ledger->submissions, ledger->submission_count) = submission;
}

static bool is_later_seat(const struct seat *seat, const struct seat *old)
{
    const struct origin *a = &seat->pack->writer.origin, *b = &old->pack->writer.origin;
    return a->runner != b->runner ? a->runner > b->runner : a->job > b->job;
}

static void fold_pack(struct ledger *ledger, uint32_t runner, const struct event *event)
{
    struct pack *pack = (struct pack *)books_writer(ledger, runner, event->pack.job);
    struct submission *submission = find_submission(ledger, runner, event->pack.job);
    if (submission)
        submission->packs[event->pack.job - submission->submit.first] = pack;
    pack->submission = submission;
    if (pack->seats)
        return;
    pack->seats = arena_alloc(&ledger->books->arena, event->pack.count * sizeof *pack->seats);
    for (size_t i = 0; i < event->pack.count; i++) {
        struct history *history = &books_entry(ledger, event->pack.tasks[i].id)->history;
        struct seat *seat = &pack->seats[pack->count++];
        const struct request *request = &event->pack.tasks[i].request;
        request = i && request_equal(seat[-1].request, request)
                      ? seat[-1].request
                      : memcpy(arena_alloc(&ledger->books->arena, sizeof *request), request,
                               sizeof *request);
        *seat = (struct seat){history, pack, request, event->pack.tasks[i].n};
        if (!history->seat || is_later_seat(seat, history->seat))
            history->seat = seat;
        books_settle(ledger, history, event);
    }
}

static void fold_accepted(struct ledger *ledger, const struct event *event)
{
    struct submission *submission =
        find_submission(ledger, event->accepted.runner, event->accepted.first);
    if (submission)
        submission->job_id = arena_dup(&ledger->books->arena, event->accepted.job_id);
}

static void fold_job_end(struct ledger *ledger, const struct event *event)
{
    struct pack *pack =
        (struct pack *)books_writer(ledger, event->job_end.runner, event->job_end.job);
    pack->ended = true;
    pack->word = event->job_end.word;
    pack->detail = books_text(ledger->books, event->why);
    pack->writer.reading->cancelled |= pack->word == JOB_SAID_CANCELLED;
    end_writer(ledger, &pack->writer, event);
}

static void fold_stop(struct ledger *ledger, struct writer *writer, const struct event *event)
{
    writer->stopped = true;
    writer->stop = event->stop;
    writer->stop_why = books_text(ledger->books, event->why);
    writer->reading->cancelled |= event->stop == STOPPED_CANCELLED;
    end_writer(ledger, writer, event);
}

static void fold_revoke(struct ledger *ledger, struct pack *pack, const struct event *event)
{
    pack->revoked = true;
    pack->writer.reading->cancelled |= event->revoke.cancelled;
    end_writer(ledger, &pack->writer, event);
}

void books_fold_writer(struct ledger *ledger, struct writer *writer, const struct event *event)
{
    if (event->kind == EVENT_HEADER)
        fold_header(ledger, writer, event);
    else if (event->kind == EVENT_STOP)
        fold_stop(ledger, writer, event);
    else if (event->kind == EVENT_SUBMIT)
        fold_submit(ledger, writer, event);
    else if (event->kind == EVENT_PACK)
        fold_pack(ledger, writer->origin.runner, event);
    else if (event->kind == EVENT_ACCEPTED)
        fold_accepted(ledger, event);
    else if (event->kind == EVENT_JOB_END)
        fold_job_end(ledger, event);
    else if (event->kind == EVENT_REVOKE && writer->origin.job)
        fold_revoke(ledger, (struct pack *)writer, event);
}
