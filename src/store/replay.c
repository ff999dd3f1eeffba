#include "store/replay.h"

#include <math.h>
#include <xxhash.h>

#include "base/arena.h"
#include "base/map.h"

enum { ENTRIES_PER_PAGE = 512, VALUES_CACHED = 4096, TRACKINGS_SEARCHED = 8 };

enum mark_topic {
    MARK_DECISION, /* after attempt n */
    MARK_NOTE,     /* it is infeasible or waiting, after attempt n */
    MARK_LISTING,  /* it is withdrawn or listed again; n is 0 */
    MARK_CURRENCY, /* why it is not current; n is 0 */
    MARK_WRITTEN,  /* the word for --writes that would make it current; n is 0 */
};

/* What is known of a task beyond its attempts: one for each topic and n. */
struct history_mark {
    struct history_mark *next;
    uint8_t topic, kind; /* enum mark_topic, enum event_kind */
    uint32_t n;
    uint64_t rank; /* of its writer */
    const char *note;
    struct decision decision[]; /* one, for EVENT_DECISION */
};

struct replay_entry {
    struct history history;
    struct history_mark *marks;
};

/* The tasks that one writer is running. */
struct running_tasks {
    struct history **items;
    size_t count, room;
};

struct replay {
    struct arena arena;
    struct replay_entry **pages;
    size_t page_count, count;
    struct map ids;
    uint64_t changes;
    struct running_tasks *running; /* by the index of an origin */
    size_t running_count;
    const char **texts; /* each text that may repeat is kept once */
    size_t text_count;
    struct map text_index;
    const void *notes[VALUES_CACHED], *requests[VALUES_CACHED]; /* for keep_value */
    struct tracking *trackings;                                 /* see keep_tracking */
    size_t tracking_count;
};

struct replay *replay_new(void)
{
    return xcalloc(1, sizeof(struct replay));
}

void replay_free(struct replay *replay)
{
    for (size_t i = 0; i < replay->running_count; i++)
        free(replay->running[i].items);
    for (size_t i = 0; i < replay->page_count; i++)
        free(replay->pages[i]);
    free(replay->running);
    free(replay->pages);
    free(replay->texts);
    free(replay->trackings);
    map_free(&replay->ids);
    map_free(&replay->text_index);
    arena_free(&replay->arena);
    free(replay);
}

size_t replay_count(const struct replay *replay)
{
    return replay->count;
}

uint64_t replay_changes(const struct replay *replay)
{
    return replay->changes;
}

static struct replay_entry *entry_at(const struct replay *replay, size_t index)
{
    return &replay->pages[index / ENTRIES_PER_PAGE][index % ENTRIES_PER_PAGE];
}

const struct history *replay_at(const struct replay *replay, size_t index)
{
    return &entry_at(replay, index)->history;
}

const struct history *replay_find(const struct replay *replay, const char *id)
{
    uint32_t index = map_get(&replay->ids, id);
    return index == MAP_MISSING ? NULL : replay_at(replay, index);
}

/* Adds it if it is new. */
static struct replay_entry *entry_of(struct replay *replay, const char *id)
{
    uint32_t index = map_get(&replay->ids, id);
    if (index != MAP_MISSING)
        return entry_at(replay, index);
    if (replay->count % ENTRIES_PER_PAGE == 0)
        *ARRAY_PUSH(replay->pages, replay->page_count) =
            xcalloc(ENTRIES_PER_PAGE, sizeof(struct replay_entry));
    struct replay_entry *entry = entry_at(replay, replay->count);
    entry->history.id = arena_dup(&replay->arena, id);
    map_add(&replay->ids, entry->history.id, (uint32_t)replay->count++);
    return entry;
}

static const char *keep_text(struct replay *replay, const char *text)
{
    if (!text)
        return NULL;
    uint32_t index = map_get(&replay->text_index, text);
    if (index != MAP_MISSING)
        return replay->texts[index];
    text = arena_dup(&replay->arena, text);
    map_add(&replay->text_index, text, (uint32_t)replay->text_count);
    return *ARRAY_PUSH(replay->texts, replay->text_count) = text;
}

static struct pairs keep_pairs(struct replay *replay, const struct pairs *pairs)
{
    struct pairs kept = {.count = pairs->count};
    if (kept.count)
        kept.items = arena_alloc(&replay->arena, kept.count * sizeof *kept.items);
    for (size_t i = 0; i < kept.count; i++) {
        kept.items[i].name = (char *)keep_text(replay, pairs->items[i].name);
        kept.items[i].value = (char *)keep_text(replay, pairs->items[i].value);
    }
    return kept;
}

