/* tool: runs one of the scheduler's commands, which may hang for as long as its server does. */
#pragma once

#include "scheduler/scheduler.h"

struct reply {
    int status; /* its exit status; -1 if it did not start, was killed or ran out of time */
    bool started, timed_out;
    struct strbuf out, err;
};

/* The command gets `input` (or nothing) on standard input, and our environment without the
 * variables that would change its meaning. It is killed, with its children, at the time limit.
 * True if it exited 0; otherwise err, unless NULL, holds what it said. */
bool tool_run(struct scheduler *scheduler, const struct strvec *argv, const char *input,
              struct reply *reply, struct error *err);
/* The same, for words that end with NULL. */
bool tool_ask(struct scheduler *scheduler, struct reply *reply, struct error *err, ...)
    __attribute__((sentinel));
/* Hands the order to sbatch or qsub, whose answer `read` interprets. */
enum submitted tool_submit(struct scheduler *scheduler, const struct order *order,
                           enum submitted (*read)(int status, const char *out, const char *errors,
                                                  char **id),
                           char **id, struct error *err);
bool reply_says(const struct reply *reply, const char *fragment); /* on standard error */
void reply_free(struct reply *reply);

/* Whether NAME=VALUE is passed on to the scheduler's commands, and so to the jobs. */
bool tool_keeps_variable(const char *entry, enum backend kind, bool inside_job);
/* The user's login name, or the number where there is none. The caller frees it. */
char *tool_user(void);
