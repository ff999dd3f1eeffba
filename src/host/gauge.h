/* gauge: the memory that a tree uses now, and the most that it has used, from what /proc says.
 *
 * Use is touched memory and files in tmpfs, with shared pages counted once. The peak also draws on
 * each process's high-water mark, which remembers what happened between looks. That mark includes
 * file pages, so mapped data is taken off it; the program's own code stays in, as it does for GNU
 * time. */
#pragma once

#include "host/tmpfs.h"

struct gauge {
    int64_t use_bytes;
    int64_t most_use_bytes;
    int64_t high_bytes; /* the best figure from high-water marks */
    int64_t code_bytes; /* the most of one process, as is the next */
    int64_t mapped_bytes;
    bool is_changing, saw_children;
    bool has_doubt; /* it may use more than use_bytes, and a later update will find out */

    /* The last exact count of a tree that shares pages, and how things stood then. */
    struct exact {
        int64_t bytes, sum_bytes, faults;
        uint64_t changes;
        double done_s, cost_s;
        int repeats; /* in a row, that found nothing new */
    } exact;

    struct tmpfs *tmpfs;
    int64_t huge_faults; /* the host's count of huge-page faults, when last read */
    bool saw_huge_pages;
};

void gauge_open(struct gauge *gauge);
void gauge_close(struct gauge *gauge);
void gauge_begin(struct gauge *gauge);
/* After a look. `limit_bytes`, or 0, says where exactness matters. */
void gauge_update(struct gauge *gauge, const struct tree *tree, int64_t limit_bytes, double now_s);
/* Whether it needs an update even if the tree has not run. */
bool gauge_is_due(const struct gauge *gauge, double now_s);
/* In place of an update, where a cgroup has counted the use already. */
void gauge_set(struct gauge *gauge, const struct tree *tree, int64_t use_bytes);
/* Adds what the kernel said of the processes that have ended. */
void gauge_add_reaped(struct gauge *gauge, const struct tree *tree);

int64_t gauge_peak_bytes(const struct gauge *gauge);
int64_t gauge_touched_peak_bytes(const struct gauge *gauge); /* certainly without code */
