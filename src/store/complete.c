/* Before a record is written, what its writer left out is filled in from the ledger. */
#include "store/books.h"

#include "base/clock.h"

static void inherit_notes(struct attempt_notes *notes, const struct attempt_notes *started)
{
    if (!notes->first.cpus)
        notes->first = started->first;
    if (!notes->why)
        notes->why = started->why;
    if (!notes->shrunk.count)
        notes->shrunk = started->shrunk;
    if (!notes->device_bytes)
        notes->device_bytes = started->device_bytes;
    if (!notes->resumed_from)
        notes->resumed_from = started->resumed_from;
    notes->device_shared |= started->device_shared;
}

static void inherit_streams(struct end *end, const struct event *corrected)
{
    if (!corrected)
        return;
    end->start_offset = corrected->end.start_offset;
    for (int i = 0; i < STREAM_COUNT; i++)
        if (!books_has_content(&end->streams[i]))
            end->streams[i] = corrected->end.streams[i];
}

static void inherit(struct ledger *ledger, struct end *end, const struct attempt *started,
                    const struct writer *writer)
{
    if (!end->request.cpus)
        end->request = started->request;
    if (!end->tier)
        end->tier = started->tier;
    if (end->started_s == 0)
        end->started_s = started->started_s;
    if (!end->stamp.hash)
        end->stamp = started->stamp;
    if (started->notes)
        inherit_notes(&end->notes, started->notes);
    end->has_out |= started->has_out;
    end->start_offset = started->unended ? started->offset : 0;
    if (!started->unended)
        inherit_streams(end, books_end_record(ledger, started));
    if (started->origin != &writer->origin) {
        end->of_runner = started->origin->runner;
        end->of_job = started->origin->job;
    }
}

void books_complete(struct ledger *ledger, const struct writer *writer, struct event *event)
{
    if (event->at_s == 0)
        event->at_s = clock_wall_s();
    if (event->kind == EVENT_PACK) {
        size_t bytes = event->pack.count * sizeof *event->pack.tasks;
        arena_free(&ledger->books->completed);
        struct packed *tasks = arena_alloc(&ledger->books->completed, bytes);
        for (size_t i = 0; i < event->pack.count; i++) {
            tasks[i] = event->pack.tasks[i];
            if (!tasks[i].n)
                tasks[i].n = history_next_n(ledger_find(ledger, tasks[i].id));
        }
        event->pack.tasks = tasks;
    }
    if (!books_is_of_task(event))
        return;
    struct history *history = (struct history *)ledger_find(ledger, event->id);
    if (!event->n)
        event->n =
            MAX(history_next_n(history) - (event->kind != EVENT_START), event->kind == EVENT_END);
    const struct attempt *attempt = history ? books_find_attempt(history, event->n) : NULL;
    if (event->kind == EVENT_DECISION && attempt && !event->decided.old.cpus)
        event->decided.old = attempt->request;
    if (event->kind == EVENT_END && attempt)
        inherit(ledger, &event->end, attempt, writer);
    for (int i = 0; event->kind == EVENT_END && i < STREAM_COUNT; i++)
        if (event->end.streams[i].in_file)
            event->end.streams[i].length = 0;
}

void ledger_apply(struct ledger *ledger, uint32_t runner, uint32_t job, const struct event *event)
{
    struct writer *writer = books_writer(ledger, runner, job);
    struct event whole = *event;
    books_complete(ledger, writer, &whole);
    books_fold(ledger, writer, &whole, 0);
}
