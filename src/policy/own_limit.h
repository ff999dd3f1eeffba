/* own_limit: memory limits that a program sets for itself, such as a JVM's -Xmx. A larger request
 * does not raise them. */
#pragma once

#include "base/str.h"

struct own_limit {
    const char *name;   /* "-Xmx"; NULL if the failure points to no such limit */
    const char *remedy; /* what the user can do about it */
    char *setting;      /* "-Xmx100m", if it is written as a constant; owned */
    bool follows_mem;   /* unless the user sets it, snug makes it follow the request */
};

/* `detail` is that of an attempt that ran out of memory. `text` is the command with its
 * environment and scripts. Either may be NULL. */
struct own_limit own_limit_find(const char *detail, const char *text);
void own_limit_free(struct own_limit *limit); /* for AUTO */
