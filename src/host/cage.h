/* cage: the cgroup v2 in which a supervisor's task runs, so that the kernel holds its limit. */
#pragma once

#include "base/alloc.h"

struct cage {
    char *path;                     /* NULL where the pool has no cgroup to put it in */
    int dir_fd, events_fd, stat_fd; /* -1 while there is no cage */
    int64_t limit_bytes, ceiling_bytes;
    int64_t most_cache_bytes, refaulted_bytes;
};

struct cage_reading {
    int64_t use_bytes;
    bool at_limit;     /* it needs more than its limit, and is being held back */
    bool killed;       /* the kernel has killed in it for memory... */
    bool by_own_limit; /* ...because of this cage's limit, and no enclosing one */
};

void cage_init(struct cage *cage, const char *parent);
/* Makes the cage, unless the last task left one as good as new. False means: poll instead. */
bool cage_enter(struct cage *cage);
/* With a higher ceiling the kernel holds the task back at the limit; without, it kills there. */
bool cage_set_limit(struct cage *cage, int64_t limit_bytes, int64_t ceiling_bytes);
struct cage_reading cage_read(struct cage *cage);
/* The kernel's peak without page cache, or 0 where it keeps none. Call it after cage_read. */
int64_t cage_peak_bytes(const struct cage *cage);
/* When its processes are gone. A cage that still holds cache would mislead the next task. */
void cage_leave(struct cage *cage);
void cage_free(struct cage *cage);

/* Kills all that is in a cgroup, and removes it with the cgroups beneath it. */
void cage_destroy(const char *path);
