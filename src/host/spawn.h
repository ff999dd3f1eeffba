/* spawn: starts one program without copying the caller's memory. */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "base/alloc.h"

/* The child's descriptor `to` is our `from`. No `from` may be the `to` of an earlier entry. */
struct spawn_fd {
    int from, to;
};

enum { SPAWN_MAX_FDS = 5 };

struct spawn {
    const char *program; /* looked up in PATH; NULL means argv[0] */
    char *const *argv;
    const char *cwd; /* NULL: ours */
    struct spawn_fd fds[SPAWN_MAX_FDS];
    size_t fd_count;
    bool own_session;
    bool dies_with_us;
    bool signals_blocked; /* all of them; otherwise none */
    rlim_t open_files;    /* its soft limit; 0: ours */
    int oom_score;        /* its oom_score_adj; 0: ours */
    const int *cgroup_fd; /* a cgroup v2 directory to start in, or NULL */
};

void spawn_add_fd(struct spawn *spawn, int from, int to);
/* Returns once the program is running. On -1, errno says why, and there is no child. */
pid_t spawn_start(const struct spawn *spawn);
/* The same with changes to our environment, as in struct launch, and a TMPDIR or NULL. It swaps
 * `environ` for the length of the call, so it is only for a process with one thread. */
pid_t spawn_start_with(const struct spawn *spawn, char *const *changes, const char *tmpdir);
