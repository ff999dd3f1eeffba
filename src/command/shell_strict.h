/* shell_strict: rewrites a script so that bash fails when any part of it does.
 *
 * `set -eo pipefail` does most of that. Text is added around some commands for the two exceptions:
 * a writer that SIGPIPE ends because its reader has left, and the inside of a sourced file, module
 * or conda. More is added where bash would hide a failure: before &&, in a substitution, and in the
 * background. No line is added, so bash's line numbers are the user's.
 *
 * No EXIT trap is set: with one, bash handles every signal, and so would be sent that of --warn. */
#pragma once

#include "command/shell_verdict.h"

/* The line on standard error goes on with a position in the outline's pipelines, a colon, and the
 * exit status of each of its commands. */
#define SHELL_FAILURE_MARK "snug: failed in part "

/* Whether there is more than one command that could fail. */
bool shell_strict_has_parts(const struct shell_outline *outline,
                            const struct shell_verdict *verdict);
/* Fills the zeroed `strict`. With `reports`, it also prints the line above when it fails. */
void shell_strict_write(struct shell_text *strict, const struct shell_text *script,
                        const struct shell_outline *outline, const struct shell_verdict *verdict,
                        bool reports);
