/* headroom: how many tasks can run at once within the limits on descriptors and processes. */
#pragma once

#include "model/evidence.h"

struct headroom {
    int64_t slots;     /* at least 1 */
    int threads;       /* at least 1: how many of snug's may work on result files at once */
    const char *limit; /* static: the one that binds, in words */
};

/* Before any task runs. */
struct headroom headroom_measure(void);
/* Whether the text says that a process or thread could not be started, and the limit on them is
 * near enough for so many tasks to have reached it. */
bool headroom_explains(const char *text, size_t length, size_t tasks);