static struct batch keep_batch(struct replay *replay, struct batch batch)
{
    struct batch kept = {.count = batch.count};
    if (kept.count)
        kept.items = arena_alloc(&replay->arena, kept.count * sizeof *kept.items);
    for (size_t i = 0; i < kept.count; i++)
        kept.items[i] = (struct batch_entry){entry_of(replay, batch.items[i].id ?: "")->history.id,
                                             batch.items[i].stamp};
    return kept;
}

static struct history *member_of(struct replay *replay, const struct batch *batch, size_t index)
{
    return &entry_of(replay, batch->items[index].id)->history;
}

/* Returns a lasting copy, which is shared with equal values that are still in the cache. They are
 * compared as bytes: padding that differs only costs a copy. */
static const void *keep_value(struct replay *replay, const void *cache[VALUES_CACHED],
                              const void *value, size_t size)
{
    const void **kept = &cache[XXH3_64bits(value, size) % VALUES_CACHED];
    if (!*kept || memcmp(*kept, value, size) != 0)
        *kept = memcpy(arena_alloc(&replay->arena, size), value, size);
    return *kept;
}

static const struct request *keep_request(struct replay *replay, struct request request)
{
    request.cpus = MAX(request.cpus, 1);
    return keep_value(replay, replay->requests, &request, sizeof request);
}

static const struct attempt_notes *keep_notes(struct replay *replay, struct attempt_notes *notes)
{
    static const unsigned char none[sizeof *notes];
    const unsigned char *bytes = (const unsigned char *)notes;
    if (memcmp(bytes, none, sizeof none) == 0)
        return NULL;
    notes->detail = keep_text(replay, notes->detail);
    notes->evidence = keep_text(replay, notes->evidence);
    notes->why = keep_text(replay, notes->why);
    notes->analysis_errors = keep_text(replay, notes->analysis_errors);
    notes->shrunk = keep_pairs(replay, &notes->shrunk);
    return keep_value(replay, replay->notes, notes, sizeof *notes);
}

/* Keeps the tracking of an end that names no file or result of its own, which spares reading the
 * record again. Most ends of a run have the same. Returns its position from 1, or else 0. */
static uint16_t keep_tracking(struct replay *replay, const struct event *event)
{
    const struct tracking *tracking = &event->end.tracking;
    if (event->is_abridged || event->end.notes.batch.count || tracking->own.count ||
        tracking->results.count || tracking->rejected)
        return 0;
    size_t count = replay->tracking_count;
    for (size_t i = count; i && i + TRACKINGS_SEARCHED > count; i--) {
        const struct tracking *kept = &replay->trackings[i - 1];
        if (kept->named_by == tracking->named_by && kept->shared_hash == tracking->shared_hash &&
            kept->checks == tracking->checks && kept->edits == tracking->edits &&
            kept->appends == tracking->appends)
            return (uint16_t)i;
    }
    if (count == UINT16_MAX)
        return 0;
    struct tracking *kept = ARRAY_PUSH(replay->trackings, replay->tracking_count);
    *kept = *tracking;
    kept->own = kept->shared = kept->results = (struct dep_list){0};
    return (uint16_t)replay->tracking_count;
}

const struct tracking *replay_tracking(const struct replay *replay, const struct attempt *attempt)
{
    return attempt->tracking ? &replay->trackings[attempt->tracking - 1] : NULL;
}

static struct history_mark *find_mark(const struct history *history, enum mark_topic topic,
                                      uint32_t n)
{
    struct history_mark *mark = ((const struct replay_entry *)history)->marks;
    while (mark && (mark->n != n || mark->topic != topic))
        mark = mark->next;
    return mark;
}

const struct decision *replay_decision(const struct history *history, uint32_t n)
{
    const struct history_mark *mark = find_mark(history, MARK_DECISION, n);
    return mark ? mark->decision : NULL;
}

static const char *note_of(const struct history *history, enum mark_topic topic)
{
    const struct history_mark *mark = find_mark(history, topic, 0);
    return mark ? mark->note : NULL;
}

const char *replay_currency_detail(const struct history *history)
{
    return history->currency > CURRENT_TOUCHED ? note_of(history, MARK_CURRENCY) : NULL;
}

const char *replay_written_word(const struct history *history)
{
    return history->currency == STALE_DURING ? note_of(history, MARK_WRITTEN) : NULL;
}

