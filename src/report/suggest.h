/* suggest: command lines for the user to paste. Each is one line, safe on a terminal, and the
 * caller frees it. None holds a secret. */
#pragma once

#include "report/view.h"

/* Who will read a command. Each has -d, so it is right in any directory. The owner reads it now, so
 * it leaves out --name where there is one campaign. Anyone else may paste it at any later time. */
enum audience { FOR_OWNER, FOR_ANYONE };

/* `snug resume` with `flags` (may be NULL), for the latest run that was given this task. Its id may
 * be NULL, for the latest of all. */
char *suggest_recorded_run(const struct ledger *ledger, const struct task_view *task_view,
                           const struct strvec *flags, enum audience audience);
/* `snug COMMAND` on this campaign, and for a task if `id` is not NULL. */
char *suggest_command(const struct ledger *ledger, const char *command, const char *id,
                      enum audience audience);
char *suggest_reader(const struct ledger *ledger, const char *command, const char *id); /* owner */
/* The message, with -d and --name added to each 'snug resume' or the like that it mentions, unless
 * the bare command finds this campaign here. */
char *suggest_in_text(const struct ledger *ledger, const char *text);
/* Appends the words, each after a space unless `out` is empty. */
void suggest_add_words(struct strbuf *out, char *const *words, size_t count);
