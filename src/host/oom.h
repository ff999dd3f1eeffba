/* oom: steers the kernel's OOM killer to the task that is over its limit, and finds its victims.
 *
 * Where tasks share one cgroup, as in a batch job, a task can fill it between two looks. The kernel
 * then kills the process with the most resident memory, after adding oom_score_adj thousandths of
 * the cgroup's limit. So each process gets a score that subtracts what it may hold. The victim is
 * then the one that is furthest above that, however late its supervisor looks.
 *
 * The kernel counts its kills for the whole cgroup, and does not say whom it killed. */
#pragma once

#include "host/tree.h"

/* The oom_score_adj of a process that may hold so much of a cgroup's `shared_bytes`. Where that is
 * 0, it is the highest, so that the kernel takes a task before any other program. */
int oom_score(int64_t allowed_bytes, int64_t shared_bytes);

/* The kills that took the cgroup's count from `from` to `to`. Zeroed: none. */
struct oom_kills {
    int64_t from, to;
};

struct oom_findings {
    struct oom_kills suspected; /* covers each kill that came as the task lost a process */
    struct oom_kills recent;    /* the last of those, if the task ended soon after */
};

/* Adds later kills. If there is a gap before them, the earlier ones are forgotten. */
void oom_kills_add(struct oom_kills *kills, struct oom_kills later);
/* Whether all of `some` are among `kills`. It is true of none. */
bool oom_kills_include(struct oom_kills kills, struct oom_kills some);

/* One supervisor's watch over its launches. */
struct oom_watch;

struct oom_watch *oom_watch_open(struct tree *tree);
void oom_watch_close(struct oom_watch *self);
/* Call it before the launch starts. `shared_bytes` is the limit of the cgroup around snug, or 0. */
void oom_watch_begin(struct oom_watch *self, int64_t shared_bytes);
/* Divides what the task may still take among the processes of the last look, and scores them. A
 * task that passes its limit so has a process above its part. `limit_bytes` 0 is no limit. */
void oom_watch_score(struct oom_watch *self, int64_t limit_bytes, int64_t use_bytes);
/* Call it after each look at the tree. */
void oom_watch_look(struct oom_watch *self, double now_s);
struct oom_findings oom_watch_findings(const struct oom_watch *self);
