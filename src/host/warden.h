/* warden: holds one launch to its limits, from inside its supervisor.
 *
 * Times are on the launch's own clock, which stands still while its processes are frozen: during
 * Ctrl-Z, and when the pool's owner is slow to say whether a limit may be raised. */
#pragma once

#include "host/cage.h"
#include "host/gauge.h"
#include "host/wire.h"

struct limit {
    int64_t value, ceiling; /* value 0: none */
    bool asked;
};

struct warden {
    /* Borrowed from the supervisor. */
    const struct launch *launch;
    const struct wire *wire;
    struct tree *tree;
    struct gauge *gauge;
    struct cage *cage; /* NULL when polling */
    dev_t terminal;    /* snug's, or 0 */
    bool crowded;

    struct limit mem, time;
    double origin_s, frozen_at_s, asked_at_s; /* on the host's clock; the second is 0 if thawed */
    bool suspended;

    double look_at_s, look_gap_s; /* the first is on the host's clock */
    double cpu_base_s, cpu_s;
    int64_t told_bytes;
    bool niced;

    double active_at_s, window_at_s, window_cpu_s;
    double idle_at_stop_s; /* what it does about SIGTERM is no progress */
    bool terminal_checked;

    bool warning_done, warned, oom_kill_outside;
    bool signalled;    /* SIGTERM came to us, and the owner has not said yet what it means */
    double ended_at_s; /* of its first process; negative before */
    double kill_at_s;  /* 0: no kill is planned */
    double killed_at_s;
    double straggler_cpu_s; /* when what outlives the first process was last judged */
    enum stop stop;
    char *detail;
    char *cut_file; /* see struct pool_event */
};

/* The borrowed fields must be set. `started_s` is on the host's clock, as is every `now_s`. */
void warden_begin(struct warden *warden, double started_s);
/* The owner's order to stop, and a SIGTERM from elsewhere. */
void warden_obey_stop(struct warden *warden, const struct stop_order *order);
void warden_hear_sigterm(struct warden *warden);
/* Does what is due, and returns when to call it again. Call it after anything has happened. */
double warden_tick(struct warden *warden, double now_s);

void warden_saw_output(struct warden *warden, double now_s);
/* What to poll for POLLPRI, after which to call warden_look_now; or -1. */
int warden_cage_fd(const struct warden *warden);
void warden_look_now(struct warden *warden);
void warden_stretch(struct warden *warden, const struct request *limits);
void warden_refuse(struct warden *warden, enum resource which);
/* Takes `detail`, which may be NULL. The first reason stands. */
void warden_stop(struct warden *warden, enum stop why, bool at_once, char *detail);

/* The worker has been told to exit. What is still running after a while is killed. */
void warden_await_exit(struct warden *warden);

/* Whether the launch's processes are gone, or must be given up on. */
bool warden_is_done(const struct warden *warden, double now_s);
/* A last look, then what it saw. The report borrows its texts, until warden_begin. */
void warden_report(struct warden *warden, bool used_worker, struct report *report);
void warden_free(struct warden *warden);
