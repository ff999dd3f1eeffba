#include "store/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "os/safe_path.h"
#include "store/journal_reader.h"
#include "store/outputs.h"

enum { PIECE_BYTES = 1 << 16 };

struct delivery {
    stream_sink *sink;
    void *context;
    size_t last_bytes; /* only so much of its end */
    int64_t offset;    /* and nothing before this */
};

static bool deliver_file(const struct ledger *ledger, const char *path, bool may_be_missing,
                         const struct delivery *to, struct error *err)
{
    AUTO(fd_close) int fd = safe_file(rundir_fd(ledger_rundir(ledger)), path, O_RDONLY, 0);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) != 0)
        return (may_be_missing && errno == ENOENT) ||
               rundir_error(err, "read", rundir_root(ledger_rundir(ledger)), path);
    AUTO(ptr_free) char *piece = xmalloc(PIECE_BYTES);
    off_t offset = (uint64_t)st.st_size > to->last_bytes ? st.st_size - (off_t)to->last_bytes : 0;
    for (offset = MAX(offset, to->offset); offset < st.st_size;) {
        size_t wanted = (size_t)MIN(st.st_size - offset, PIECE_BYTES);
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, piece, wanted, offset));
        if (got <= 0)
            return got == 0 || rundir_error(err, "read", rundir_root(ledger_rundir(ledger)), path);
        if (!to->sink(to->context, piece, (size_t)got))
            return false;
        offset += got;
    }
    return true;
}

static bool deliver_inline(struct ledger *ledger, const struct attempt *attempt,
                           enum stream_kind which, const struct delivery *to, struct error *err)
{
    const struct event *end = ledger_end_record(ledger, attempt);
    if (!end)
        return rundir_error(err, "read", rundir_root(ledger_rundir(ledger)),
                            journal_reader_path(attempt_recorder(attempt)->writer->reader));
    const struct stream *stream = &end->end.streams[which];
    size_t length = MIN(stream->length - MIN(stream->length, (size_t)to->offset), to->last_bytes);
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
    bool may_have_file = attempt->unended || attempt_recorder(attempt) != attempt->origin;
    if (has[which] && !in_file[which])
        return deliver_inline(ledger, attempt, which, to, err);
    if (!has[which] && !may_have_file)
        return true;
    AUTO(str_free) char *path = outputs_stream_name(ledger, history->id, attempt->n, which);
    return deliver_file(ledger, path, !has[which], to, err);
}

bool streams_read(struct ledger *ledger, const struct history *history,
                  const struct attempt *attempt, enum stream_kind which, stream_sink *sink,
                  void *context, struct error *err)
{
    return deliver(ledger, history, attempt, which, &(struct delivery){sink, context, SIZE_MAX, 0},
                   err);
}

bool streams_read_from(struct ledger *ledger, const struct history *history,
                       const struct attempt *attempt, enum stream_kind which, int64_t offset,
                       stream_sink *sink, void *context, struct error *err)
{
    return deliver(ledger, history, attempt, which,
                   &(struct delivery){sink, context, SIZE_MAX, offset}, err);
}

static bool add_piece(void *context, const char *bytes, size_t length)
{
    strbuf_add(context, bytes, length);
    return true;
}

bool streams_tail(struct ledger *ledger, const struct history *history,
                  const struct attempt *attempt, enum stream_kind which, size_t limit_bytes,
                  struct strbuf *out, struct error *err)
{
    struct delivery to = {add_piece, out, limit_bytes, 0};
    return deliver(ledger, history, attempt, which, &to, err);
}
