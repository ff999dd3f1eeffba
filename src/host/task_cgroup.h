/* task_cgroup: the cgroup v2 in which a supervisor's task runs, so that the kernel enforces its
 * memory limit. */
#pragma once

#include <sys/types.h>

#include "base/alloc.h"

struct task_cgroup;

struct task_cgroup_reading {
    int64_t use_bytes;
    bool at_limit;     /* the task needs more than its limit, and is being throttled */
    bool killed;       /* the kernel has killed in it for memory... */
    bool by_own_limit; /* ...because of this cgroup's limit, and no enclosing one */
};

/* Makes no directory yet. With a NULL parent, task_cgroup_prepare always fails. */
struct task_cgroup *task_cgroup_open(const char *parent);
void task_cgroup_close(struct task_cgroup *self);

/* Makes the cgroup, unless the last task left it clean. Returns its directory, or -1: poll. */
int task_cgroup_prepare(struct task_cgroup *self);
/* With a higher ceiling the kernel throttles the task at the limit; without, it kills there. */
bool task_cgroup_set_limit(struct task_cgroup *self, int64_t limit_bytes, int64_t ceiling_bytes);
int task_cgroup_events_fd(const struct task_cgroup *self); /* POLLPRI: time to read */
struct task_cgroup_reading task_cgroup_read(struct task_cgroup *self);
/* Whether a process has been moved to a cgroup outside this one. */
bool task_cgroup_was_left_by(const struct task_cgroup *self, pid_t pid);
/* The kernel's peak without page cache, or 0 where it keeps none. Call it after a read. */
int64_t task_cgroup_peak_bytes(const struct task_cgroup *self);
/* When its processes are gone: removes it unless it is clean, since the cache and the counts that
 * it holds would be charged to the next task. */
void task_cgroup_release(struct task_cgroup *self);
