#include "host/task_cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/show.h"
#include "os/cgroup.h"
#include "os/file.h"
#include "os/proc.h"

#define CLEAN_CURRENT_BYTES MIB
#define CLEAN_PEAK_BYTES (4 * MIB)

struct task_cgroup {
    char *path;                     /* NULL where the pool has no cgroup to put it in */
    int dir_fd, events_fd, stat_fd; /* -1 while the directory does not exist */
    int64_t limit_bytes, ceiling_bytes;
    int64_t max_cache_bytes, refaulted_bytes;
};

struct task_cgroup *task_cgroup_open(const char *parent)
{
    struct task_cgroup *self = xmalloc(sizeof *self);
    *self = (struct task_cgroup){.dir_fd = -1, .events_fd = -1, .stat_fd = -1};
    if (parent)
        self->path = str_printf("%s/task.%d", parent, getpid());
    return self;
}

static void remove_cgroup(struct task_cgroup *self)
{
    if (self->dir_fd < 0)
        return;
    fd_close(&self->dir_fd);
    fd_close(&self->events_fd);
    fd_close(&self->stat_fd);
    cgroup_destroy(self->path);
}

int task_cgroup_prepare(struct task_cgroup *self)
{
    self->max_cache_bytes = self->refaulted_bytes = 0;
    if (self->dir_fd >= 0)
        return self->dir_fd;
    if (!self->path || mkdir(self->path, 0755) != 0)
        return -1;
    self->limit_bytes = self->ceiling_bytes = 0;
    self->dir_fd = open(self->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    self->events_fd = openat(self->dir_fd, "memory.events", O_RDONLY | O_CLOEXEC);
    self->stat_fd = openat(self->dir_fd, "memory.stat", O_RDONLY | O_CLOEXEC);
    char text[PROC_TEXT_BYTES];
    if (!proc_read_fd(self->events_fd, text) || self->stat_fd < 0) {
        remove_cgroup(self);
        return -1;
    }
    /* Either may be absent: there is no swap to forbid, or the supervisor kills the rest. */
    proc_write_at(self->dir_fd, "memory.swap.max", "0");
    proc_write_at(self->dir_fd, "memory.oom.group", "1");
    return self->dir_fd;
}

static bool write_limit(const struct task_cgroup *self, const char *name, int64_t bytes)
{
    char number[24];
    snprintf(number, sizeof number, "%" PRId64, bytes);
    return proc_write_at(self->dir_fd, name, bytes ? number : "max");
}

bool task_cgroup_set_limit(struct task_cgroup *self, int64_t limit_bytes, int64_t ceiling_bytes)
{
    if (!limit_bytes || ceiling_bytes < limit_bytes)
        ceiling_bytes = limit_bytes;
    if (limit_bytes == self->limit_bytes && ceiling_bytes == self->ceiling_bytes)
        return true;
    self->limit_bytes = limit_bytes;
    self->ceiling_bytes = ceiling_bytes;
    return write_limit(self, "memory.max", ceiling_bytes) &&
           write_limit(self, "memory.high", ceiling_bytes > limit_bytes ? limit_bytes : 0);
}

static int64_t read_number(const struct task_cgroup *self, const char *name)
{
    char text[PROC_TEXT_BYTES];
    proc_read_at(self->dir_fd, name, text);
    return strtoll(text, NULL, 10);
}

/* Whether the task needs more memory. Page cache counts only if it is read back as fast as it is
 * dropped, as with random access to a mapped index. */
static bool is_at_limit(struct task_cgroup *self, const char *stat, int64_t cache_bytes)
{
    int64_t refaults = proc_field(stat, "workingset_refault_file", 0);
    int64_t refaulted = refaults * getpagesize() - self->refaulted_bytes;
    bool thrashes = refaulted > 4 * self->limit_bytes &&
                    proc_field(stat, "file_mapped", 0) > self->limit_bytes / 2;
    if (thrashes)
        self->refaulted_bytes += refaulted;
    return thrashes ||
           read_number(self, "memory.current") - cache_bytes > self->limit_bytes / 16 * 15;
}

int task_cgroup_events_fd(const struct task_cgroup *self)
{
    return self->events_fd;
}

struct task_cgroup_reading task_cgroup_read(struct task_cgroup *self)
{
    char events[PROC_TEXT_BYTES], stat[PROC_TEXT_BYTES];
    proc_read_fd(self->events_fd, events);
    proc_read_fd(self->stat_fd, stat);
    int64_t shared = proc_field(stat, "shmem", 0);
    int64_t cache = proc_field(stat, "file", 0) - shared + proc_field(stat, "slab_reclaimable", 0);
    self->max_cache_bytes = MAX(self->max_cache_bytes, cache);
    return (struct task_cgroup_reading){
        .use_bytes = proc_field(stat, "anon", 0) + shared,
        .at_limit = self->ceiling_bytes > self->limit_bytes && proc_field(events, "high", 0) &&
                    is_at_limit(self, stat, cache),
        .killed = proc_field(events, "oom_kill", 0) > 0,
        .by_own_limit = proc_field(events, "oom", 0) > 0,
    };
}

bool task_cgroup_was_left_by(const struct task_cgroup *self, pid_t pid)
{
    char text[PROC_TEXT_BYTES];
    return proc_read(pid, "cgroup", text) && !strstr(text, path_base(self->path));
}

int64_t task_cgroup_peak_bytes(const struct task_cgroup *self)
{
    int64_t peak = read_number(self, "memory.peak");
    return peak > CLEAN_PEAK_BYTES ? MAX(peak - self->max_cache_bytes, 0) : 0;
}

void task_cgroup_release(struct task_cgroup *self)
{
    char events[PROC_TEXT_BYTES];
    if (self->dir_fd >= 0 &&
        (!proc_read_fd(self->events_fd, events) || strpbrk(events, "123456789") ||
         read_number(self, "memory.peak") > CLEAN_PEAK_BYTES ||
         read_number(self, "memory.current") > CLEAN_CURRENT_BYTES))
        remove_cgroup(self);
}

void task_cgroup_close(struct task_cgroup *self)
{
    remove_cgroup(self);
    free(self->path);
    free(self);
}
