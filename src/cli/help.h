/* help: what --help prints, from the commands and the option table. */
#pragma once

#include "cli/command.h"
#include "settings/option.h"

#define SNUG_SUMMARY "run one command over many inputs, and give each task what it needs"

extern const char help_examples[]; /* whole command lines, one a line */

/* The shown command that follows `previous` by rank; the first for NULL, and NULL at the end. */
const struct command *help_next_command(const struct command *previous);
/* "-j, --jobs N". The caller frees it. */
char *help_option_label(const struct option_row *option);

void help_add_overview(struct strbuf *out);
void help_add_command(struct strbuf *out, const struct command *command);