static enum status with_currency(struct history *history, enum status status)
{
    bool is_withdrawn = history->withdrawn && !history->listed;
    if (status == STATUS_RUNNING || status == STATUS_QUEUED ||
        !(is_withdrawn || history->currency == CURRENCY_WITHDRAWN ||
          (status == STATUS_OK && history->currency > CURRENT_TOUCHED)))
        return status;
    history->note = note_of(history, is_withdrawn ? MARK_LISTING : MARK_CURRENCY);
    history->decision = NULL;
    return is_withdrawn || history->currency == CURRENCY_WITHDRAWN ? STATUS_WITHDRAWN
                                                                   : STATUS_STALE;
}

/* Works out the status, decision and note from the attempts, marks and assignment. */
static void update(struct replay *replay, struct history *history)
{
    uint32_t n = history_next_n(history) - 1;
    bool counts = n > history->redo_after;
    enum status status = counts ? history->last->status : STATUS_PENDING;
    history->decision = counts ? replay_decision(history, n) : NULL;
    history->note = NULL;
    if (status != STATUS_OK && status != STATUS_RUNNING) {
        const struct history_mark *mark = find_mark(history, MARK_NOTE, n);
        const struct job_chunk *chunk =
            history->assignment && history->assignment->n > n ? history->assignment->chunk : NULL;
        if (chunk && chunk_is_open(chunk))
            status = STATUS_QUEUED;
        else if (chunk && !chunk->released && chunk->job->writer.cancelled)
            status = STATUS_CANCELLED;
        else if (mark)
            history->note = mark->note;
        if (history->note && mark->kind == EVENT_INFEASIBLE)
            status = STATUS_INFEASIBLE;
    }
    history->status = (uint8_t)with_currency(history, status);
    replay->changes++;
}

/* Where attempt n is in the list, or belongs. */
static struct attempt **find_link(struct history *history, uint32_t n)
{
    struct attempt **link = &history->last;
    while (*link && (*link)->n > n)
        link = &(*link)->previous;
    return link;
}

static uint64_t origin_rank(const struct origin *origin)
{
    return (uint64_t)origin->run_number << 32 | origin->job;
}

/* How final an account is: a start, the writer's own end, or a coordinator's end for a dead job. */
static int finality(const struct attempt *attempt)
{
    return attempt->unended ? 0 : attempt->notes && attempt->notes->ended_by ? 2 : 1;
}

/* Of two accounts of one attempt number, whether `news` is the one that stands. */
static bool outranks(const struct attempt *news, const struct attempt *old)
{
    if ((news->status == STATUS_OK) != (old->status == STATUS_OK))
        return news->status == STATUS_OK;
    if (news->origin != old->origin)
        return origin_rank(news->origin) > origin_rank(old->origin);
    if (finality(news) != finality(old))
        return finality(news) > finality(old);
    return origin_rank(attempt_recorder(news)) >= origin_rank(attempt_recorder(old));
}

static struct running_tasks *running_of(struct replay *replay, const struct origin *origin)
{
    while (replay->running_count <= origin->index)
        ARRAY_PUSH(replay->running, replay->running_count);
    return &replay->running[origin->index];
}

static void forget_running(struct running_tasks *running, const struct history *history)
{
    for (size_t i = running->count; i--;) {
        if (running->items[i] == history) {
            running->items[i] = running->items[--running->count];
            return;
        }
    }
}

static void note_running(struct running_tasks *running, struct history *history)
{
    if (running->count == running->room) {
        running->room = 2 * running->room + 1;
        running->items = xrealloc(running->items, running->room, sizeof(void *));
    }
    running->items[running->count++] = history;
}

static void put_attempt(struct replay *replay, struct history *history, struct attempt *news)
{
    struct attempt **link = find_link(history, news->n);
    if (!*link || (*link)->n != news->n) {
        news->previous = *link;
        *link = arena_alloc(&replay->arena, sizeof *news);
    } else if (outranks(news, *link)) {
        news->previous = (*link)->previous;
        if ((*link)->status == STATUS_RUNNING)
            forget_running(running_of(replay, (*link)->origin), history);
    } else {
        return;
    }
    **link = *news;
    if (news->status == STATUS_RUNNING)
        note_running(running_of(replay, news->origin), history);
}

/* Gives the attempt to the task, and to the followers of its batch. Their ends come in the reverse
 * order of their starts, which keeps the search among the running ones short. */
static void share_attempt(struct replay *replay, struct history *history, struct attempt *news)
{
    struct batch batch = attempt_batch(news);
    for (size_t k = 1; k < batch.count; k++) {
        size_t i = news->unended ? k : batch.count - k;
        struct history *follower = member_of(replay, &batch, i);
        struct attempt copy = *news;
        copy.is_follower = true;
        copy.stamp = batch.items[i].stamp;
        follower->currency = CURRENT;
        put_attempt(replay, follower, &copy);
        update(replay, follower);
    }
    news->stamp = batch.count && batch.items[0].stamp.hash ? batch.items[0].stamp : news->stamp;
    put_attempt(replay, history, news);
}

