/* tmpfs: the memory that a task keeps in files, which /proc shows only where it is mapped.
 *
 * It counts the task's scratch space, and each tmpfs or memfd file that one of its processes was
 * seen to have open, for as long as that file exists. Of a file that was there before the task,
 * such as an index in /dev/shm, only the growth counts. */
#pragma once

#include "host/tree.h"

struct tmpfs;

struct tmpfs *tmpfs_open(void);
void tmpfs_close(struct tmpfs *tmpfs);
/* Call it before the task starts. A used worker is still charged for what it holds open. */
void tmpfs_begin(struct tmpfs *tmpfs, bool used_worker);
/* `scratch` is borrowed until the next tmpfs_begin, and NULL unless it is in tmpfs. */
void tmpfs_add_scratch(struct tmpfs *tmpfs, const char *scratch);

/* After a look: the bytes of those files that the tree's own figures leave out. Counting is
 * rationed, so the answer may be an older one; but never if it is above `room_bytes`. */
int64_t tmpfs_unmapped_bytes(struct tmpfs *tmpfs, const struct tree *tree, int64_t room_bytes,
                             double now_s);
/* Whether a count that was put off is due, even if the tree has not run since. */
bool tmpfs_is_due(const struct tmpfs *tmpfs, double now_s);
