/* cause: tells when two tasks failed in the same way. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/status.h"

/* Equal for failures whose details differ only in numbers, paths, addresses and the task's own
 * id. Never 0. `detail` and `id` may be NULL. */
uint64_t cause_key(enum status status, const char *detail, const char *id);
