/* safe_path: files under a directory that others may have written to. No symbolic link is followed,
 * and a call that reports failure after taking effect, as a resent NFS request may, is seen
 * through. On failure errno says why: ELOOP for a link. */
#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include "os/file.h"

/* `path` is relative, without "." or ".." parts. Both return a descriptor, or -1. */
int safe_dir(int root, const char *path, bool create);
int safe_file(int root, const char *path, int flags, mode_t mode); /* only a regular one */

/* In the rest, `name` is one entry of `dir`; or, with AT_FDCWD, a path whose parent is trusted. */
bool safe_has(int dir, const char *name);
bool safe_is_at(int dir, const char *name, const struct stat *file); /* keeps errno */
bool safe_list(int dir, struct strvec *names);                       /* but for "." and ".." */
bool safe_rename(int from_dir, const char *from, int to_dir, const char *to);
/* As rm -rf, whatever the permissions and however deep. It enters no mount, and goes on past what
 * cannot be removed. A missing entry is success. */
bool safe_remove(int dir, const char *name);
bool safe_sync(int fd); /* succeeds where there is no such thing */
bool safe_sync_tree(int dir, const char *name);
