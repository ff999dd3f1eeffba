#include "input/piece_spool.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>
#include <zstd.h>

#include "base/arena.h"
#include "input/piece_reader.h"
#include "os/atomic_file.h"
#include "os/safe_path.h"

enum { LEVEL = 1, BUFFER_BYTES = 1 << 18, PACKING_THREADS = 2, JOB_BYTES = 1 << 20 };

/* Where one piece's zstd frame lies in the nameless file. */
struct held_frame {
    off_t start, end;
};

struct piece_spool {
    char *dir;
    ZSTD_CCtx *packer; /* NULL until it is needed, like the buffer */
    char *buffer;
    struct piece_reader *reader;

    FILE *held; /* or NULL */
    bool holding_failed;
    struct held_frame *frames;
    size_t frame_count;
    struct map by_path;
    struct arena paths;
};

struct piece_spool *piece_spool_new(const char *dir)
{
    struct piece_spool *spool = xcalloc(1, sizeof *spool);
    spool->dir = str_dup(dir);
    return spool;
}

void piece_spool_end_providing(struct piece_spool *spool)
{
    ZSTD_freeCCtx(spool->packer);
    free(spool->buffer);
    piece_reader_free(&spool->reader);
    stream_close(&spool->held);
    free(spool->frames);
    map_free(&spool->by_path);
    arena_free(&spool->paths);
    *spool = (struct piece_spool){.dir = spool->dir};
}

void piece_spool_free(struct piece_spool *spool)
{
    if (!spool)
        return;
    piece_spool_end_providing(spool);
    free(spool->dir);
    free(spool);
}

const char *piece_spool_dir(const struct piece_spool *spool)
{
    return spool->dir;
}

/* A zstd that was built without threads ignores their number. */
static void open_packer(struct piece_spool *spool, int threads)
{
    if (spool->packer)
        return;
    if (!(spool->packer = ZSTD_createCCtx()))
        abort();
    ZSTD_CCtx_setParameter(spool->packer, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(spool->packer, ZSTD_c_nbWorkers, threads);
    ZSTD_CCtx_setParameter(spool->packer, ZSTD_c_jobSize, JOB_BYTES);
    spool->buffer = xmalloc(BUFFER_BYTES);
}

/* Compresses bytes into the spool. With `ends`, the frame is complete. False with errno. */
static bool pack(struct piece_spool *spool, int fd, const char *bytes, size_t length, bool ends)
{
    ZSTD_inBuffer in = {bytes, length, 0};
    for (size_t unwritten = 1; in.pos < in.size || (ends && unwritten);) {
        ZSTD_outBuffer out = {spool->buffer, BUFFER_BYTES, 0};
        unwritten =
            ZSTD_compressStream2(spool->packer, &out, &in, ends ? ZSTD_e_end : ZSTD_e_continue);
        errno = ENOMEM; /* it fails only for lack of memory or threads */
        if (ZSTD_isError(unwritten) || !fd_write_all(fd, spool->buffer, out.pos))
            return false;
    }
    return true;
}

/* Opens a nameless file on the disk that holds the path.
 * The run directory may not be there yet, but will be on the disk of its nearest ancestor. */
static FILE *open_nameless_near(const char *path)
{
    AUTO(str_free) char *dir = path_dir(path);
    if (access(dir, F_OK) != 0 && !str_equal(dir, path))
        return open_nameless_near(dir);
    return file_open_nameless(path);
}

/* Packs while the caller unpacks. The threads that zstd starts must take no signal. */
static bool pack_on_threads(struct piece_spool *spool, const char *bytes, size_t length, bool ends)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    open_packer(spool, PACKING_THREADS);
    bool fine = pack(spool, fileno(spool->held), bytes, length, ends);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return fine;
}

static void hold(struct piece_spool *spool, const char *bytes, size_t length, bool ends)
{
    if (!spool->held && !spool->holding_failed)
        spool->held = open_nameless_near(spool->dir);
    if (spool->held && pack_on_threads(spool, bytes, length, ends))
        return;
    piece_spool_end_providing(spool);
    spool->holding_failed = true;
}

