/* mem_usage: the memory that a process tree uses now, and its peak, from what /proc says.
 *
 * Use is touched memory and files in tmpfs, with shared pages counted once. The peak also draws on
 * each process's high-water mark, which remembers what happened between looks. That mark includes
 * file pages, so mapped data is taken off it; the program's own code stays in, as it does for GNU
 * time. */
#pragma once

#include "host/tree.h"

struct mem_usage;

struct mem_figures {
    int64_t use_bytes, peak_bytes;
    int64_t touched_peak_bytes; /* the part of the peak that is certainly not code */
    int64_t mapped_bytes;       /* the most that one process had of mapped files */
    bool is_changing, saw_children;
};

struct mem_usage *mem_usage_open(void);
void mem_usage_close(struct mem_usage *self);
/* Call it before the task starts. A used worker is still charged for the files that it holds. */
void mem_usage_begin(struct mem_usage *self, bool used_worker);
/* `scratch` is borrowed until the next begin, and NULL unless it is in tmpfs. */
void mem_usage_add_scratch(struct mem_usage *self, const char *scratch);

/* After a look. `limit_bytes`, or 0, says where exactness matters. */
void mem_usage_update(struct mem_usage *self, const struct tree *tree, int64_t limit_bytes,
                      double now_s);
/* In place of an update, where a cgroup has counted the use already. */
void mem_usage_set(struct mem_usage *self, const struct tree *tree, int64_t use_bytes);
/* After a look at a tree that has not run. Returns whether it needs an update even so. */
bool mem_usage_note_idle(struct mem_usage *self, double now_s);
/* The use is known to have reached this between looks. */
void mem_usage_note_reached(struct mem_usage *self, int64_t bytes);
/* Adds what the kernel said of the processes that have ended, and a cgroup's peak or 0. */
void mem_usage_add_final(struct mem_usage *self, const struct tree *tree, int64_t peak_bytes);

struct mem_figures mem_usage_figures(const struct mem_usage *self);