static void apply_start(struct replay *replay, const struct writer *writer, struct history *history,
                        const struct event *event, int64_t offset)
{
    const struct start *start = &event->start;
    struct attempt_notes notes;
    memset(&notes, 0, sizeof notes);
    notes.why = event->why;
    notes.shrunk = start->shrunk;
    notes.device_bytes = start->device_bytes;
    notes.device_shared = start->device_shared;
    notes.resumed_from = start->resumed_from;
    notes.batch = keep_batch(replay, start->batch);
    struct attempt attempt = {
        .origin = &writer->origin,
        .notes = keep_notes(replay, &notes),
        .tier = keep_text(replay, start->tier),
        .request = keep_request(replay, start->request),
        .usage = {-1, -1, -1, -1, -1},
        .stamp = start->stamp,
        .started_s = event->at_s,
        .offset = offset,
        .cost = NAN,
        .n = event->n,
        .exit_code = -1,
        .status = writer->liveness == LIVENESS_OVER ? STATUS_INTERRUPTED : STATUS_RUNNING,
        .has_out = start->has_out,
        .unended = true,
    };
    share_attempt(replay, history, &attempt);
}

static void apply_stretch(struct replay *replay, const struct writer *writer,
                          struct history *history, const struct event *event)
{
    struct attempt *attempt = *find_link(history, event->n);
    if (!attempt || attempt->n != event->n || !attempt->unended ||
        attempt->origin != &writer->origin)
        return;
    struct attempt_notes notes = attempt->notes ? *attempt->notes : (struct attempt_notes){0};
    if (!notes.first.cpus) {
        notes.first = *attempt->request;
        attempt->notes = keep_notes(replay, &notes);
    }
    attempt->request = keep_request(replay, event->stretch);
    for (size_t i = 1; !attempt->is_follower && i < notes.batch.count; i++)
        if (member_of(replay, &notes.batch, i) != history)
            apply_stretch(replay, writer, member_of(replay, &notes.batch, i), event);
}

static void apply_end(struct replay *replay, const struct writer *writer,
                      const struct writer *starter, struct history *history,
                      const struct event *event, int64_t offset)
{
    const struct end *end = &event->end;
    struct attempt_notes notes = end->notes;
    notes.batch = keep_batch(replay, notes.batch);
    notes.ended_by = starter == writer ? NULL : &writer->origin;
    struct attempt attempt = {
        .origin = &starter->origin,
        .notes = keep_notes(replay, &notes),
        .tier = keep_text(replay, end->tier),
        .request = keep_request(replay, end->request),
        .usage = end->usage,
        .stamp = end->stamp,
        .started_s = end->started_s,
        .offset = offset,
        .cost = end->cost,
        .n = event->n,
        .tracking = keep_tracking(replay, event),
        .exit_code = (int16_t)end->exit_code,
        .signal = (uint8_t)end->signal,
        .status = (uint8_t)(end->status < STATUS_OK ? STATUS_UNKNOWN : end->status),
        .has_out = end->has_out,
        .has_stdout = stream_has_content(&end->streams[STREAM_STDOUT]),
        .has_stderr = stream_has_content(&end->streams[STREAM_STDERR]),
        .has_result = stream_has_content(&end->streams[STREAM_RESULT]),
        .stdout_in_file = end->streams[STREAM_STDOUT].in_file,
        .stderr_in_file = end->streams[STREAM_STDERR].in_file,
        .result_in_file = end->streams[STREAM_RESULT].in_file,
    };
    share_attempt(replay, history, &attempt);
}

static struct history_mark *mark_of(struct replay *replay, struct replay_entry *entry,
                                    enum mark_topic topic, uint32_t n)
{
    struct history_mark *mark = find_mark(&entry->history, topic, n);
    if (mark)
        return mark;
    mark = arena_alloc(&replay->arena,
                       sizeof *mark + (topic == MARK_DECISION) * sizeof(struct decision));
    *mark = (struct history_mark){.next = entry->marks, .topic = (uint8_t)topic, .n = n};
    return entry->marks = mark;
}

