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
/* The -d and --name that a command needs to find the campaign; NULL if it finds it here without. */
char *suggest_place(const char *dir, const char *name);
/* The same with no -d, for a file that is kept in the run directory, and moves with it. */
char *suggest_place_within(const struct ledger *ledger);
/* The message, with `place` (may be NULL) added to each 'snug resume' or the like in it. */
char *suggest_with_place(const char *text, const char *place);
/* The same with the campaign's place: for a message, and for the hint of an error, if it has one.
 */
char *suggest_in_text(const struct ledger *ledger, const char *text);
void suggest_in_hint(const char *dir, const char *name, struct error *err);
/* Appends the words, each after a space unless `out` is empty. */
void suggest_add_words(struct strbuf *out, char *const *words, size_t count);
