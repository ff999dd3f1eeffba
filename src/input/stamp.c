#include "input/stamp.h"

#include <fcntl.h>
#include <fts.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "os/file.h"

enum { PIECE_BYTES = 65536 };

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return XXH64(text, strlen(text) + 1, hash);
}

static ssize_t read_piece(int fd, char *piece, size_t length, int64_t offset)
{
    size_t done = 0;
    while (done < length) {
        ssize_t n = pread(fd, piece + done, length - done, offset + (int64_t)done);
        if (n <= 0)
            return n < 0 ? -1 : (ssize_t)done;
        done += (size_t)n;
    }
    return (ssize_t)done;
}

static struct stamp stamp_file(const char *path)
{
    char piece[PIECE_BYTES];
    struct stat st;
    AUTO(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || fstat(fd, &st) != 0 || !S_ISREG(st.st_mode))
        return (struct stamp){0};

    int64_t pieces = (st.st_size + PIECE_BYTES - 1) / PIECE_BYTES;
    int64_t samples = MIN(pieces, STAMP_WHOLE_BYTES / PIECE_BYTES);
    uint64_t hash = (uint64_t)st.st_size;
    for (int64_t i = 0; i < samples; i++) {
        int64_t offset = (samples > 1 ? i * (pieces - 1) / (samples - 1) : 0) * PIECE_BYTES;
        ssize_t n = read_piece(fd, piece, (size_t)MIN(st.st_size - offset, PIECE_BYTES), offset);
        if (n < 0)
            return (struct stamp){0};
        hash = XXH64(piece, (size_t)n, hash);
    }
    return (struct stamp){st.st_size, task_mtime_ns(&st), hash | 1};
}

uint64_t stamp_file_hash(const char *path)
{
    return stamp_file(path).hash;
}

static bool is_run_dir(const FTSENT *entry, const struct stat *run_dir)
{
    return entry->fts_info == FTS_D && entry->fts_level != FTS_ROOTLEVEL &&
           file_is_same(entry->fts_statp, run_dir);
}

/* Sums, so that the order of the entries does not matter. The timestamp field is a digest of
 * every name and timestamp, which makes it the same shortcut as a file's. */
static struct stamp stamp_tree(const struct tasklist *list, const char *path, bool with_content)
{
    struct stamp stamp = {0};
    uint64_t times = 0;
    FTS *walk =
        fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!walk)
        return stamp;
    struct stat run_dir;
    bool has_run_dir = list->run_dir && stat(list->run_dir, &run_dir) == 0;
    for (FTSENT *entry; (entry = fts_read(walk));) {
        if (has_run_dir && is_run_dir(entry, &run_dir))
            fts_set(walk, entry, FTS_SKIP);
        if (entry->fts_info != FTS_F)
            continue;
        const char *name = entry->fts_path + strlen(path);
        stamp.size_bytes += entry->fts_statp->st_size;
        times += hash_text((uint64_t)task_mtime_ns(entry->fts_statp), name);
        if (with_content)
            stamp.hash += hash_text(stamp_file_hash(entry->fts_path), name);
    }
    fts_close(walk);
    stamp.mtime_ns = (int64_t)(times >> 12); /* exact in any JSON reader */
    stamp.hash |= 1;
    return stamp;
}

struct stamp stamp_times(const struct tasklist *list, const struct task *task)
{
    return stamp_tree(list, task->input, false);
}

/* Hashes a row as a sum over its cells, so that no moved, respelled or added empty column changes
 * it. */
static struct stamp stamp_row(const struct tasklist *list, const struct task *task)
{
    uint64_t hash = 0;
    for (size_t i = 0; task->cells && i < list->columns.count; i++) {
        AUTO(str_free) char *name = task_column_key(list->columns.items[i]);
        if (task->cells[i][0])
            hash += hash_text(hash_text(0, name), task->cells[i]);
    }
    return (struct stamp){.hash = hash | 1};
}

struct stamp stamp_take(const struct tasklist *list, const struct task *task)
{
    switch (task->kind) {
    case TASK_FILE:
        return stamp_file(task->input);
    case TASK_DIR:
        return stamp_tree(list, task->input, true);
    case TASK_PIECE:
        return task->piece ? (struct stamp){piece_bytes(task->piece), .hash = task->piece->hash}
                           : (struct stamp){0};
    case TASK_ROW:
        return stamp_row(list, task);
    default:
        return (struct stamp){
            .hash = str_equal(task->id, task->input) ? 0 : hash_text(0, task->input) | 1};
    }
}

bool stamp_is_from_list(const struct task *task)
{
    return task->kind == TASK_ROW || task->piece;
}

bool stamp_changed(const struct tasklist *list, const struct task *task, const struct stamp *then)
{
    if (!then->hash)
        return false;
    if (task->kind == TASK_FILE || task->kind == TASK_DIR) {
        struct stamp quick = task->kind == TASK_DIR
                                 ? stamp_times(list, task)
                                 : (struct stamp){task->size_bytes, task->mtime_ns, 0};
        if (quick.size_bytes != then->size_bytes)
            return true;
        if (quick.mtime_ns == then->mtime_ns)
            return false;
    }
    uint64_t now = stamp_take(list, task).hash;
    return now && now != then->hash;
}