/* Of two marks after one attempt, the later run's stands, and a coordinator's over its jobs'. */
static void apply_mark(struct replay *replay, const struct writer *writer,
                       struct replay_entry *entry, const struct event *event)
{
    bool is_decision = event->kind == EVENT_DECISION;
    uint64_t rank = origin_rank(&writer->origin) | (writer->origin.job ? 0 : UINT32_MAX);
    bool is_listing = event->kind == EVENT_WITHDRAW || event->kind == EVENT_RELIST;
    struct history_mark *mark =
        is_listing ? mark_of(replay, entry, MARK_LISTING, 0)
                   : mark_of(replay, entry, is_decision ? MARK_DECISION : MARK_NOTE, event->n);
    if (rank < mark->rank)
        return;
    mark->kind = (uint8_t)event->kind;
    if (is_listing)
        entry->history.withdrawn = event->kind == EVENT_WITHDRAW;
    mark->rank = rank;
    if (!is_decision) {
        mark->note = keep_text(replay, event->why ? event->why : "");
        return;
    }
    struct decision *decision = mark->decision;
    *decision = event->decided.decision;
    decision->shrunk = keep_pairs(replay, &decision->shrunk);
    decision->flag = (char *)keep_text(replay, decision->flag);
    decision->reason = (char *)keep_text(replay, decision->reason);
}

void replay_record(struct replay *replay, const struct writer *writer, const struct writer *starter,
                   const struct event *event, int64_t offset)
{
    struct replay_entry *entry = entry_of(replay, event->id);
    struct history *history = &entry->history;
    if (event->kind == EVENT_START || event->kind == EVENT_END || event->kind == EVENT_REDO)
        history->currency = CURRENT;
    if (event->kind == EVENT_START)
        apply_start(replay, writer, history, event, offset);
    else if (event->kind == EVENT_END)
        apply_end(replay, writer, starter, history, event, offset);
    else if (event->kind == EVENT_STRETCH)
        apply_stretch(replay, writer, history, event);
    else if (event->kind == EVENT_REDO)
        history->redo_after = MAX(history->redo_after, event->n);
    else
        apply_mark(replay, writer, entry, event);
    update(replay, history);
}

static bool is_later(const struct job_chunk *a, const struct job_chunk *b)
{
    return a->assigned_by != b->assigned_by ? a->assigned_by > b->assigned_by
                                            : a->offset > b->offset;
}

static void assign(struct replay *replay, struct history *history,
                   const struct assignment *assignment)
{
    if (!history->assignment || is_later(assignment->chunk, history->assignment->chunk))
        history->assignment = assignment;
    update(replay, history);
}

void replay_assign(struct replay *replay, const struct packed *packed,
                   struct assignment *assignment)
{
    assignment->history = &entry_of(replay, packed->id)->history;
    assign(replay, assignment->history, assignment);
    if (!packed->batch.count)
        return;
    struct batch *batch = arena_alloc(&replay->arena, sizeof *batch);
    *batch = keep_batch(replay, packed->batch);
    assignment->batch = batch;
    for (size_t i = 1; i < batch->count; i++)
        assign(replay, member_of(replay, batch, i), assignment);
}

void replay_chunk_closed(struct replay *replay, const struct job_chunk *chunk)
{
    for (const struct assignment *at = chunk->assignments; at < chunk->assignments + chunk->count;
         at++) {
        for (size_t i = 0; i < (at->batch ? at->batch->count : 1); i++) {
            struct history *history = i ? member_of(replay, at->batch, i) : at->history;
            if (history->assignment == at && at->n >= history_next_n(history))
                update(replay, history);
        }
    }
}

void replay_writer_over(struct replay *replay, const struct writer *writer)
{
    struct running_tasks *running = running_of(replay, &writer->origin);
    while (running->count) {
        struct history *history = running->items[--running->count];
        for (struct attempt *attempt = history->last; attempt; attempt = attempt->previous)
            if (attempt->origin == &writer->origin && attempt->status == STATUS_RUNNING)
                attempt->status = STATUS_INTERRUPTED;
        update(replay, history);
    }
    free(running->items);
    *running = (struct running_tasks){0};
    for (const struct job_chunk *at = writer->job ? writer->job->chunks : NULL; at; at = at->next)
        replay_chunk_closed(replay, at);
}

void replay_set_currency(struct replay *replay, const char *id, enum currency currency,
                         const char *detail, const char *written_word)
{
    struct replay_entry *entry = entry_of(replay, id);
    entry->history.currency = (uint8_t)currency;
    if (detail)
        mark_of(replay, entry, MARK_CURRENCY, 0)->note = keep_text(replay, detail);
    if (currency == STALE_DURING)
        mark_of(replay, entry, MARK_WRITTEN, 0)->note = keep_text(replay, written_word);
    update(replay, &entry->history);
}

void replay_set_listed(struct replay *replay, const char *id)
{
    struct history *history = &entry_of(replay, id)->history;
    history->listed = true;
    update(replay, history);
}
