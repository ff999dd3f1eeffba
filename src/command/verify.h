/* verify: whether a task that exited 0 left what it should. Each of these fails with one line
 * in err->what that can stand as the detail of `incomplete`. Safe on any thread. */
#pragma once

#include "command/command.h"
#include "model/spec.h"

/* Every --expect path, or some match of a pattern, is there and is not empty. */
bool verify_expected(const struct command *command, const struct template_values *values,
                     struct error *err);
/* Opens the file of --collect FORMAT:FILE, and gives its size. -1 on failure. */
int verify_open_result(const struct command *command, const struct template_values *values,
                       int64_t *size_bytes, struct error *err);
