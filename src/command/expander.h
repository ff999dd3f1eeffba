/* expander: the process that a compiled command makes for one attempt: its arguments, its
 * environment, its container and a worker's message. Threads may share it. */
#pragma once

#include "command/command.h"

struct expander;

/* Borrows both. The container may be NULL. */
struct expander *expander_new(const struct command *command, const struct container *container);
void expander_free(struct expander *expander); /* accepts NULL */

/* Everything is owned. */
struct expansion {
    struct strvec argv, env; /* env as host/pool.h takes it */
    struct strvec shown;     /* argv for people and the journal: see template_expand_reporting */
    char *message;           /* for a worker */
    uint64_t worker_key;
    bool worker_forks; /* see struct launch */
};

/* Fills a zeroed expansion, which the caller frees in either case. */
bool expander_expand(const struct expander *expander, enum command_part part,
                     const struct command_values *values, struct expansion *expansion,
                     struct error *err);
/* The same for COMMAND_MAIN, and much quicker, where only `shown` is wanted. */
bool expander_show(const struct expander *expander, const struct command_values *values,
                   struct expansion *expansion, struct error *err);
void expansion_free(struct expansion *expansion);

/* As template_take_failure, for the log of that part. */
char *expander_take_failure(const struct expander *expander, enum command_part part,
                            struct strbuf *log);
