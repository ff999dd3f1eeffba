/* on_end: runs the user's --on-end command. */
#pragma once

/* Gives it the summary on standard input, and SNUG_EXIT and SNUG_CAMPAIGN. What it prints goes to
 * standard error. If it fails, that is a warning, since the campaign's results stand. */
void on_end_run(const char *command, const char *campaign, const char *summary, int status);
