/* roster: the pool's slots, and the supervisor process of each. A slot lasts as long as the
 * roster does; its supervisor is started when needed, and replaced if it dies. */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "host/wire.h"

struct slot {
    size_t index;
    pid_t pid; /* of its supervisor; 0 while it has none */
    struct wire wire;
    bool foreground, has_worker;
    uint64_t worker_key;

    bool live;
    void *owner;
    uint64_t serial;
    struct request limits;
    int64_t mem_bytes, oom_kills;
    bool had_neighbours;
    enum stop stop;
    int asked; /* the resource that it has just asked about, or -1 */
};

struct roster {
    /* Set by the owner. A slot's socket is added to epoll_fd, with its index as the data. */
    int epoll_fd, suspend_fd;
    const char *cgroup;
    size_t most_slots; /* with so many, an idle worker makes way for any launch */

    struct slot **slots, **idle;
    size_t slot_count, idle_count;
    rlim_t open_files; /* the soft limit before we raised it, or 0 */
};

/* Sends the launch to the idle slot that suits it best, or to a new one. On NULL, errno says why.
 */
struct slot *roster_assign(struct roster *roster, const struct launch *launch);
void roster_release(struct roster *roster, struct slot *slot); /* it is idle again */
/* Ends the slot's supervisor and waits for it. If that was killed, clears away what it left. */
void roster_dismiss(struct roster *roster, struct slot *slot);
void roster_dismiss_idle(struct roster *roster);
/* These return whether there was one. */
bool roster_retire_worker(struct slot *slot); /* of an idle slot */
bool roster_retire_idle_workers(struct roster *roster);
void roster_close(struct roster *roster);
