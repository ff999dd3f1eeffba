#include "store/journal_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/safe_path.h"

enum { JOURNALS_CACHED = 64 };

struct journal_reader {
    const struct rundir *rundir;
    const char *path;
    int64_t offset;
    size_t line;
    int64_t hole_offset, hole_line_offset; /* the first NUL, and the start of its line */
    size_t hole_line;                      /* 0: there is none */
    double grew_s;
    bool opened;
};

struct journal_reader *journal_reader_new(const struct rundir *rundir, const char *stem,
                                          struct arena *arena)
{
    AUTO(str_free) char *path = str_printf("journal/%s.jsonl", stem);
    struct journal_reader *reader = arena_alloc(arena, sizeof *reader);
    *reader = (struct journal_reader){rundir, arena_dup(arena, path), .grew_s = clock_now_s()};
    return reader;
}

const char *journal_reader_path(const struct journal_reader *reader)
{
    return reader->path;
}

int journal_reader_open(const struct journal_reader *reader)
{
    return safe_file(rundir_fd(reader->rundir), reader->path, O_RDONLY, 0);
}

bool journal_reader_has_opened(const struct journal_reader *reader)
{
    return reader->opened;
}

int64_t journal_reader_offset(const struct journal_reader *reader)
{
    return reader->offset;
}

double journal_reader_quiet_s(const struct journal_reader *reader)
{
    return clock_now_s() - reader->grew_s;
}

bool journal_reader_has_hole(const struct journal_reader *reader)
{
    return reader->hole_line;
}

bool journal_reader_check_format(const struct journal_reader *reader, int64_t format,
                                 struct error *err)
{
    const char *root = rundir_root(reader->rundir);
    if (format <= RECORD_FORMAT)
        return true;
    error_where(err, "%s/%s:1", root, reader->path);
    error_note(err, "nothing was changed");
    error_hint(err, "use the newer snug that wrote it, or another run directory (-d)");
    return error_set(err, "the campaign '%s' is in format %" PRId64 ", and this snug reads only %d",
                     path_base(root), format, RECORD_FORMAT);
}

static void note_hole(struct journal_reader *reader, const struct line *line, size_t number)
{
    const char *nul = line->damaged ? memchr(line->text, '\0', line->length) : NULL;
    if (!nul || reader->hole_line)
        return;
    reader->hole_offset = line->offset + (nul - line->text);
    reader->hole_line_offset = line->offset;
    reader->hole_line = number;
}

/* Goes back to a line whose NULs have been filled. An NFS client can see NULs where data has yet
 * to arrive. */
static void revisit_hole(struct journal_reader *reader, int fd)
{
    char byte = '\0';
    if (!reader->hole_line || pread(fd, &byte, 1, reader->hole_offset) != 1 || !byte)
        return;
    reader->offset = reader->hole_line_offset;
    reader->line = reader->hole_line - 1;
    reader->hole_line = 0;
}

bool journal_reader_read(struct journal_reader *reader, const struct record_sink *sink,
                         struct error *err)
{
    const char *root = rundir_root(reader->rundir);
    AUTO(fd_close) int fd = journal_reader_open(reader);
    if (fd < 0)
        return errno == ENOENT || rundir_error(err, "read", root, reader->path);
    reader->opened = true;
    revisit_hole(reader, fd);
    AUTO(lines_free)
    struct lines lines = {.fd = fd, .offset = reader->offset, .number = reader->line};
    struct event event;
    for (struct line line; lines_next(&lines, &line);) {
        AUTO(arena_free) struct arena lists = {0};
        if (line.offset == 0 && !journal_reader_check_format(reader, record_format(&line), err))
            return false;
        if (record_read(&line, &event, false, &lists)) {
            sink->record(sink->context, &event, line.offset);
        } else {
            note_hole(reader, &line, lines.number);
            sink->damage(sink->context, reader->path, lines.number);
        }
    }
    errno = lines.error;
    if (lines.error)
        return rundir_error(err, "read", root, reader->path);
    if (lines.offset != reader->offset)
        reader->grew_s = clock_now_s();
    reader->offset = lines.offset;
    reader->line = lines.number;
    return true;
}

struct record_cache {
    struct {
        const struct journal_reader *reader;
        int fd;
    } journals[JOURNALS_CACHED];
    size_t next; /* the slot to reuse */
    struct lines lines;
    struct arena lists;
    struct event record;
};

struct record_cache *record_cache_new(void)
{
    return xcalloc(1, sizeof(struct record_cache));
}

void record_cache_free(struct record_cache *cache)
{
    for (size_t i = 0; i < JOURNALS_CACHED; i++)
        if (cache->journals[i].reader)
            close(cache->journals[i].fd);
    lines_free(&cache->lines);
    arena_free(&cache->lists);
    free(cache);
}

static int cached_fd(struct record_cache *cache, const struct journal_reader *reader)
{
    for (size_t i = 0; i < JOURNALS_CACHED; i++)
        if (cache->journals[i].reader == reader)
            return cache->journals[i].fd;
    __auto_type slot = &cache->journals[cache->next++ % JOURNALS_CACHED];
    if (slot->reader)
        close(slot->fd);
    lines_seek(&cache->lines, -1, 0); /* the descriptor's number may come again */
    slot->fd = journal_reader_open(reader);
    slot->reader = slot->fd < 0 ? NULL : reader;
    return slot->fd;
}

const struct event *record_cache_read(struct record_cache *cache,
                                      const struct journal_reader *reader, int64_t offset,
                                      enum event_kind kind)
{
    struct line line;
    int fd = cached_fd(cache, reader);
    if (fd < 0)
        return NULL;
    arena_free(&cache->lists);
    lines_seek(&cache->lines, fd, offset);
    bool found = lines_next(&cache->lines, &line) &&
                 (!line.damaged || lines_next(&cache->lines, &line)) && line.offset == offset &&
                 record_read(&line, &cache->record, true, &cache->lists);
    errno = cache->lines.error ? cache->lines.error : EIO;
    return found && cache->record.kind == kind ? &cache->record : NULL;
}
