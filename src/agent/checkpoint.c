#include "agent/checkpoint.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <fts.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "input/stamp.h"
#include "os/file.h"

struct dated {
    char *name;
    struct timespec modified;
};

static void walk_close(FTS **walk)
{
    if (*walk)
        fts_close(*walk);
}

static FTS *walk_open(const char *path)
{
    return fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
}

static bool matches(const char *name, const struct strvec *globs)
{
    for (size_t i = 0; i < globs->count; i++) {
        const char *glob = globs->items[i];
        glob += str_starts(glob, "{out}/") ? strlen("{out}/") : str_starts(glob, "./") ? 2 : 0;
        if (fnmatch(glob, name, strstr(glob, "**") ? 0 : FNM_PATHNAME | FNM_PERIOD) == 0 ||
            (str_starts(glob, "**/") && fnmatch(glob + 3, name, 0) == 0))
            return true;
    }
    return false;
}

static int compare_age(const void *left, const void *right)
{
    const struct dated *a = left, *b = right;
    if (a->modified.tv_sec != b->modified.tv_sec)
        return a->modified.tv_sec < b->modified.tv_sec ? -1 : 1;
    if (a->modified.tv_nsec != b->modified.tv_nsec)
        return a->modified.tv_nsec < b->modified.tv_nsec ? -1 : 1;
    return strverscmp(a->name, b->name);
}

void checkpoints_find(struct checkpoints *found, const char *dir, const struct strvec *globs)
{
    AUTO(ptr_free) struct dated *all = NULL;
    size_t count = 0, others = 0;
    AUTO(walk_close) FTS *walk = walk_open(dir);
    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        bool usable =
            entry->fts_info == FTS_D || (entry->fts_info == FTS_F && entry->fts_statp->st_size > 0);
        if (!usable || entry->fts_level == FTS_ROOTLEVEL)
            continue;
        const char *name = entry->fts_path + strlen(dir) + 1;
        if (!matches(name, globs)) {
            others += entry->fts_info == FTS_F;
            continue;
        }
        *ARRAY_PUSH(all, count) = (struct dated){str_dup(name), entry->fts_statp->st_mtim};
        fts_set(walk, entry, FTS_SKIP);
    }
    if (count)
        qsort(all, count, sizeof *all, compare_age);
    checkpoints_free(found);
    found->dir = str_dup(dir);
    found->others = others;
    for (size_t i = 0; i < count; i++)
        strvec_take(&found->names, all[i].name);
}

void checkpoints_drop(struct checkpoints *found, size_t index)
{
    char **names = found->names.items;
    free(names[index]);
    memmove(names + index, names + index + 1, (found->names.count-- - index) * sizeof(char *));
}

uint64_t checkpoints_digest(const struct checkpoints *found)
{
    uint64_t digest = 0;
    for (size_t i = 0; i < found->names.count; i++) {
        AUTO(str_free) char *path = path_join(found->dir, found->names.items[i]);
        AUTO(walk_close) FTS *walk = walk_open(path);
        for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
            const char *name = entry->fts_path + strlen(found->dir);
            if (entry->fts_info == FTS_F)
                digest += XXH64(name, strlen(name), stamp_file_hash(entry->fts_path));
        }
    }
    return found->names.count ? digest | 1 : 0;
}

static bool copy_bytes(int from, int to)
{
    /* The kernel's copy can share blocks or stay on the server; not every file system has it. */
    while (copy_file_range(from, NULL, to, NULL, 1 << 30, 0) > 0)
        continue;
    char piece[65536];
    for (ssize_t n; (n = read(from, piece, sizeof piece)) != 0;)
        if (n < 0 || !fd_write_all(to, piece, (size_t)n))
            return false;
    return true;
}

/* Keeps the timestamp, since programs pick their newest checkpoint by it. */
static bool copy_file(const FTSENT *entry, const char *path, struct error *err)
{
    const struct stat *st = entry->fts_statp;
    AUTO(str_free) char *dir = path_dir(path);
    if (!file_make_dirs(dir, err))
        return false;
    AUTO(fd_close) int from = file_open_regular(AT_FDCWD, entry->fts_path, O_RDONLY, 0);
    AUTO(fd_close) int to = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, st->st_mode & 0777);
    if (from >= 0 && to >= 0 && copy_bytes(from, to) &&
        futimens(to, (struct timespec[]){st->st_atim, st->st_mtim}) == 0)
        return true;
    error_write_errno(err, "cannot copy the checkpoint '%s'", entry->fts_path);
    unlink(path); /* half a checkpoint would be taken for a whole one */
    return false;
}

bool checkpoints_copy(const struct checkpoints *found, const char *to_dir, struct error *err)
{
    for (size_t i = 0; i < found->names.count; i++) {
        AUTO(str_free) char *path = path_join(found->dir, found->names.items[i]);
        AUTO(walk_close) FTS *walk = walk_open(path);
        for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
            AUTO(str_free) char *to = path_join(to_dir, entry->fts_path + strlen(found->dir) + 1);
            if ((entry->fts_info == FTS_D && !file_make_dirs(to, err)) ||
                (entry->fts_info == FTS_F && !copy_file(entry, to, err)))
                return false;
            if (entry->fts_info == FTS_DP) {
                const struct stat *st = entry->fts_statp;
                utimensat(AT_FDCWD, to, (struct timespec[]){st->st_atim, st->st_mtim}, 0);
            }
        }
    }
    return true;
}

void checkpoints_free(struct checkpoints *found)
{
    str_set(&found->dir, NULL);
    strvec_free(&found->names);
}
