/* disk_wait: holds new attempts back while a file system is full, and fails the session if no
 * room appears. */
#pragma once

#include "store/session.h"

struct disk_wait;

/* Borrows both. */
struct disk_wait *disk_wait_open(const char *run_dir, struct session *session);
void disk_wait_close(struct disk_wait *wait);

/* The file system at `path` was found full. */
void disk_wait_begin(struct disk_wait *wait, const char *path);
/* Ask before each start; it also watches the run directory. While `busy`, running attempts may
 * yet free some room, so it does not give up. */
bool disk_wait_has_room(struct disk_wait *wait, bool busy);
const char *disk_wait_reason(const struct disk_wait *wait); /* for the progress line, or NULL */
