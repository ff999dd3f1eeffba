#include "store/event_defaults.h"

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
    if (!notes->batch.count)
        notes->batch = started->batch;
    notes->device_shared |= started->device_shared;
}

static void inherit(struct end *end, const struct attempt *started, const struct origin *origin)
{
    if (!end->request.cpus)
        end->request = *started->request;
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
    if (started->origin != origin) {
        end->of_run_number = started->origin->run_number;
        end->of_job = started->origin->job;
    }
}

void event_defaults_fill(struct event *event, const struct history *history,
                         const struct origin *origin)
{
    if (!event->n)
        event->n =
            MAX(history_next_n(history) - (event->kind != EVENT_START), event->kind == EVENT_END);
    const struct attempt *attempt = history_attempt(history, event->n);
    if (event->kind == EVENT_DECISION && attempt && !event->decided.old.cpus)
        event->decided.old = *attempt->request;
    if (event->kind == EVENT_END && attempt)
        inherit(&event->end, attempt, origin);
    for (int i = 0; event->kind == EVENT_END && i < STREAM_COUNT; i++)
        if (event->end.streams[i].in_file)
            event->end.streams[i].length = 0;
}

void event_defaults_correct(struct end *end, const struct end *earlier)
{
    end->start_offset = earlier->start_offset;
    for (int i = 0; i < STREAM_COUNT; i++)
        if (!stream_has_content(&end->streams[i]))
            end->streams[i] = earlier->streams[i];
}
