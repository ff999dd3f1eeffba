/* disk_space: looks at the file systems that tasks are likely to write to. */
#pragma once

#include "model/history.h"
#include "model/spec.h"

/* Fills in the evidence of storage. `named` is a path from a message, or NULL, and is borrowed by
 * the evidence. With `thorough` the run directory, which is ours to write to, is tried too. */
void disk_space_look(const struct spec *spec, const char *named, bool thorough,
                     struct evidence *evidence);
/* What the file system at `path` is out of ("bytes", "inodes", "quota"), or NULL. With `thorough`
 * it writes there to find out. */
const char *disk_space_shortage(const char *path, bool thorough);
/* Whether there is room wherever tasks are likely to write, and where `failure` (or NULL) says that
 * one did; and the fewest bytes free in any of them. */
bool disk_space_has_room(const struct spec *spec, const struct attempt_notes *failure,
                         int64_t *free_bytes);
