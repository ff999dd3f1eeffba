/* suggest: command lines for the user to paste. Each is one line, safe on a terminal, and the
 * caller frees it. */
#pragma once

#include "report/view.h"

/* The run to repeat. */
struct repeat {
    const struct strvec *words; /* from "snug" on; NULL if they are not known */
    const char *cwd;            /* where it must be typed; NULL: here */
    const char *campaign;
    bool reads_stdin;
    bool whole; /* for every task: without its --shard and --only */
};

/* Who will read a command. The values of --env may be secrets, and only their owner sees them. */
enum audience { FOR_OWNER, FOR_ANYONE };

/* The run's command line with `flags` (may be NULL) in the place of any older values of theirs, and
 * without the flags that made it repeat finished work. */
char *suggest_run(const struct repeat *repeat, const struct strvec *flags);
/* The same for the latest recorded run that was given this task. */
char *suggest_recorded_run(const struct ledger *ledger, const struct task_view *task_view,
                           const struct strvec *flags, enum audience audience);
/* `snug COMMAND` on this campaign, with -d and --name only where they are needed, and for a
 * task if `id` is not NULL. */
char *suggest_reader(const struct ledger *ledger, const char *command, const char *id);
/* Appends the words, each after a space unless `out` is empty. */
void suggest_add_words(struct strbuf *out, char *const *words, size_t count);
