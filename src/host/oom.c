#include "host/oom.h"

#include <signal.h>
#include <stdio.h>

#include "base/show.h"
#include "host/machine.h"

enum { MAX_SCORE = 1000 };
#define RECENT_S 2.0
#define WRAPPER_BYTES (8 * MIB)

struct oom_watch {
    struct tree *tree;
    struct machine_memory *memory; /* NULL until the first launch */
    struct scored {
        pid_t pid;
        int score;
    } * scored; /* what was last written, by position in the tree */
    size_t scored_count;

    /* The rest is of the current launch. */
    int64_t shared_bytes;
    int64_t kills, turnover; /* at the last look; the second is -1 before the first */
    struct oom_findings findings;
    double recent_s;
};

int oom_score(int64_t allowed_bytes, int64_t shared_bytes)
{
    if (!shared_bytes || allowed_bytes <= 0)
        return MAX_SCORE;
    return (int)MAX(MAX_SCORE - MIN(allowed_bytes, shared_bytes) * MAX_SCORE / shared_bytes, 1);
}

void oom_kills_add(struct oom_kills *kills, struct oom_kills later)
{
    if (later.from > kills->to)
        *kills = later;
    else if (later.to && later.to >= kills->from)
        *kills = (struct oom_kills){MIN(kills->from, later.from), MAX(kills->to, later.to)};
}

bool oom_kills_include(struct oom_kills kills, struct oom_kills some)
{
    return !some.to || (kills.from <= some.from && some.to <= kills.to);
}

struct oom_watch *oom_watch_open(struct tree *tree)
{
    struct oom_watch *self = xmalloc(sizeof *self);
    *self = (struct oom_watch){.tree = tree};
    return self;
}

void oom_watch_close(struct oom_watch *self)
{
    machine_memory_close(self->memory);
    free(self->scored);
    free(self);
}

void oom_watch_begin(struct oom_watch *self, int64_t shared_bytes)
{
    self->memory = self->memory ?: machine_memory_open();
    self->shared_bytes = shared_bytes;
    if (machine_memory_counts_own_kills(self->memory))
        self->kills = machine_memory_oom_kills(self->memory);
    self->turnover = -1;
    self->findings = (struct oom_findings){0};
}

/* The processes that may grow: all but the shells and wrappers that lead to the program. */
static int64_t count_workers(const struct tree *tree)
{
    size_t first = 0;
    while (first + 1 < tree_count(tree) && tree_at(tree, first)->touched_bytes < WRAPPER_BYTES &&
           tree_at(tree, first + 1)->stat.parent == tree_at(tree, first)->pid)
        first++;
    return MAX((int64_t)(tree_count(tree) - first), 1);
}

void oom_watch_score(struct oom_watch *self, int64_t limit_bytes, int64_t use_bytes)
{
    size_t count = tree_count(self->tree);
    int64_t part_bytes = (limit_bytes - use_bytes) / count_workers(self->tree);
    while (self->scored_count < count)
        *ARRAY_PUSH(self->scored, self->scored_count) = (struct scored){0};
    for (size_t i = 0; i < count; i++) {
        const struct tree_member *member = tree_at(self->tree, i);
        int64_t allowed_bytes = member->stat.resident_bytes + part_bytes;
        int score = oom_score(allowed_bytes, limit_bytes ? self->shared_bytes : 0);
        if (self->scored[i].pid == member->pid && self->scored[i].score == score)
            continue;
        char text[8];
        snprintf(text, sizeof text, "%d", score);
        proc_write(member->pid, "oom_score_adj", text);
        self->scored[i] = (struct scored){member->pid, score};
    }
}

/* A number that changes when a process comes or goes, even one that no look has seen. */
static int64_t measure_turnover(const struct tree *tree)
{
    int64_t sum = (int64_t)tree_changes(tree) + tree_reaped(tree).faults;
    for (size_t i = 0; i < tree_count(tree); i++)
        sum += tree_at(tree, i)->stat.reaped_faults;
    return sum;
}

/* Whether a process has ended since the last look, or is being killed. */
static bool has_lost_a_process(const struct oom_watch *self, double now_s)
{
    for (size_t i = 0; i < tree_count(self->tree); i++)
        if (proc_has_pending(tree_at(self->tree, i)->pid, SIGKILL))
            return true;
    tree_look(self->tree, LOOK_WHOLE, now_s);
    return measure_turnover(self->tree) != self->turnover;
}

void oom_watch_look(struct oom_watch *self, double now_s)
{
    if (!machine_memory_counts_own_kills(self->memory))
        return;
    struct oom_findings *findings = &self->findings;
    struct oom_kills since = {self->kills, machine_memory_oom_kills(self->memory)};
    if (since.to > since.from && has_lost_a_process(self, now_s)) {
        since.to = machine_memory_oom_kills(self->memory); /* the loss may be from a later kill */
        findings->suspected.from = findings->suspected.to ? findings->suspected.from : since.from;
        findings->suspected.to = since.to;
        oom_kills_add(&findings->recent, since);
        self->recent_s = now_s;
    } else if (now_s > self->recent_s + RECENT_S) {
        findings->recent = (struct oom_kills){0};
    }
    self->kills = since.to;
    self->turnover = measure_turnover(self->tree);
}

struct oom_findings oom_watch_findings(const struct oom_watch *self)
{
    return self->findings;
}