void piece_spool_add(struct piece_spool *spool, const char *bytes, size_t length)
{
    hold(spool, bytes, length, false);
}

void piece_spool_end_piece(struct piece_spool *spool, uint64_t hash)
{
    hold(spool, "", 0, true);
    if (!spool->held)
        return;
    AUTO(str_free) char *path = piece_path_in_spool(spool->dir, hash);
    struct held_frame frame = {spool->frame_count ? spool->frames[spool->frame_count - 1].end : 0,
                               lseek(fileno(spool->held), 0, SEEK_CUR)};
    map_add(&spool->by_path, arena_dup(&spool->paths, path), (uint32_t)spool->frame_count);
    *ARRAY_PUSH(spool->frames, spool->frame_count) = frame;
}

static bool copy_held(struct piece_spool *spool, struct held_frame frame, int fd)
{
    while (frame.start < frame.end) {
        ssize_t got = pread(fileno(spool->held), spool->buffer,
                            (size_t)MIN(frame.end - frame.start, BUFFER_BYTES), frame.start);
        if (got <= 0 || !fd_write_all(fd, spool->buffer, (size_t)got))
            return false;
        frame.start += got;
    }
    return true;
}

/* False with errno, or with err set if it was the reading that failed. */
static bool pack_from_input(struct piece_spool *spool, const char *input, const struct piece *piece,
                            int fd, struct error *err)
{
    AUTO(ptr_free) char *text = xmalloc(BUFFER_BYTES);
    open_packer(spool, 0);
    if (!spool->reader)
        spool->reader = piece_reader_new(spool->dir);
    ssize_t got = piece_reader_begin(spool->reader, input, piece, err) ? 1 : -1;
    while (got > 0 && (got = piece_reader_read(spool->reader, text, BUFFER_BYTES, err)) >= 0)
        if (!pack(spool, fd, text, (size_t)got, !got))
            return false;
    if (got < 0 && spool->packer)
        ZSTD_CCtx_reset(spool->packer, ZSTD_reset_session_only);
    return !got;
}

static int open_dir(const struct piece_spool *spool, bool create)
{
    AUTO(str_free) char *parent = path_dir(spool->dir);
    AUTO(fd_close) int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -1 : safe_dir(fd, path_base(spool->dir), create);
}

bool piece_spool_provide(struct piece_spool *spool, const char *input, const struct piece *piece,
                         struct error *err)
{
    AUTO(str_free) char *path = piece_path_in_spool(spool->dir, piece->hash);
    if (access(path, F_OK) == 0)
        return true;
    uint32_t held = map_get(&spool->by_path, path);
    AUTO(fd_close) int dir = open_dir(spool, true);
    AUTO(atomic_file_discard) struct atomic_file file = {0};
    AUTO(error_clear) struct error unreadable = {0};
    if (dir >= 0 && atomic_file_open_at(&file, dir, 0600) &&
        (held == MAP_MISSING ? pack_from_input(spool, input, piece, file.fd, &unreadable)
                             : copy_held(spool, spool->frames[held], file.fd)) &&
        atomic_file_commit_at(&file, path_base(path)))
        return true;
    if (unreadable.what)
        return error_set(err, "cannot read piece %u of '%s': %s", piece->number, input,
                         unreadable.what);
    error_write_errno(err, "cannot write the pieces of '%s' to '%s'", input, spool->dir);
    error_hint(
        err,
        "they need about as much room as the compressed file; an uncompressed input needs none");
    return false;
}

void piece_spool_prune(const struct piece_spool *spool,
                       bool (*is_needed)(void *context, uint64_t hash), void *context)
{
    AUTO(fd_close) int dir = open_dir(spool, false);
    AUTO(strvec_free) struct strvec names = {0};
    if (dir < 0 || !safe_list(dir, &names))
        return;
    for (size_t i = 0; i < names.count; i++) {
        uint64_t hash = strtoull(names.items[i], NULL, 16);
        AUTO(str_free) char *path = piece_path_in_spool(spool->dir, hash);
        if (str_equal(path_base(path), names.items[i]) && !is_needed(context, hash))
            unlinkat(dir, names.items[i], 0);
    }
    rmdir(spool->dir);
}
