/* help: what --help prints, from the commands and the option table. */
#pragma once

#include "cli/subcommand.h"
#include "settings/option.h"

/* Lines of text, which the man pages share. */
extern const char help_examples[], help_placeholders[], help_formulas[], help_exit_statuses[];

/* The shown command that follows `previous` by rank; the first for NULL, and NULL at the end. */
const struct subcommand *help_next_command(const struct subcommand *previous);
char *help_usage(const struct subcommand *command); /* whole command lines; owned */
/* "-j, --jobs N". The caller frees it. */
char *help_option_label(const struct option_row *option);

void help_add_overview(struct strbuf *out);
void help_add_command(struct strbuf *out, const struct subcommand *command);
