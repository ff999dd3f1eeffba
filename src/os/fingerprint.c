#include "os/fingerprint.h"

#include <fcntl.h>
#include <fts.h>
#include <glob.h>
#include <math.h>
#include <pthread.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/map.h"
#include "os/file.h"
#include "os/fs_info.h"
#include "os/index_files.h"

enum { PIECE_BYTES = 1 << 16, SAMPLED_PIECES = 64, RECENT_PATHS = 4096, TREE_REST_FACTOR = 20 };

static const struct fingerprint missing = {.size_bytes = -1};

/* What is remembered of a path that is shared, or that was costly to hash. */
struct remembered_file {
    struct fingerprint seen;   /* at the last look; its hash is not set */
    struct fingerprint hashed; /* when it was last read */
    double good_until_s;       /* `seen` may be used again until then */
    bool being_hashed;
};

struct fingerprinter {
    char *work_dir, *run_dir; /* the first is "" for our own */
    bool once, on_nfs;
    uint64_t recent[RECENT_PATHS]; /* hashes of paths, to notice those that tasks share */

    pthread_mutex_t lock; /* guards what follows */
    pthread_cond_t hashed;
    struct arena arena;
    struct remembered_file **files;
    size_t file_count;
    struct map index;
};

struct fingerprinter *fingerprinter_new(const char *work_dir, const char *run_dir, bool once)
{
    struct fingerprinter *self = xmalloc(sizeof *self);
    struct fs_info where;
    *self = (struct fingerprinter){.work_dir = str_dup(str_equal(work_dir, ".") ? "" : work_dir),
                                   .run_dir = str_dup(run_dir),
                                   .once = once,
                                   .on_nfs = fs_info_read(work_dir, &where) && where.is_nfs,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .hashed = PTHREAD_COND_INITIALIZER};
    return self;
}

void fingerprinter_free(struct fingerprinter *self)
{
    if (!self)
        return;
    map_free(&self->index);
    arena_free(&self->arena);
    free(self->files);
    free(self->work_dir);
    free(self->run_dir);
    free(self);
}

static uint64_t hash_text(uint64_t seed, const char *text)
{
    return XXH3_64bits_withSeed(text, strlen(text), seed);
}

static bool was_recent(struct fingerprinter *self, const char *path)
{
    uint64_t hash = hash_text(0, path);
    return __atomic_exchange_n(&self->recent[hash % RECENT_PATHS], hash, __ATOMIC_RELAXED) == hash;
}

/* Needs the lock. NULL if the path is new and not to be added. */
static struct remembered_file *recall(struct fingerprinter *self, const char *path, bool add)
{
    uint32_t at = map_get(&self->index, path);
    if (at != MAP_MISSING)
        return self->files[at];
    if (!add)
        return NULL;
    map_add(&self->index, arena_dup(&self->arena, path), (uint32_t)self->file_count);
    return *ARRAY_PUSH(self->files, self->file_count) =
               arena_alloc(&self->arena, sizeof(struct remembered_file));
}

char *fingerprinter_path(const struct fingerprinter *self, const struct dependency *dep)
{
    return path_join(dep->role == ROLE_STAGE ? self->run_dir : self->work_dir, dep->path);
}

void fingerprinter_seed(struct fingerprinter *self, const struct dep_list *known)
{
    for (size_t i = 0; i < known->count; i++) {
        AUTO(str_free) char *path = fingerprinter_path(self, &known->items[i]);
        recall(self, path, true)->hashed = known->items[i].print;
    }
}

void fingerprinter_look_afresh(struct fingerprinter *self)
{
    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; i < self->file_count; i++)
        self->files[i]->good_until_s = 0;
    pthread_mutex_unlock(&self->lock);
}

/* Timestamps advance in ticks: of 10 ms at most, or of 2 s where they have no fraction. */
static bool is_within_a_tick(struct statx_timestamp time)
{
    double age_s = clock_wall_s() - (double)time.tv_sec - time.tv_nsec / 1e9;
    return fabs(age_s) < (time.tv_nsec ? 0.012 : 2);
}

