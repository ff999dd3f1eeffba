/* reference: what the build derives from the commands and the option table. */
#pragma once

#include "cli/help.h"

#define YAML_PRECEDENCE                                                                            \
    "A flag beats on_gpu and on_cpu, which beat the campaign's key, which beats defaults, one "    \
    "setting at a time, and NAME=VALUE options one name at a time."

void man_add_overview(struct strbuf *out);
void man_add_command(struct strbuf *out, const struct subcommand *command);
void man_add_files(struct strbuf *out);

void completion_add_bash(struct strbuf *out);
void completion_add_zsh(struct strbuf *out);
void completion_add_fish(struct strbuf *out);

void schema_add_campaigns(struct strbuf *out);
void schema_add_site(struct strbuf *out);

void markdown_add_options(struct strbuf *out);

/* Appends text with `escape` before each character that is among `special`. */
void reference_add_escaped(struct strbuf *out, const char *text, const char *special,
                           const char *escape);
