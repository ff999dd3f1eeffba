#include "host/cage.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/show.h"
#include "host/proc.h"

#define CLEAN_CURRENT_BYTES MIB
#define CLEAN_PEAK_BYTES (4 * MIB)

void cage_init(struct cage *cage, const char *parent)
{
    *cage = (struct cage){.dir_fd = -1, .events_fd = -1, .stat_fd = -1};
    if (parent)
        cage->path = str_printf("%s/task.%d", parent, getpid());
}

static void remove_dirs(const char *path)
{
    DIR *dir = rmdir(path) == 0 ? NULL : opendir(path);
    if (!dir)
        return;
    for (struct dirent *entry; (entry = readdir(dir));) {
        AUTO(str_free) char *below = path_join(path, entry->d_name);
        if (entry->d_type == DT_DIR && entry->d_name[0] != '.')
            remove_dirs(below);
    }
    closedir(dir);
    rmdir(path);
}

void cage_destroy(const char *path)
{
    if (rmdir(path) == 0)
        return;
    AUTO(str_free) char *kill_file = path_join(path, "cgroup.kill");
    proc_write_at(AT_FDCWD, kill_file, "1");
    remove_dirs(path);
}

static void remove_cage(struct cage *cage)
{
    if (cage->dir_fd < 0)
        return;
    fd_close(&cage->dir_fd);
    fd_close(&cage->events_fd);
    fd_close(&cage->stat_fd);
    cage_destroy(cage->path);
}

bool cage_enter(struct cage *cage)
{
    cage->most_cache_bytes = cage->refaulted_bytes = 0;
    if (cage->dir_fd >= 0)
        return true;
    if (!cage->path || mkdir(cage->path, 0755) != 0)
        return false;
    cage->limit_bytes = cage->ceiling_bytes = 0;
    cage->dir_fd = open(cage->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cage->events_fd = openat(cage->dir_fd, "memory.events", O_RDONLY | O_CLOEXEC);
    cage->stat_fd = openat(cage->dir_fd, "memory.stat", O_RDONLY | O_CLOEXEC);
    char text[PROC_TEXT_BYTES];
    if (!proc_read_fd(cage->events_fd, text) || cage->stat_fd < 0) {
        remove_cage(cage);
        return false;
    }
    /* Either may be absent: there is no swap to forbid, or the supervisor kills the rest. */
    proc_write_at(cage->dir_fd, "memory.swap.max", "0");
    proc_write_at(cage->dir_fd, "memory.oom.group", "1");
    return true;
}

static bool write_limit(const struct cage *cage, const char *name, int64_t bytes)
{
    char number[24];
    snprintf(number, sizeof number, "%" PRId64, bytes);
    return proc_write_at(cage->dir_fd, name, bytes ? number : "max");
}

bool cage_set_limit(struct cage *cage, int64_t limit_bytes, int64_t ceiling_bytes)
{
    if (!limit_bytes || ceiling_bytes < limit_bytes)
        ceiling_bytes = limit_bytes;
    if (limit_bytes == cage->limit_bytes && ceiling_bytes == cage->ceiling_bytes)
        return true;
    cage->limit_bytes = limit_bytes;
    cage->ceiling_bytes = ceiling_bytes;
    return write_limit(cage, "memory.max", ceiling_bytes) &&
           write_limit(cage, "memory.high", ceiling_bytes > limit_bytes ? limit_bytes : 0);
}

static int64_t read_number(const struct cage *cage, const char *name)
{
    char text[PROC_TEXT_BYTES];
    proc_read_at(cage->dir_fd, name, text);
    return strtoll(text, NULL, 10);
}

/* Cache filling the cage is no need for more. Cache that is read back as fast as it is dropped,
 * as with random access to a mapped index, is. */
static bool is_at_limit(struct cage *cage, const char *stat, int64_t cache_bytes)
{
    int64_t refaults = proc_field(stat, "workingset_refault_file", 0);
    int64_t refaulted = refaults * getpagesize() - cage->refaulted_bytes;
    bool thrashes = refaulted > 4 * cage->limit_bytes &&
                    proc_field(stat, "file_mapped", 0) > cage->limit_bytes / 2;
    if (thrashes)
        cage->refaulted_bytes += refaulted;
    return thrashes ||
           read_number(cage, "memory.current") - cache_bytes > cage->limit_bytes / 16 * 15;
}

struct cage_reading cage_read(struct cage *cage)
{
    char events[PROC_TEXT_BYTES], stat[PROC_TEXT_BYTES];
    proc_read_fd(cage->events_fd, events);
    proc_read_fd(cage->stat_fd, stat);
    int64_t shared = proc_field(stat, "shmem", 0);
    int64_t cache = proc_field(stat, "file", 0) - shared + proc_field(stat, "slab_reclaimable", 0);
    cage->most_cache_bytes = MAX(cage->most_cache_bytes, cache);
    return (struct cage_reading){
        .use_bytes = proc_field(stat, "anon", 0) + shared,
        .at_limit = cage->ceiling_bytes > cage->limit_bytes && proc_field(events, "high", 0) &&
                    is_at_limit(cage, stat, cache),
        .killed = proc_field(events, "oom_kill", 0) > 0,
        .by_own_limit = proc_field(events, "oom", 0) > 0,
    };
}

int64_t cage_peak_bytes(const struct cage *cage)
{
    int64_t peak = read_number(cage, "memory.peak");
    return peak > CLEAN_PEAK_BYTES ? MAX(peak - cage->most_cache_bytes, 0) : 0;
}

void cage_leave(struct cage *cage)
{
    char events[PROC_TEXT_BYTES];
    if (cage->dir_fd >= 0 &&
        (!proc_read_fd(cage->events_fd, events) || strpbrk(events, "123456789") ||
         read_number(cage, "memory.peak") > CLEAN_PEAK_BYTES ||
         read_number(cage, "memory.current") > CLEAN_CURRENT_BYTES))
        remove_cage(cage);
}

void cage_free(struct cage *cage)
{
    remove_cage(cage);
    str_set(&cage->path, NULL);
}
