/* shell_failure: says which part of a script failed, from the line that shell_strict.h prints. */
#pragma once

#include "base/str.h"

/* The commands of each pipeline of the outline, as the user wrote them. */
struct shell_parts {
    struct strvec *pipelines;
    size_t count;
};

void shell_parts_free(struct shell_parts *parts);

/* Takes the line out of `log`, and returns words such as "in 'grep x {}'", with a hint where there
 * is one. The caller frees them. NULL if the log names no part, or naming it would not help. */
char *shell_failure_take(const struct shell_parts *parts, struct strbuf *log);
/* Whether the first part that the log names was ended by SIGKILL. */
bool shell_failure_is_kill(const struct strbuf *log);
