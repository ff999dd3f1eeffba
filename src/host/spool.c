#include "host/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/jvm.h"
#include "os/file.h"
#include "os/fs_info.h"

enum { CHUNK_BYTES = 65536 };

struct spool {
    int read_fd, write_fd; /* both stay open, so the pipe never reports its end */
    int file_fd;
    const char *path;
    double copy_at_s; /* when a short stream goes to the file too; INFINITY once that was tried */
    bool echo;
    int error;
    enum shortage shortage;
    int64_t total_bytes;
    size_t length;
    char tail[POOL_INLINE_BYTES];
};

struct spool *spool_new(void)
{
    struct spool *spool = xcalloc(1, sizeof *spool);
    spool->read_fd = spool->write_fd = spool->file_fd = -1;
    return spool;
}

void spool_free(struct spool *spool)
{
    spool_close_pipe(spool);
    free(spool);
}

int spool_open_pipe(struct spool *spool)
{
    int ends[2];
    if (spool->read_fd < 0 && pipe2(ends, O_CLOEXEC) == 0) {
        spool->read_fd = ends[0];
        spool->write_fd = ends[1];
    }
    return spool->write_fd;
}

int spool_read_fd(const struct spool *spool)
{
    return spool->read_fd;
}

void spool_close_pipe(struct spool *spool)
{
    fd_close(&spool->read_fd);
    fd_close(&spool->write_fd);
}

void spool_begin(struct spool *spool, const char *path, bool echo)
{
    spool->echo = echo;
    spool->path = str_equal(path, "/dev/null") ? NULL : path;
    spool->copy_at_s = spool->path ? clock_now_s() + POOL_LOG_DELAY_S : INFINITY;
    spool->error = 0;
    spool->shortage = SHORT_OF_NOTHING;
    spool->total_bytes = 0;
    spool->length = 0;
}

/* Removes the file after a failed write. Part of a stream is of no use, and the journal may need
 * the room. */
static void give_up(struct spool *spool)
{
    spool->error = errno ? errno : EIO;
    spool->shortage = spool->error == EDQUOT ? SHORT_OF_QUOTA : fs_shortage(spool->path);
    if (spool->error == ENOSPC && spool->shortage == SHORT_OF_NOTHING)
        spool->shortage = SHORT_OF_BYTES;
    fd_close(&spool->file_fd);
    unlink(spool->path);
}

static bool make_file(struct spool *spool)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(str_free) char *dir = path_dir(spool->path);
    if (!file_make_dirs(dir, &err)) {
        errno = err.code;
        return false;
    }
    spool->file_fd = open(spool->path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    return spool->file_fd >= 0 && fd_write_all(spool->file_fd, spool->tail, spool->length);
}

/* Removes the stream's file. A short stream is whole in memory, so a copy that cannot be written is
 * no failure. */
static void drop_copy(struct spool *spool)
{
    fd_close(&spool->file_fd);
    unlink(spool->path);
}

static bool is_long(const struct spool *spool)
{
    return spool->total_bytes > POOL_INLINE_BYTES;
}

double spool_tick(struct spool *spool)
{
    if (!spool->length || is_long(spool) || isinf(spool->copy_at_s))
        return INFINITY;
    if (clock_now_s() < spool->copy_at_s)
        return spool->copy_at_s;
    if (!make_file(spool))
        drop_copy(spool);
    return spool->copy_at_s = INFINITY;
}

static void store(struct spool *spool, const char *bytes, size_t length)
{
    if (!is_long(spool)) {
        if (spool->file_fd >= 0 && !fd_write_all(spool->file_fd, bytes, length))
            drop_copy(spool);
    } else if (!((spool->file_fd >= 0 || make_file(spool)) &&
                 fd_write_all(spool->file_fd, bytes, length))) {
        give_up(spool);
    }
}

static void keep_tail(struct spool *spool, const char *bytes, size_t length)
{
    size_t fresh = MIN(length, sizeof spool->tail);
    size_t kept = MIN(spool->length, sizeof spool->tail - fresh);
    memmove(spool->tail, spool->tail + spool->length - kept, kept);
    memcpy(spool->tail + kept, bytes + length - fresh, fresh);
    spool->length = kept + fresh;
}

size_t spool_pump(struct spool *spool)
{
    char chunk[CHUNK_BYTES];
    ssize_t taken = read(spool->read_fd, chunk, sizeof chunk);
    if (taken <= 0)
        return 0;
    ssize_t got = (ssize_t)jvm_drop_notices(chunk, (size_t)taken);
    if (spool->echo)
        fd_write_all(STDOUT_FILENO, chunk, got);
    spool->total_bytes += got;
    if (spool->path && !spool->error)
        store(spool, chunk, got);
    keep_tail(spool, chunk, got);
    return taken;
}

static void drain(struct spool *spool)
{
    int waiting = 0;
    if (spool->read_fd >= 0)
        ioctl(spool->read_fd, FIONREAD, &waiting);
    for (size_t got = 1; waiting > 0 && got; waiting -= got)
        got = spool_pump(spool);
}

void spool_rescue(struct spool *spool)
{
    drain(spool);
    if (!isinf(spool->copy_at_s))
        spool->copy_at_s = 0;
    spool_tick(spool);
    fd_close(&spool->file_fd);
}

struct capture spool_end(struct spool *spool)
{
    drain(spool);
    int file_fd = spool->file_fd;
    spool->file_fd = -1;
    /* NFS may report a full quota only now. */
    if (file_fd >= 0 && close(file_fd) != 0 && is_long(spool))
        give_up(spool);
    return (struct capture){spool->tail, spool->length, spool->total_bytes,
                            .in_file = file_fd >= 0 && is_long(spool) && !spool->error,
                            .has_copy = file_fd >= 0 && !is_long(spool)};
}

char *spool_describe_failure(const struct spool *spool)
{
    return spool->error ? str_printf("cannot write '%s': %s", spool->path, strerror(spool->error))
                        : NULL;
}

enum shortage spool_shortage(const struct spool *spool)
{
    return spool->shortage;
}
