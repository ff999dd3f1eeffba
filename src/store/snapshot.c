/* A snapshot is a series of steps. Most ends differ from an earlier one only in their id and
 * their figures, and a step holds just those; every other step points at a line of the journal.
 * A start whose end follows is left out, since an end stands alone. */
#include "store/snapshot.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "store/beneath.h"
#include "store/books.h"

enum {
    LAYOUT = 1, /* raise it with any change to the structs below, or to those within them */
    LEAST_JOURNAL_BYTES = 1 << 20,
    PATTERNS = 256,
    LONGEST_ID = UINT16_MAX,
    CHUNK_BYTES = 1 << 17,
};

enum action { FOLD_LINE, FOLD_LINE_AS_PATTERN, FOLD_FIGURES };

struct step {
    int64_t offset;
    uint32_t n;
    uint16_t id_length;
    uint8_t action, pattern;
};

/* With the id, these follow a FOLD_FIGURES step. */
struct figures {
    struct request request;
    struct usage usage;
    struct stamp stamp;
    double started_s, at_s, cost;
};

struct trailer {
    uint64_t layout, journal_bytes, journal_lines, ends, journal_hash;
    uint64_t hash; /* of all that precedes it */
};

static const uint64_t layout = (uint64_t)LAYOUT << 32 | sizeof(struct figures);

static char *snapshot_path(const struct writer *writer)
{
    return str_printf("snapshots/%s", writer->reading->stem);
}

/* Of a file's first bytes; 0 if it has fewer. */
static uint64_t hash_file(int fd, uint64_t bytes)
{
    AUTO(ptr_free) char *chunk = xmalloc(CHUNK_BYTES);
    uint64_t hash = 1;
    for (uint64_t done = 0; done < bytes; done += CHUNK_BYTES) {
        size_t wanted = MIN(bytes - done, CHUNK_BYTES);
        if (pread(fd, chunk, wanted, (off_t)done) != (ssize_t)wanted)
            return 0;
        hash = XXH64(chunk, wanted, hash);
    }
    return hash;
}

struct folder {
    struct ledger *ledger;
    struct writer *writer;
    struct lines journal;
    struct event patterns[PATTERNS];
    struct arena arenas[PATTERNS];
    char id[LONGEST_ID + 1];
};

static bool fold_line(struct folder *folder, const struct step *step)
{
    AUTO(arena_free) struct arena arena = {0};
    struct line line;
    struct event event;
    lines_seek(&folder->journal, folder->journal.fd, step->offset);
    if (step->offset < 0 || !lines_next(&folder->journal, &line))
        return false;
    line.text = arena_dup(&arena, line.text);
    if (!record_read(&line, &event, false, &arena) ||
        (event.kind == EVENT_HEADER && event.header.format > RECORD_FORMAT))
        return false;
    books_fold(folder->ledger, folder->writer, &event, step->offset);
    if (step->action == FOLD_LINE_AS_PATTERN) {
        struct arena replaced = folder->arenas[step->pattern];
        folder->patterns[step->pattern] = event;
        folder->arenas[step->pattern] = arena;
        arena = replaced;
    }
    return true;
}

static bool fold_figures(struct folder *folder, const struct step *step, FILE *file)
{
    struct event *event = &folder->patterns[step->pattern];
    struct figures figures;
    if (event->kind != EVENT_END || !step->n || step->n == UINT32_MAX ||
        fread_unlocked(&figures, sizeof figures, 1, file) != 1 ||
        fread_unlocked(folder->id, 1, step->id_length, file) != step->id_length)
        return false;
    folder->id[step->id_length] = '\0';
    event->id = folder->id;
    event->n = step->n;
    event->at_s = figures.at_s;
    event->end.request = figures.request;
    event->end.usage = figures.usage;
    event->end.stamp = figures.stamp;
    event->end.started_s = figures.started_s;
    event->end.cost = (float)figures.cost;
    books_fold(folder->ledger, folder->writer, event, step->offset);
    return true;
}

