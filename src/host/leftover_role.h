/* leftover_role: whether a process that outlives its task may still have work to do. It is taken
 * to have some, unless the facts show otherwise. */
#pragma once

#include "os/proc_wait.h"

struct leftover_facts {
    const char *name;
    enum proc_wait wait;
    bool listens, is_connected; /* see struct proc_sockets */
    bool parent_goes_on;        /* it is a leftover too, and may have a step after this one */
    bool has_child;
    bool is_fork;          /* it has its parent's name */
    bool is_detached;      /* it leads a session */
    bool writes_out;       /* it has a file in {out} open for writing */
    bool may_write_result; /* another file is open, or one in {out} is named and not made */
};

/* In rising order of what a kill would lose. */
enum leftover_role {
    LEFTOVER_IDLE,     /* nothing: it waits for clients, or has no next step */
    LEFTOVER_FOLLOWER, /* it waits for another leftover, and should end when that does */
    LEFTOVER_BUSY,
};

enum leftover_role leftover_role(const struct leftover_facts *facts);
/* Whether a process of a worker that has answered is only waiting for the worker's next request. */
bool leftover_serves_worker(const struct leftover_facts *facts);
