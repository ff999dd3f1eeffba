/* limits: enforces one launch's limits on memory, time and idleness, from inside its supervisor.
 *
 * Limits are on the launch's own clock, which stands still while its processes are frozen: during
 * Ctrl-Z, and while the pool's owner puts off saying whether a limit may be raised. Times that are
 * passed in and out are on the host's clock. */
#pragma once

#include "host/mem_usage.h"
#include "host/task_cgroup.h"
#include "host/wire.h"

struct limits;

/* All is borrowed until limits_close. */
struct limits_setup {
    const struct launch *launch; /* where the supervisor keeps the current one */
    const char *const *tmpdir;   /* and its $TMPDIR, or NULL */
    const struct wire *wire;
    struct tree *tree;
    struct mem_usage *usage;
    struct oom_watch *oom;
    dev_t terminal; /* snug's, or 0 */
};

struct limits *limits_open(const struct limits_setup *setup);
void limits_close(struct limits *self);
/* There are many supervisors, so a steady task is looked at less often. */
void limits_set_crowded(struct limits *self);

/* `cgroup` is the one that the launch runs in, or NULL to poll its memory. */
void limits_begin(struct limits *self, struct task_cgroup *cgroup, double started_s);
/* Does what is due, and returns when to call it again. Call it after anything has happened. */
double limits_tick(struct limits *self, bool suspended, double now_s);
void limits_saw_output(struct limits *self, double now_s);
/* What to poll for POLLPRI, after which to call limits_look_now; or -1. */
int limits_cgroup_fd(const struct limits *self);
void limits_look_now(struct limits *self);

/* The owner's answers and orders. */
void limits_stretch(struct limits *self, const struct request *limits);
void limits_refuse(struct limits *self, enum resource which);
void limits_pause(struct limits *self);
void limits_answer_look(struct limits *self);
void limits_obey_stop(struct limits *self, const struct stop_order *order);
/* A SIGTERM has come to the supervisor from elsewhere. */
void limits_hear_sigterm(struct limits *self);
/* Takes `detail`, which may be NULL. The first reason stands. */
void limits_stop(struct limits *self, enum stop why, bool at_once, char *detail);
bool limits_stopped(const struct limits *self);
/* The worker has been told to exit. What is still running after a while is killed. */
void limits_await_exit(struct limits *self);

/* Whether the launch's processes are gone, or must be given up on. */
bool limits_is_done(const struct limits *self, double now_s);
/* Takes a last look, and fills in the usage. The report borrows its texts, until limits_begin. */
void limits_report(struct limits *self, bool used_worker, struct launch_report *report);
/* After the report: whether a worker could take another task, as far as its memory goes. */
bool limits_memory_is_fine(const struct limits *self);
