/* stdin_relay: snug's standard input, lent to one launch after another.
 *
 * A file is rewound for each launch, and a terminal is shared. A pipe or socket is relayed: its
 * first bytes are only peeked at until the task has taken them, so a task that never reads its
 * input uses none of it up, and can be run again. */
#pragma once

#include <poll.h>

#include "base/alloc.h"

struct stdin_relay;

struct stdin_relay *stdin_relay_new(void); /* release it with free */
/* The descriptor to give the task, or -1 with errno. */
int stdin_relay_begin(struct stdin_relay *self);
struct pollfd stdin_relay_wanted(const struct stdin_relay *self);
void stdin_relay_pump(struct stdin_relay *self); /* when what it wanted is ready */
/* Whether the task took input that a next attempt could not have. */
bool stdin_relay_end(struct stdin_relay *self);
