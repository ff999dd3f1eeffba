/* feed: snug's standard input, lent to one launch after another.
 *
 * A file is rewound for each launch, and a terminal is shared. A pipe or socket is relayed: its
 * first bytes are only peeked at until the task has taken them, so a task that never reads its
 * input uses none of it up, and can be run again. */
#pragma once

#include <poll.h>
#include <sys/types.h>

#include "base/alloc.h"

struct feed {
    off_t start;           /* where a file stood at first, or -1 */
    int read_fd, write_fd; /* of the relay, or -1 */
    ssize_t peeked_bytes;  /* in the relay, and still in the source too */
    bool is_read;
    bool wants_room; /* it is the relay that it waits for, not the source */
};

void feed_init(struct feed *feed);
/* The descriptor to give the task, or -1 with errno. */
int feed_begin(struct feed *feed);
struct pollfd feed_wanted(const struct feed *feed);
void feed_pump(struct feed *feed); /* when what it wanted is ready */
/* Whether the task took input that a next attempt could not have. */
bool feed_end(struct feed *feed);
