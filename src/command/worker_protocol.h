/* worker_protocol: the line that hands a task to a worker, and the line that it answers with.
 * docs/workers.md describes both. */
#pragma once

#include "command/command.h"
#include "input/vary.h"

/* Without the newline. `column_types` is NULL but under --python. `env` is what the task's
 * environment adds to the worker's. It is the last member, as struct launch requires. */
char *protocol_message(const struct command_values *values, const struct strvec *columns,
                       const enum vary_type *column_types, const struct pairs *env,
                       const char *cwd);

/* Owned. Exactly one of the three texts is set. */
struct worker_answer {
    char *result; /* JSON */
    char *error;
    struct strvec modules; /* the user's files that the bundled worker has newly imported */
    char *fault;           /* why the line is no answer */
    bool fatal;            /* with `error`: no task can work, so the run stops */
};

/* `id` is that of the task which was asked. */
void protocol_read_answer(const char *line, const char *id, struct worker_answer *answer);
void worker_answer_free(struct worker_answer *answer);