static bool fold_steps(struct folder *folder, FILE *file, int64_t bytes)
{
    for (struct step step; bytes > 0 && fread_unlocked(&step, sizeof step, 1, file) == 1;) {
        bool has_figures = step.action == FOLD_FIGURES;
        if (!(has_figures ? fold_figures(folder, &step, file) : fold_line(folder, &step)))
            return false;
        bytes -=
            (int64_t)(sizeof step + (has_figures ? sizeof(struct figures) + step.id_length : 0));
    }
    return bytes == 0;
}

/* The length of its steps, or -1. */
static int64_t check(int fd, int journal_fd, struct trailer *trailer)
{
    struct stat st;
    int64_t bytes = fstat(fd, &st) == 0 ? st.st_size - (int64_t)sizeof *trailer : -1;
    bool sound = bytes >= 0 && pread(fd, trailer, sizeof *trailer, bytes) == sizeof *trailer &&
                 trailer->layout == layout && trailer->journal_hash &&
                 trailer->ends <= (uint64_t)bytes / sizeof(struct step) &&
                 trailer->hash == hash_file(fd, (uint64_t)st.st_size - sizeof trailer->hash) &&
                 trailer->journal_hash == hash_file(journal_fd, trailer->journal_bytes);
    return sound ? bytes : -1;
}

void snapshot_fold(struct ledger *ledger, struct writer *writer, int journal_fd)
{
    struct stat st;
    if (fstat(journal_fd, &st) != 0 || st.st_size < LEAST_JOURNAL_BYTES)
        return;
    AUTO(str_free) char *path = snapshot_path(writer);
    int fd = beneath_file(ledger->books->fd, path, O_RDONLY, 0);
    AUTO(stream_close) FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    struct trailer trailer;
    int64_t bytes = file ? check(fd, journal_fd, &trailer) : -1;
    writer->reading->bad_snapshot = file;
    if (bytes < 0)
        return;
    AUTO(ptr_free) struct folder *folder = xcalloc(1, sizeof *folder);
    folder->ledger = ledger;
    folder->writer = writer;
    folder->journal.fd = journal_fd;
    if (!ledger->count)
        map_reserve(&ledger->books->ids, trailer.ends);
    if (fold_steps(folder, file, bytes)) {
        writer->reading->offset = (int64_t)trailer.journal_bytes;
        writer->reading->line = trailer.journal_lines;
        writer->reading->bad_snapshot = false;
    }
    lines_free(&folder->journal);
    for (size_t i = 0; i < PATTERNS; i++)
        arena_free(&folder->arenas[i]);
}

struct maker {
    struct strbuf steps, scratch;
    uint64_t patterns[PATTERNS], ends;
    int64_t *open; /* the offsets of stretches, and of starts that have not ended */
    size_t open_count, open_room;
};

/* Tells apart ends that differ in more than a step holds. Of a stream, a fold keeps only whether
 * it is empty. */
static uint64_t pattern_of(struct maker *maker, const struct event *event)
{
    struct event rest = {.kind = EVENT_END, .end = event->end};
    rest.end.request = (struct request){0};
    rest.end.usage = (struct usage){-1, -1, -1, -1, -1};
    rest.end.stamp = (struct stamp){0};
    rest.end.started_s = rest.end.cost = 0;
    rest.end.start_offset = 0;
    for (int i = 0; i < STREAM_COUNT; i++)
        rest.end.streams[i] =
            (struct stream){"x", rest.end.streams[i].length > 0, rest.end.streams[i].in_file};
    maker->scratch.length = 0;
    record_add(&maker->scratch, &rest);
    return XXH3_64bits(maker->scratch.data, maker->scratch.length);
}

