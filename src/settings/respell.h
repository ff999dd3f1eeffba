/* respell: changes a parsed `snug run` command line, and spells it out again, for `snug resume`.
 * The changes are to the call's layer, flags and operands; its spec is left behind. */
#pragma once

#include "settings/args.h"

/* Removes every value of the option with this YAML key. */
void respell_drop(struct invocation *line, const char *key);
/* Removes the options that hold for one call alone, such as --rerun and --only. */
void respell_drop_unrepeated(struct invocation *line);
/* Adds one value, in place of an older one; a list grows. With `campaign`, it holds for that
 * campaign of the YAML file alone. */
void respell_add(struct invocation *line, const struct layer_entry *entry, const char *campaign);
/* The name of a --env whose value is hidden, as in a journal; or NULL. The caller frees it. */
char *respell_find_hidden(const struct invocation *line);

char *respell_flag(const struct layer_entry *entry); /* "--max-mem=48G"; the caller frees it */
/* Appends the whole line, from "snug" on. */
void respell_words(const struct invocation *line, struct strvec *words);
/* Replaces the values of --env, which may be secrets, in the words of a command line. Returns
 * whether there were any. */
bool respell_hide_env(struct strvec *words);
