/* launch: starts the processes of an attempt: its command, and the user's checks. */
#pragma once

#include "agent/binding.h"
#include "host/pool.h"

/* All is borrowed. */
struct launcher {
    struct pool *pool;
    bool pass_stdin;             /* tasks may read snug's standard input */
    bool keep_foreground_output; /* under -j 0, standard output is captured too */
};

struct launcher launcher_make(struct pool *pool, const struct spec *spec, bool pass_stdin);

/* `owner` comes back in the pool's events. Both return NULL on failure. */
struct pool_slot *launch_command(const struct launcher *launcher, const struct binding *binding,
                                 const struct expansion *command, void *owner, struct error *err);

struct check_request {
    enum command_part part;
    const char *checkpoint; /* for {checkpoint}, or NULL */
    bool delayed;           /* processes have just run short */
};

struct pool_slot *launch_check(const struct launcher *launcher, const struct binding *binding,
                               struct check_request check, void *owner, struct error *err);
