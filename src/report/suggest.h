/* suggest: command lines for the user to paste. Each is one line, safe on a terminal, and the
 * caller frees it. None holds a secret. */
#pragma once

#include "report/view.h"

/* Who will read a command. The owner reads it where snug was called, so it leaves out -d and --name
 * if that is enough. Anyone else may paste it anywhere, at any later time. */
enum audience { FOR_OWNER, FOR_ANYONE };

/* `snug resume` with `flags` (may be NULL), for the latest run that was given this task. Its id may
 * be NULL, for the latest of all. */
char *suggest_recorded_run(const struct ledger *ledger, const struct task_view *task_view,
                           const struct strvec *flags, enum audience audience);
/* `snug COMMAND` on this campaign, and for a task if `id` is not NULL. */
char *suggest_command(const struct ledger *ledger, const char *command, const char *id,
                      enum audience audience);
char *suggest_reader(const struct ledger *ledger, const char *command, const char *id); /* owner */
/* Appends the words, each after a space unless `out` is empty. */
void suggest_add_words(struct strbuf *out, char *const *words, size_t count);