/* The mark leaves out the device, whose number differs between the hosts that mount it. */
static struct fingerprint stat_file(int dir, const char *path, int flags, bool *is_dir)
{
    struct statx st;
    bool found = statx(dir, path, flags | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &st) == 0;
    *is_dir = found && S_ISDIR(st.stx_mode);
    if (!found || !S_ISREG(st.stx_mode))
        return missing;
    uint64_t mtime_ns = (uint64_t)st.stx_mtime.tv_sec * 1000000000 + st.stx_mtime.tv_nsec;
    uint64_t ctime_ns = (uint64_t)st.stx_ctime.tv_sec * 1000000000 + st.stx_ctime.tv_nsec;
    uint64_t parts[] = {st.stx_size, st.stx_ino, mtime_ns, (uint64_t)st.stx_ctime.tv_sec,
                        st.stx_ctime.tv_nsec};
    uint32_t attributes[] = {st.stx_mode, st.stx_uid, st.stx_gid, st.stx_nlink};
    uint64_t mark = XXH3_64bits(parts, sizeof parts) | 1;
    struct fingerprint print = {(int64_t)st.stx_size,
                                (int64_t)mtime_ns,
                                st.stx_ino,
                                .mark = is_within_a_tick(st.stx_ctime) ? 0 : mark,
                                .ctime_ns = (int64_t)ctime_ns,
                                .attributes = XXH3_64bits(attributes, sizeof attributes)};
    if (print.size_bytes > FINGERPRINT_WHOLE_BYTES) {
        print.large = mark;
        print.large_written = XXH3_64bits(parts, 3 * sizeof *parts);
        print.large_attributes = print.attributes;
    }
    return print;
}

/* Makes an NFS client notice that a name in the path now means another file or directory. One
 * that looks only once can afford this for every directory on the way, wherever a link may lead. */
static void refresh_directory(struct fingerprinter *self, const char *path)
{
    if (!self->once && !self->on_nfs && path[0] != '/')
        return;
    AUTO(str_free) char *dir = path_dir(path);
    bool is_dir;
    if (self->once && (str_equal(dir, path) || was_recent(self, dir)))
        return;
    if (self->once)
        refresh_directory(self, dir);
    stat_file(AT_FDCWD, dir, 0, &is_dir);
}

/* Of the first `size` bytes; 0 if they cannot be read. For a file that is hashed whole, this is
 * the hash that format 1 has for an input. */
static uint64_t hash_content(int fd, int64_t size)
{
    char piece[PIECE_BYTES];
    int64_t pieces = (size + PIECE_BYTES - 1) / PIECE_BYTES;
    int64_t count = size > FINGERPRINT_WHOLE_BYTES ? SAMPLED_PIECES : pieces;
    uint64_t hash = (uint64_t)size;
    for (int64_t i = 0; i < count; i++) {
        int64_t offset = (count > 1 ? i * (pieces - 1) / (count - 1) : 0) * PIECE_BYTES;
        size_t wanted = (size_t)MIN(size - offset, PIECE_BYTES), done = 0;
        for (ssize_t got = 1; done < wanted && got; done += (size_t)got)
            if ((got = pread(fd, piece + done, wanted - done, offset + (int64_t)done)) < 0)
                return 0;
        hash = XXH64(piece, done, hash);
    }
    return hash | 1;
}

