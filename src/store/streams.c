/* Reading back what the ledger does not hold in memory. */
#include "store/books.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/beneath.h"

enum { PIECE_BYTES = 1 << 16 };

static int cached_journal(struct ledger *ledger, const struct writer *writer)
{
    size_t slot = (writer->origin.runner + 7 * writer->origin.job) % JOURNALS_CACHED;
    __auto_type cached = &ledger->books->journals[slot];
    if (cached->writer != writer) {
        if (cached->writer)
            close(cached->fd);
        cached->fd = books_open_journal(ledger, writer);
        cached->writer = cached->fd < 0 ? NULL : writer;
    }
    return cached->fd;
}

/* NULL with errno. */
static const struct event *read_record(struct ledger *ledger, const struct origin *origin,
                                       int64_t offset, enum event_kind kind)
{
    struct books *books = ledger->books;
    struct line line;
    int fd = cached_journal(ledger, origin_writer(origin));
    if (fd < 0)
        return NULL;
    arena_free(&books->scratch);
    lines_seek(&books->lines, fd, offset);
    bool found = lines_next(&books->lines, &line) &&
                 (!line.damaged || lines_next(&books->lines, &line)) && line.offset == offset &&
                 record_read(&line, &books->record, true, &books->scratch);
    errno = books->lines.error ? books->lines.error : EIO;
    return found && books->record.kind == kind ? &books->record : NULL;
}

static const struct origin *ender_of(const struct attempt *attempt)
{
    return attempt->notes && attempt->notes->ended_by ? attempt->notes->ended_by : attempt->origin;
}

const struct event *books_end_record(struct ledger *ledger, const struct attempt *attempt)
{
    return read_record(ledger, ender_of(attempt), attempt->offset, EVENT_END);
}

const struct event *ledger_start_record(struct ledger *ledger, const struct attempt *attempt)
{
    int64_t offset = attempt->offset;
    if (!attempt->unended) {
        const struct event *end = books_end_record(ledger, attempt);
        offset = end ? end->end.start_offset : 0;
    }
    return offset > 0 ? read_record(ledger, attempt->origin, offset, EVENT_START) : NULL;
}

struct delivery {
    stream_sink *sink;
    void *context;
    size_t last_bytes; /* only so much of its end */
};

static bool deliver_file(const struct ledger *ledger, const char *path, bool may_be_missing,
                         const struct delivery *to, struct error *err)
{
    AUTO(fd_close) int fd = beneath_file(ledger->books->fd, path, O_RDONLY, 0);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) != 0)
        return (may_be_missing && errno == ENOENT) ||
               beneath_error(err, "read", ledger->books->root, path);
    AUTO(ptr_free) char *piece = xmalloc(PIECE_BYTES);
    off_t offset = (uint64_t)st.st_size > to->last_bytes ? st.st_size - (off_t)to->last_bytes : 0;
    while (offset < st.st_size) {
        size_t wanted = (size_t)MIN(st.st_size - offset, PIECE_BYTES);
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, piece, wanted, offset));
        if (got <= 0)
            return got == 0 || beneath_error(err, "read", ledger->books->root, path);
        if (!to->sink(to->context, piece, (size_t)got))
            return false;
        offset += got;
    }
    return true;
}

static bool deliver_inline(struct ledger *ledger, const struct attempt *attempt,
                           enum stream_kind which, const struct delivery *to, struct error *err)
{
    const struct event *end = books_end_record(ledger, attempt);
    if (!end) {
        int code = errno;
        AUTO(str_free)
        char *path =
            str_printf("journal/%s.jsonl", origin_writer(ender_of(attempt))->reading->stem);
        errno = code;
        return beneath_error(err, "read", ledger->books->root, path);
    }
    const struct stream *stream = &end->end.streams[which];
    size_t length = MIN(stream->length, to->last_bytes);
    return !length || to->sink(to->context, stream->bytes + stream->length - length, length);
}

static bool deliver(struct ledger *ledger, const struct history *history,
                    const struct attempt *attempt, enum stream_kind which,
                    const struct delivery *to, struct error *err)
{
    const bool has[] = {attempt->has_stdout, attempt->has_stderr, attempt->has_result};
    const bool in_file[] = {attempt->stdout_in_file, attempt->stderr_in_file,
                            attempt->result_in_file};
    /* No record tells whether an attempt that lost its writer had begun a file. */
    bool may_have_file = attempt->unended || ender_of(attempt) != attempt->origin;
    if (!ledger->books->root)
        return true;
    if (has[which] && !in_file[which])
        return deliver_inline(ledger, attempt, which, to, err);
    if (!has[which] && !may_have_file)
        return true;
    AUTO(str_free) char *path = books_stream_path(ledger, history->id, attempt->n, which);
    return deliver_file(ledger, path, !has[which], to, err);
}

bool ledger_stream(struct ledger *ledger, const struct history *history,
                   const struct attempt *attempt, enum stream_kind which, stream_sink *sink,
                   void *context, struct error *err)
{
    return deliver(ledger, history, attempt, which, &(struct delivery){sink, context, SIZE_MAX},
                   err);
}

static bool add_piece(void *context, const char *bytes, size_t length)
{
    strbuf_add(context, bytes, length);
    return true;
}

bool ledger_stream_tail(struct ledger *ledger, const struct history *history,
                        const struct attempt *attempt, enum stream_kind which, size_t limit_bytes,
                        struct strbuf *out, struct error *err)
{
    struct delivery to = {add_piece, out, limit_bytes};
    return deliver(ledger, history, attempt, which, &to, err);
}
