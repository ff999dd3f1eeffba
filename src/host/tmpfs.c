#include "host/tmpfs.h"

#include <fcntl.h>
#include <ftw.h>
#include <math.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/compare.h"
#include "base/show.h"
#include "os/file.h"
#include "os/open_files.h"

/* Counting gets one part in so many of the time. While the host's total of shared memory stands
 * still, which takes one system call to see, it is done only every QUIET_GAP_S. */
enum { RATION = 20, QUIET_GAP_S = 2, MAX_CLOSED_FILES = 1024, WALK_FDS = 4 };

struct tmpfs_file {
    dev_t device;
    ino_t inode;
    int64_t bytes, earlier_bytes; /* the second were there before the task */
    char *path;                   /* NULL in the scratch space, where each count finds it anew */
};

struct tmpfs_files {
    struct tmpfs_file *items;
    size_t count;
};

struct tmpfs_device {
    dev_t number;
    bool in_memory;
};

struct tmpfs {
    const char *scratch;
    double began_s; /* on the clock that stamps files */
    struct tmpfs_device *devices;
    size_t device_count;

    /* The last count, and how things stood then. */
    struct tmpfs_files files; /* sorted */
    int64_t unmapped_bytes, host_bytes, shared_bytes;
    double counted_s, cost_s;
    double due_s; /* of the next, if one has been put off */
};

static void files_free(struct tmpfs_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        free(files->items[i].path);
    free(files->items);
    *files = (struct tmpfs_files){0};
}

static int by_identity(const void *left, const void *right)
{
    const struct tmpfs_file *a = left, *b = right;
    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    return COMPARE(a->inode, b->inode);
}

static const struct tmpfs_file *files_find(const struct tmpfs_files *files, dev_t device,
                                           ino_t inode)
{
    struct tmpfs_file key = {.device = device, .inode = inode};
    return files->count ? bsearch(&key, files->items, files->count, sizeof key, by_identity) : NULL;
}

/* Sorts them, and keeps one entry for each file. */
static void files_sort_unique(struct tmpfs_files *files)
{
    if (!files->count)
        return;
    qsort(files->items, files->count, sizeof *files->items, by_identity);
    size_t kept = 1;
    for (size_t i = 1; i < files->count; i++) {
        if (by_identity(&files->items[kept - 1], &files->items[i]))
            files->items[kept++] = files->items[i];
        else
            free(files->items[i].path);
    }
    files->count = kept;
}

static int64_t host_shared_bytes(void)
{
    struct sysinfo host;
    return sysinfo(&host) == 0 ? (int64_t)host.sharedram * host.mem_unit : 0;
}

struct tmpfs *tmpfs_open(void)
{
    return xcalloc(1, sizeof(struct tmpfs));
}

void tmpfs_close(struct tmpfs *tmpfs)
{
    files_free(&tmpfs->files);
    free(tmpfs->devices);
    free(tmpfs);
}

void tmpfs_begin(struct tmpfs *tmpfs, bool used_worker)
{
    files_free(&tmpfs->files);
    if (used_worker) {
        if (tmpfs->unmapped_bytes)
            tmpfs->counted_s = 0;
        tmpfs->unmapped_bytes = 0;
        return;
    }
    free(tmpfs->devices);
    *tmpfs = (struct tmpfs){
        .began_s = clock_read_s(CLOCK_REALTIME_COARSE),
        .host_bytes = host_shared_bytes(),
        .counted_s = clock_now_s(),
        .due_s = INFINITY,
    };
}

void tmpfs_add_scratch(struct tmpfs *tmpfs, const char *scratch)
{
    tmpfs->scratch = scratch;
}

/* From the process's mounts, since statfs would wait for a file server that is down. */
static bool is_mounted_tmpfs(pid_t pid, dev_t device)
{
    AUTO(str_free) char *path = str_printf("/proc/%d/mountinfo", pid);
    AUTO(str_free) char *number = str_printf(" %u:%u /", major(device), minor(device));
    AUTO(stream_close) FILE *mounts = fopen(path, "re");
    AUTO(str_free) char *line = NULL;
    for (size_t size = 0; mounts && getline(&line, &size, mounts) > 0;)
        if (strstr(line, number))
            return strstr(line, " - tmpfs ") || strstr(line, " - ramfs ");
    return false;
}

static bool is_in_memory(struct tmpfs *tmpfs, pid_t pid, const struct open_file *file)
{
    if (major(file->device))
        return false;
    for (size_t i = 0; i < tmpfs->device_count; i++)
        if (tmpfs->devices[i].number == file->device)
            return tmpfs->devices[i].in_memory;
    bool in_memory = str_starts(file->path, "/memfd:") || is_mounted_tmpfs(pid, file->device);
    *ARRAY_PUSH(tmpfs->devices, tmpfs->device_count) =
        (struct tmpfs_device){file->device, in_memory};
    return in_memory;
}

static void add_open(struct tmpfs *tmpfs, pid_t pid, struct tmpfs_files *found)
{
    AUTO(open_files_free) struct open_files open = {0};
    open_files_add_open(&open, pid);
    for (size_t i = 0; i < open.count; i++) {
        struct open_file *file = &open.items[i];
        const struct tmpfs_file *known = files_find(&tmpfs->files, file->device, file->inode);
        bool is_older = file->made_s < tmpfs->began_s;
        if ((!known && !file->writable && is_older) || !is_in_memory(tmpfs, pid, file))
            continue;
        int64_t earlier_bytes = known ? known->earlier_bytes : is_older ? file->bytes : 0;
        /* What it only reads may be another task's, and counts no longer than it is open. */
        char *path = file->writable ? STEAL(file->path) : NULL;
        *ARRAY_PUSH(found->items, found->count) =
            (struct tmpfs_file){file->device, file->inode, file->bytes, earlier_bytes, path};
    }
}

