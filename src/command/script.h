/* script: a one-word command that needs a shell. It decides which shell, where an input may be
 * appended, and what that shell is given. For template.c. */
#pragma once

#include "command/shell.h"
#include "command/template.h"

/* How the refusal of script_check_for_sh begins. */
#define SCRIPT_NO_BASH "there is no bash"

/* Appends the words that go before the script: the shell's path and its flags. Returns whether that
 * is bash, which needs shell_strict.h. */
bool script_choose_shell(const struct template_options *options, struct strvec *words);
/* Refuses a script that would hide a failure from sh, which stands in for a missing bash. */
bool script_check_for_sh(const struct shell_text *script, const struct template_options *options,
                         struct error *err);

/* Whether the script ends in the arguments of a program. */
bool script_ends_in_arguments(const struct shell_text *script);
/* Refuses $1 and $@, which a script that does not mention the input must mean it by. `placeholder`
 * is what to write instead. */
bool script_check_arguments(const struct shell_text *script, const char *placeholder,
                            struct error *err);
/* Sets *at to where one more argument can go, or to 0 for a command such as `exit 3` that takes
 * none. Refuses all but one simple command, and then sets *at to a likely place. */
bool script_find_argument_place(const struct shell_text *script, size_t *at, struct error *err);
