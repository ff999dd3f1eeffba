/* What the records of tasks do to their histories. The result depends neither on the order in
 * which journals are read nor on reading a record twice. */
#include "store/books.h"

#include <math.h>
#include <xxhash.h>

static struct entry *entry_at(const struct books *books, size_t index)
{
    return &books->pages[index / ENTRIES_PER_PAGE][index % ENTRIES_PER_PAGE];
}

const struct history *ledger_at(const struct ledger *ledger, size_t index)
{
    return &entry_at(ledger->books, index)->history;
}

const struct history *ledger_find(const struct ledger *ledger, const char *id)
{
    uint32_t index = map_get(&ledger->books->ids, id);
    return index == MAP_MISSING ? NULL : ledger_at(ledger, index);
}

struct entry *books_entry(struct ledger *ledger, const char *id)
{
    struct books *books = ledger->books;
    struct entry *entry = (struct entry *)ledger_find(ledger, id);
    if (entry)
        return entry;
    if (ledger->count % ENTRIES_PER_PAGE == 0)
        *ARRAY_PUSH(books->pages, books->page_count) = xcalloc(ENTRIES_PER_PAGE, sizeof *entry);
    entry = entry_at(books, ledger->count);
    entry->history.id = arena_dup(&books->arena, id);
    map_add(&books->ids, entry->history.id, (uint32_t)ledger->count++);
    return entry;
}

const char *books_text(struct books *books, const char *text)
{
    if (!text)
        return NULL;
    uint32_t index = map_get(&books->text_index, text);
    if (index != MAP_MISSING)
        return books->texts[index];
    text = arena_dup(&books->arena, text);
    map_add(&books->text_index, text, (uint32_t)books->text_count);
    return *ARRAY_PUSH(books->texts, books->text_count) = text;
}

static struct pairs keep_pairs(struct books *books, const struct pairs *pairs)
{
    struct pairs kept = {.count = pairs->count};
    if (kept.count)
        kept.items = arena_alloc(&books->arena, kept.count * sizeof *kept.items);
    for (size_t i = 0; i < kept.count; i++) {
        kept.items[i].name = (char *)books_text(books, pairs->items[i].name);
        kept.items[i].value = (char *)books_text(books, pairs->items[i].value);
    }
    return kept;
}

/* Notes never change once kept, so attempts with equal ones share them. They are compared as
 * bytes: padding that differs only costs a copy. */
static const struct attempt_notes *keep_notes(struct books *books, struct attempt_notes *notes)
{
    static const unsigned char none[sizeof *notes];
    const unsigned char *bytes = (const unsigned char *)notes;
    if (memcmp(bytes, none, sizeof none) == 0)
        return NULL;
    notes->detail = books_text(books, notes->detail);
    notes->evidence = books_text(books, notes->evidence);
    notes->why = books_text(books, notes->why);
    notes->analysis_errors = books_text(books, notes->analysis_errors);
    notes->shrunk = keep_pairs(books, &notes->shrunk);
    const struct attempt_notes **kept =
        &books->notes[XXH3_64bits(bytes, sizeof none) % NOTES_CACHED];
    if (!*kept || memcmp((const unsigned char *)*kept, bytes, sizeof none) != 0)
        *kept = memcpy(arena_alloc(&books->arena, sizeof none), bytes, sizeof none);
    return *kept;
}

static struct mark *find_mark(const struct history *history, bool is_decision, uint32_t n)
{
    struct mark *mark = ((const struct entry *)history)->marks;
    while (mark && (mark->n != n || (mark->kind == EVENT_DECISION) != is_decision))
        mark = mark->next;
    return mark;
}

const struct decision *ledger_decision(const struct history *history, uint32_t n)
{
    const struct mark *mark = find_mark(history, true, n);
    return mark ? mark->decision : NULL;
}

void books_settle(struct ledger *ledger, struct history *history, const struct event *cause)
{
    uint32_t n = history_next_n(history) - 1;
    bool counts = n > history->redo_after;
    enum status status = counts ? history->last->status : STATUS_PENDING;
    history->decision = counts ? ledger_decision(history, n) : NULL;
    history->note = NULL;
    if (status != STATUS_OK && status != STATUS_RUNNING) {
        const struct mark *mark = find_mark(history, false, n);
        const struct pack *pack =
            history->seat && history->seat->n > n ? history->seat->pack : NULL;
        if (pack && pack_is_open(pack))
            status = STATUS_QUEUED;
        else if (pack && pack->writer.reading->cancelled)
            status = STATUS_CANCELLED;
        else if (mark)
            history->note = mark->note;
        if (history->note && mark->kind == EVENT_INFEASIBLE)
            status = STATUS_INFEASIBLE;
    }
    history->status = (uint8_t)status;
    ledger->changes++;
    if (ledger->changed)
        ledger->changed(ledger->context, history, cause);
}

/* Where attempt n is in the list, or belongs. */
static struct attempt **find_link(struct history *history, uint32_t n)
{
    struct attempt **link = &history->last;
    while (*link && (*link)->n > n)
        link = &(*link)->previous;
    return link;
}

struct attempt *books_find_attempt(struct history *history, uint32_t n)
{
    struct attempt *attempt = *find_link(history, n);
    return attempt && attempt->n == n ? attempt : NULL;
}

static uint64_t origin_rank(const struct origin *origin)
{
    return (uint64_t)origin->runner << 32 | origin->job;
}

static int stage(const struct attempt *attempt)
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
    return stage(news) >= stage(old);
}

static void forget_running(const struct attempt *attempt, const struct history *history)
{
    struct reading *reading = origin_writer(attempt->origin)->reading;
    for (size_t i = reading->running_count; i--;) {
        if (reading->running[i] == history) {
            reading->running[i] = reading->running[--reading->running_count];
            return;
        }
    }
}