static void add_end(struct maker *maker, const struct event *event, int64_t offset)
{
    const struct end *end = &event->end;
    uint64_t pattern = pattern_of(maker, event);
    size_t length = strlen(event->id), slot = pattern % PATTERNS;
    bool is_known = maker->patterns[slot] == pattern && length <= LONGEST_ID;
    struct step step = {offset, event->n, (uint16_t)length,
                        is_known ? FOLD_FIGURES : FOLD_LINE_AS_PATTERN, (uint8_t)slot};
    struct figures figures = {end->request,   end->usage,  end->stamp,
                              end->started_s, event->at_s, end->cost};
    maker->patterns[slot] = pattern;
    maker->ends++;
    strbuf_add(&maker->steps, &step, sizeof step);
    if (is_known) {
        strbuf_add(&maker->steps, &figures, sizeof figures);
        strbuf_add(&maker->steps, event->id, length);
    }
    for (size_t i = maker->open_count; !end->of_runner && i--;) {
        if (maker->open[i] == end->start_offset) {
            memmove(maker->open + i, maker->open + i + 1,
                    (--maker->open_count - i) * sizeof(int64_t));
            break;
        }
    }
}

static void add_line(struct maker *maker, int64_t offset)
{
    strbuf_add(&maker->steps, &(struct step){.offset = offset}, sizeof(struct step));
}

static void add_event(struct maker *maker, const struct event *event, int64_t offset)
{
    if (event->kind == EVENT_END) {
        add_end(maker, event, offset);
    } else if (event->kind == EVENT_START || event->kind == EVENT_STRETCH) {
        if (maker->open_count == maker->open_room)
            maker->open = xrealloc(maker->open, maker->open_room += 1024, sizeof(int64_t));
        maker->open[maker->open_count++] = offset;
    } else {
        add_line(maker, offset);
    }
}

/* A damaged journal gets none, so that the damage is reported whenever it is read. */
static bool write_steps(struct maker *maker, struct lines *journal, int fd)
{
    struct event event;
    for (struct line line; lines_next(journal, &line);) {
        AUTO(arena_free) struct arena arena = {0};
        if (!record_read(&line, &event, false, &arena))
            return false;
        add_event(maker, &event, line.offset);
        if (maker->steps.length < CHUNK_BYTES)
            continue;
        if (!fd_write_all(fd, maker->steps.data, maker->steps.length))
            return false;
        maker->steps.length = 0;
    }
    for (size_t i = 0; i < maker->open_count; i++)
        add_line(maker, maker->open[i]);
    uint64_t bytes = (uint64_t)journal->offset;
    struct trailer trailer = {layout, bytes, journal->number, maker->ends,
                              .journal_hash = hash_file(journal->fd, bytes)};
    strbuf_add(&maker->steps, &trailer, offsetof(struct trailer, hash));
    if (journal->error || !fd_write_all(fd, maker->steps.data, maker->steps.length))
        return false;
    trailer.hash = hash_file(fd, (uint64_t)lseek(fd, 0, SEEK_CUR));
    return fd_write_all(fd, &trailer.hash, sizeof trailer.hash);
}

static void write_snapshot(struct ledger *ledger, const struct writer *writer)
{
    AUTO(fd_close) int dir = beneath_dir(ledger->books->fd, "snapshots", true);
    if (dir < 0 || (!writer->reading->bad_snapshot && beneath_has(dir, writer->reading->stem)))
        return;
    AUTO(fd_close) int fd = books_open_journal(ledger, writer);
    AUTO(lines_free) struct lines journal = {.fd = fd};
    AUTO(fresh_discard) struct fresh file = {0};
    struct maker maker = {0};
    if (fd >= 0 && fresh_open(&file, dir, 0666) && write_steps(&maker, &journal, file.fd))
        fresh_commit(&file, writer->reading->stem);
    strbuf_free(&maker.steps);
    strbuf_free(&maker.scratch);
    free(maker.open);
}

void snapshot_write_missing(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->runner_count; i++) {
        const struct writer *writer = ledger->runners[i];
        if (writer->liveness == LIVENESS_OVER && writer->reading->offset >= LEAST_JOURNAL_BYTES)
            write_snapshot(ledger, writer);
    }
}