static void add_remembered(const struct tmpfs_files *known, struct tmpfs_files *found)
{
    size_t left = MAX_CLOSED_FILES;
    for (size_t i = 0; i < known->count && left; i++) {
        struct tmpfs_file file = known->items[i];
        struct stat st;
        if (!file.path || lstat(file.path, &st) != 0 || st.st_dev != file.device ||
            st.st_ino != file.inode)
            continue;
        file.bytes = st.st_blocks * S_BLKSIZE;
        file.path = str_dup(file.path);
        *ARRAY_PUSH(found->items, found->count) = file;
        left--;
    }
}

static struct tmpfs_files *walked; /* nftw passes no context */

static int add_walked(const char *path, const struct stat *st, int type, struct FTW *walk)
{
    (void)path, (void)walk;
    if (type == FTW_F && st->st_blocks)
        *ARRAY_PUSH(walked->items, walked->count) =
            (struct tmpfs_file){st->st_dev, st->st_ino, .bytes = st->st_blocks * S_BLKSIZE};
    return 0;
}

static void add_scratch(const char *scratch, struct tmpfs_files *found)
{
    walked = found;
    nftw(scratch, add_walked, WALK_FDS, FTW_PHYS | FTW_MOUNT);
    walked = NULL;
}

/* How much of the files the tree's figures hold already. What a process has unmapped since the
 * look is still in those figures, and may have been theirs. */
static int64_t count_mapped(const struct tmpfs_files *files, const struct tree *tree)
{
    int64_t shares = 0, largest = 0;
    for (size_t i = 0; i < tree_count(tree); i++) {
        const struct tree_member *member = tree_at(tree, i);
        if (!member->shared_bytes)
            continue;
        AUTO(open_files_free) struct open_files mapped = {0};
        char status[PROC_TEXT_BYTES];
        open_files_add_mapped(&mapped, member->live_thread, true);
        proc_read_status(member->live_thread, status);
        int64_t own = MAX(member->shared_bytes - proc_field(status, "RssShmem", 0), 0);
        shares += own;
        for (size_t k = 0; k < mapped.count; k++) {
            if (!files_find(files, mapped.items[k].device, mapped.items[k].inode))
                continue;
            own += mapped.items[k].bytes;
            shares += mapped.items[k].share_bytes;
        }
        largest = MAX(largest, own);
    }
    return MAX(shares, largest);
}

static void count(struct tmpfs *tmpfs, const struct tree *tree)
{
    struct tmpfs_files found = {0};
    add_remembered(&tmpfs->files, &found);
    for (size_t i = 0; i < tree_count(tree); i++)
        add_open(tmpfs, tree_at(tree, i)->live_thread, &found);
    if (tmpfs->scratch)
        add_scratch(tmpfs->scratch, &found);
    files_sort_unique(&found);
    files_free(&tmpfs->files);
    tmpfs->files = found;

    int64_t bytes = 0;
    for (size_t i = 0; i < found.count; i++)
        bytes += MAX(found.items[i].bytes - found.items[i].earlier_bytes, 0);
    tmpfs->unmapped_bytes = bytes ? MAX(bytes - count_mapped(&found, tree), 0) : 0;
}

int64_t tmpfs_unmapped_bytes(struct tmpfs *tmpfs, const struct tree *tree, int64_t room_bytes,
                             double now_s)
{
    int64_t host_bytes = host_shared_bytes(), shared_bytes = 0;
    for (size_t i = 0; i < tree_count(tree); i++)
        shared_bytes += tree_at(tree, i)->shared_bytes;
    bool changed = llabs(host_bytes - tmpfs->host_bytes) > MIB ||
                   llabs(shared_bytes - tmpfs->shared_bytes) > MIB;
    /* Pages that were mapped since the last count are in the tree's figures now. */
    int64_t older = MAX(tmpfs->unmapped_bytes - MAX(shared_bytes - tmpfs->shared_bytes, 0), 0);
    tmpfs->due_s = tmpfs->counted_s + MAX(tmpfs->cost_s * RATION, changed ? 0 : QUIET_GAP_S);
    if (now_s < tmpfs->due_s && (!older || older <= room_bytes))
        return older;

    double before_s = clock_read_s(CLOCK_THREAD_CPUTIME_ID);
    count(tmpfs, tree);
    /* A count takes time, and may have found both a file and the one that replaced it. */
    if (tmpfs->unmapped_bytes > MAX(room_bytes, 0))
        count(tmpfs, tree);
    tmpfs->cost_s = clock_read_s(CLOCK_THREAD_CPUTIME_ID) - before_s;
    tmpfs->counted_s = clock_now_s();
    tmpfs->due_s = INFINITY;
    tmpfs->host_bytes = host_bytes;
    tmpfs->shared_bytes = shared_bytes;
    return tmpfs->unmapped_bytes;
}

bool tmpfs_is_due(const struct tmpfs *tmpfs, double now_s)
{
    return now_s >= tmpfs->due_s;
}