static int open_to_read(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

static struct fingerprint read_file(const char *path, struct fingerprint seen)
{
    AUTO(fd_close) int fd = open_to_read(path);
    bool is_dir;
    struct fingerprint print = fd < 0 ? seen : stat_file(fd, "", AT_EMPTY_PATH, &is_dir);
    if (fd >= 0 && print.size_bytes >= 0)
        print.hash = hash_content(fd, print.size_bytes);
    return print;
}

/* Adds the hash to what was seen of a file. Threads that want the same one wait for the first. */
static struct fingerprint hash_file(struct fingerprinter *self, const char *path,
                                    struct fingerprint seen, bool shared)
{
    pthread_mutex_lock(&self->lock);
    struct remembered_file *file =
        recall(self, path, shared || self->once || seen.size_bytes > 16 * PIECE_BYTES);
    while (file && file->being_hashed)
        pthread_cond_wait(&self->hashed, &self->lock);
    bool is_known = file && seen.mark && file->hashed.mark == seen.mark && file->hashed.hash;
    if (is_known)
        seen.hash = file->hashed.hash;
    else if (file)
        file->being_hashed = true;
    pthread_mutex_unlock(&self->lock);
    if (is_known)
        return seen;

    struct fingerprint print = read_file(path, seen);
    if (file) {
        pthread_mutex_lock(&self->lock);
        file->hashed = print;
        file->being_hashed = false;
        pthread_cond_broadcast(&self->hashed);
        pthread_mutex_unlock(&self->lock);
    }
    return print;
}

/* A directory or glob is the sum of its files, so their order does not matter. */
struct tree_sum {
    struct fingerprinter *self;
    bool with_content, shared, skips_indexes;
    struct file_hashes *files;
    struct fingerprint sum;
    bool has_new_file;
    struct dep_list *list; /* or NULL: gets each file, with its name in the arena */
    struct arena *arena;
};

static void add_file(struct tree_sum *tree, const char *path, const char *name)
{
    bool is_dir;
    struct stat link;
    struct fingerprint file = stat_file(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, &is_dir);
    if (file.size_bytes < 0 && !is_dir && lstat(path, &link) == 0) {
        /* A link that is replaced and put back shows only in its own ctime. */
        uint64_t ctime_ns = (uint64_t)link.st_ctim.tv_sec * 1000000000 + link.st_ctim.tv_nsec;
        file = stat_file(AT_FDCWD, path, 0, &is_dir);
        tree->sum.ctime_ns ^= file.size_bytes < 0 ? 0 : (int64_t)(hash_text(ctime_ns, path) >> 12);
    }
    if (file.size_bytes < 0 || (tree->skips_indexes && index_files_is_beside_its_file(path)))
        return;
    if (tree->with_content)
        file = hash_file(tree->self, path, file, tree->shared);
    uint64_t hash = hash_text(file.hash, name);
    tree->sum.size_bytes += MAX(file.size_bytes, 0);
    tree->sum.mtime_ns ^= (int64_t)(hash_text((uint64_t)file.mtime_ns, name) >> 12);
    tree->sum.ctime_ns ^= (int64_t)(hash_text((uint64_t)file.ctime_ns, name) >> 12);
    tree->sum.attributes += hash_text(file.attributes, name);
    tree->sum.mark += hash_text(file.mark, name);
    tree->sum.hash += hash;
    if (file.large) {
        tree->sum.large += hash_text(file.large, name);
        tree->sum.large_written += hash_text(file.large_written, name);
        tree->sum.large_attributes += hash_text(file.large_attributes, name);
    }
    tree->has_new_file |= !file.mark;
    if (tree->files)
        *ARRAY_PUSH(tree->files->items, tree->files->count) = hash;
    if (tree->list)
        *ARRAY_PUSH(tree->list->items, tree->list->count) =
            (struct dependency){arena_dup(tree->arena, name), .print = file};
}

/* `skip` is how much of each path is no part of the file's name. */
static void add_tree(struct tree_sum *tree, char *root, size_t skip)
{
    struct stat run_dir;
    bool has_run_dir = stat(tree->self->run_dir, &run_dir) == 0;
    FTS *walk = fts_open((char *[]){root, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_F)
            add_file(tree, entry->fts_path, entry->fts_path + skip);
        else if (entry->fts_info == FTS_D && entry->fts_level != FTS_ROOTLEVEL &&
                 (str_equal(entry->fts_name, "__pycache__") ||
                  (has_run_dir && file_is_same(entry->fts_statp, &run_dir))))
            fts_set(walk, entry, FTS_SKIP);
    }
    if (walk)
        fts_close(walk);
}

static bool add_matches(struct tree_sum *tree, const char *pattern, bool only_files)
{
    AUTO(strbuf_free) struct strbuf whole = {0};
    const char *dir = *pattern == '/' ? "" : tree->self->work_dir;
    for (const char *at = dir; *at; at++)
        strbuf_printf(&whole, "%s%c%s", strchr("*?[{\\", *at) ? "\\" : "", *at, at[1] ? "" : "/");
    strbuf_puts(&whole, pattern);
    glob_t matches = {0};
    bool found = glob(whole.data, GLOB_NOSORT | GLOB_BRACE, NULL, &matches) == 0;
    size_t skip = *dir ? strlen(dir) + 1 : 0;
    for (size_t i = 0; found && i < matches.gl_pathc; i++) {
        if (only_files)
            add_file(tree, matches.gl_pathv[i], matches.gl_pathv[i] + skip);
        else
            add_tree(tree, matches.gl_pathv[i], skip);
    }
    globfree(&matches);
    return found;
}

static bool may_be_glob(const struct dependency *dep)
{
    return dep->role == ROLE_DECLARED || dep->role == ROLE_GLOB;
}

static bool may_be_tree(const struct dependency *dep)
{
    return dep->role == ROLE_INPUT_DIR || dep->role == ROLE_STAGE || may_be_glob(dep);
}

static struct fingerprint examine(struct fingerprinter *self, const struct dependency *dep,
                                  char *path, struct tree_sum *tree, bool *is_tree)
{
    bool is_dir;
    refresh_directory(self, path);
    struct fingerprint file = stat_file(AT_FDCWD, path, 0, &is_dir);
    *is_tree = may_be_tree(dep) && file.size_bytes < 0;
    if (!*is_tree)
        return file.size_bytes >= 0 && tree->with_content
                   ? hash_file(self, path, file, tree->shared)
                   : file;
    if (is_dir)
        add_tree(tree, path, strlen(path));
    else if (!may_be_glob(dep) || !add_matches(tree, dep->path, dep->role == ROLE_GLOB))
        return missing;
    tree->sum.mark = tree->has_new_file ? 0 : tree->sum.mark | 1;
    tree->sum.hash = tree->with_content ? tree->sum.hash | 1 : 0;
    return tree->sum;
}

static bool is_shared(struct fingerprinter *self, const struct dependency *dep)
{
    return !dep->slot || was_recent(self, dep->path);
}

/* While tasks run, a shared directory is walked for at most a twentieth of the time. An edit that
 * this finds late leaves tasks recorded with the older state, and so stale. */
struct fingerprint fingerprint_peek(struct fingerprinter *self, const struct dependency *dep)
{
    AUTO(str_free) char *path = fingerprinter_path(self, dep);
    struct tree_sum tree = {self, .skips_indexes = dep->role == ROLE_STAGE};
    bool is_tree;
    if (self->once ? !is_shared(self, dep) : dep->slot || !may_be_glob(dep))
        return examine(self, dep, path, &tree, &is_tree);

    AUTO(str_free) char *key = may_be_glob(dep) ? str_printf("\n%s", path) : NULL;
    double began_s = clock_now_s();
    pthread_mutex_lock(&self->lock);
    struct remembered_file *file = recall(self, key ?: path, true);
    struct remembered_file last = *file;
    pthread_mutex_unlock(&self->lock);
    if (began_s < last.good_until_s)
        return last.seen;
    struct fingerprint seen = examine(self, dep, path, &tree, &is_tree);
    double now_s = clock_now_s(), rest_s = TREE_REST_FACTOR * (now_s - began_s);
    pthread_mutex_lock(&self->lock);
    file->seen = seen;
    file->good_until_s = self->once ? INFINITY : is_tree && rest_s > 0.1 ? now_s + rest_s : 0;
    pthread_mutex_unlock(&self->lock);
    return seen;
}

static struct fingerprint take_seen(struct fingerprinter *self, const struct dependency *dep,
                                    struct fingerprint seen, bool shared, struct file_hashes *files)
{
    AUTO(str_free) char *path = fingerprinter_path(self, dep);
    if (seen.size_bytes < 0)
        return seen;
    if (!may_be_tree(dep))
        return hash_file(self, path, seen, shared);

    pthread_mutex_lock(&self->lock);
    struct remembered_file *whole = files ? NULL : recall(self, path, shared);
    struct fingerprint print = whole ? whole->hashed : missing;
    pthread_mutex_unlock(&self->lock);
    if (seen.mark && print.mark == seen.mark && print.hash) {
        seen.hash = print.hash;
        return seen;
    }
    struct tree_sum tree = {self, true, shared, dep->role == ROLE_STAGE, .files = files};
    bool is_tree;
    print = examine(self, dep, path, &tree, &is_tree);
    pthread_mutex_lock(&self->lock);
    if (whole)
        whole->hashed = print;
    pthread_mutex_unlock(&self->lock);
    return print;
}

struct fingerprint fingerprint_take(struct fingerprinter *self, const struct dependency *dep,
                                    struct file_hashes *files)
{
    struct fingerprint seen = fingerprint_peek(self, dep);
    return take_seen(self, dep, seen, seen.size_bytes >= 0 && is_shared(self, dep), files);
}

void fingerprint_list_files(struct fingerprinter *self, const struct dependency *dir,
                            struct dep_list *files, struct arena *arena)
{
    AUTO(str_free) char *path = fingerprinter_path(self, dir);
    struct tree_sum tree = {self, true, .skips_indexes = dir->role == ROLE_STAGE, .list = files,
                            .arena = arena};
    add_tree(&tree, path, strlen(path) - strlen(dir->path));
    for (size_t i = 0; i < files->count; i++) {
        files->items[i].role = dir->role == ROLE_STAGE ? ROLE_STAGE : ROLE_NAMED;
        files->items[i].slot = dir->slot;
    }
}

static bool has_mark_of(const struct fingerprint *seen, const struct fingerprint *then)
{
    return seen->mark && seen->mark == then->mark;
}

struct fingerprint fingerprint_update(struct fingerprinter *self, const struct dependency *dep,
                                      struct file_hashes *files)
{
    struct fingerprint seen = fingerprint_peek(self, dep);
    if (!has_mark_of(&seen, &dep->print))
        return take_seen(self, dep, seen, !dep->slot, files);
    seen.hash = dep->print.hash;
    return seen;
}

static bool is_hashed(struct fingerprinter *self, const struct dependency *dep,
                      const struct fingerprint *seen)
{
    AUTO(str_free) char *path = fingerprinter_path(self, dep);
    pthread_mutex_lock(&self->lock);
    const struct remembered_file *file = recall(self, path, false);
    bool hashed = file && !file->being_hashed && has_mark_of(seen, &file->hashed);
    pthread_mutex_unlock(&self->lock);
    return hashed;
}

bool fingerprint_if_quick(struct fingerprinter *self, const struct dependency *dep,
                          struct fingerprint *print)
{
    if (self->on_nfs || may_be_tree(dep))
        return false;
    struct fingerprint seen = fingerprint_peek(self, dep);
    if (has_mark_of(&seen, &dep->print))
        seen.hash = dep->print.hash;
    else if (seen.size_bytes <= PIECE_BYTES || is_hashed(self, dep, &seen))
        seen = take_seen(self, dep, seen, seen.size_bytes >= 0 && is_shared(self, dep), NULL);
    else
        return false;
    *print = seen;
    return true;
}

enum file_state fingerprint_compare(struct fingerprinter *self, const struct dependency *dep)
{
    const struct fingerprint *then = &dep->print;
    struct fingerprint now = fingerprint_peek(self, dep);
    if (has_mark_of(&now, then))
        return FILE_SAME;
    if (now.size_bytes == then->size_bytes)
        now = take_seen(self, dep, now, !dep->slot, NULL);
    if (now.size_bytes < 0)
        return FILE_MISSING;
    if (now.size_bytes != then->size_bytes || (now.hash && now.hash != then->hash))
        return FILE_DIFFERENT;
    if (!now.hash) /* like a missing file, one that cannot be read shows no change */
        return FILE_MISSING;
    /* A chmod or a hard link explains a new ctime. Nothing else does, since an mtime can be set. */
    bool got_attributes =
        now.large_written == then->large_written && now.large_attributes != then->large_attributes;
    return now.large == then->large || got_attributes ? FILE_TOUCHED : FILE_UNVERIFIED;
}

bool fingerprint_is_prefix(struct fingerprinter *self, const struct dependency *dep)
{
    AUTO(str_free) char *path = fingerprinter_path(self, dep);
    AUTO(fd_close) int fd = open_to_read(path);
    return fd >= 0 && hash_content(fd, dep->print.size_bytes) == dep->print.hash;
}