static void note_running(const struct attempt *attempt, struct history *history)
{
    struct reading *reading = origin_writer(attempt->origin)->reading;
    if (reading->running_count == reading->running_room) {
        reading->running_room = 2 * reading->running_room + 1;
        reading->running = xrealloc(reading->running, reading->running_room, sizeof(void *));
    }
    reading->running[reading->running_count++] = history;
}

static void put_attempt(struct books *books, struct history *history, struct attempt *news)
{
    struct attempt **link = find_link(history, news->n);
    news->request.cpus = MAX(news->request.cpus, 1);
    if (!*link || (*link)->n != news->n) {
        news->previous = *link;
        *link = arena_alloc(&books->arena, sizeof *news);
    } else if (outranks(news, *link)) {
        news->previous = (*link)->previous;
        if ((*link)->status == STATUS_RUNNING)
            forget_running(*link, history);
    } else {
        return;
    }
    **link = *news;
    if (news->status == STATUS_RUNNING)
        note_running(news, history);
}

static void fold_start(struct books *books, const struct writer *writer, struct history *history,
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
    struct attempt attempt = {
        .origin = &writer->origin,
        .notes = keep_notes(books, &notes),
        .tier = books_text(books, start->tier),
        .request = start->request,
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
    put_attempt(books, history, &attempt);
}

static void fold_stretch(struct books *books, const struct writer *writer, struct history *history,
                         const struct event *event)
{
    struct attempt *attempt = books_find_attempt(history, event->n);
    if (!attempt || !attempt->unended || attempt->origin != &writer->origin)
        return;
    struct attempt_notes notes = attempt->notes ? *attempt->notes : (struct attempt_notes){0};
    if (!notes.first.cpus) {
        notes.first = attempt->request;
        attempt->notes = keep_notes(books, &notes);
    }
    attempt->request = event->stretch;
    attempt->request.cpus = MAX(attempt->request.cpus, 1);
}

bool books_has_content(const struct stream *stream)
{
    return stream->length || stream->in_file;
}

static void fold_end(struct ledger *ledger, const struct writer *writer, struct history *history,
                     const struct event *event, int64_t offset)
{
    const struct end *end = &event->end;
    const struct writer *starter =
        end->of_runner ? books_writer(ledger, end->of_runner, end->of_job) : writer;
    struct attempt_notes notes = end->notes;
    notes.ended_by = starter == writer ? NULL : &writer->origin;
    struct attempt attempt = {
        .origin = &starter->origin,
        .notes = keep_notes(ledger->books, &notes),
        .tier = books_text(ledger->books, end->tier),
        .request = end->request,
        .usage = end->usage,
        .stamp = end->stamp,
        .started_s = end->started_s,
        .offset = offset,
        .cost = end->cost,
        .n = event->n,
        .exit_code = (int16_t)end->exit_code,
        .signal = (uint8_t)end->signal,
        .status = (uint8_t)(end->status < STATUS_OK ? STATUS_UNKNOWN : end->status),
        .has_out = end->has_out,
        .has_stdout = books_has_content(&end->streams[STREAM_STDOUT]),
        .has_stderr = books_has_content(&end->streams[STREAM_STDERR]),
        .has_result = books_has_content(&end->streams[STREAM_RESULT]),
        .stdout_in_file = end->streams[STREAM_STDOUT].in_file,
        .stderr_in_file = end->streams[STREAM_STDERR].in_file,
        .result_in_file = end->streams[STREAM_RESULT].in_file,
    };
    put_attempt(ledger->books, history, &attempt);
}

/* A runner has the last word over its own jobs. */
static void fold_mark(struct books *books, const struct writer *writer, struct entry *entry,
                      const struct event *event)
{
    bool is_decision = event->kind == EVENT_DECISION;
    uint64_t rank = origin_rank(&writer->origin) | (writer->origin.job ? 0 : UINT32_MAX);
    struct mark *mark = find_mark(&entry->history, is_decision, event->n);
    if (!mark) {
        mark = arena_alloc(&books->arena, sizeof *mark + is_decision * sizeof(struct decision));
        mark->next = entry->marks;
        entry->marks = mark;
    }
    if (rank < mark->rank)
        return;
    mark->kind = event->kind;
    mark->n = event->n;
    mark->rank = rank;
    if (!is_decision) {
        mark->note = books_text(books, event->why ? event->why : "");
        return;
    }
    struct decision *decision = mark->decision;
    *decision = event->decided.decision;
    decision->shrunk = keep_pairs(books, &decision->shrunk);
    decision->flag = (char *)books_text(books, decision->flag);
    decision->reason = (char *)books_text(books, decision->reason);
}

bool books_is_of_task(const struct event *event)
{
    return event->kind >= EVENT_START && event->kind <= EVENT_WAITING;
}

void books_fold(struct ledger *ledger, struct writer *writer, const struct event *event,
                int64_t offset)
{
    writer->origin.heard_s = writer->heard_s = MAX(writer->heard_s, event->at_s);
    if (!books_is_of_task(event)) {
        books_fold_writer(ledger, writer, event);
        return;
    }
    struct entry *entry = books_entry(ledger, event->id);
    struct history *history = &entry->history;
    if (event->kind == EVENT_START)
        fold_start(ledger->books, writer, history, event, offset);
    else if (event->kind == EVENT_END)
        fold_end(ledger, writer, history, event, offset);
    else if (event->kind == EVENT_STRETCH)
        fold_stretch(ledger->books, writer, history, event);
    else if (event->kind == EVENT_REDO)
        history->redo_after = MAX(history->redo_after, event->n);
    else
        fold_mark(ledger->books, writer, entry, event);
    books_settle(ledger, history, event);
}
