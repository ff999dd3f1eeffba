/* beneath: files under a directory that others may have written to. No symbolic link is followed,
 * and a call that reports failure after taking effect, as a resent NFS request may, is seen
 * through. On failure errno says why: ELOOP for a link. */
#pragma once

#include <sys/types.h>

#include "base/file.h"

/* `path` is relative, without "." or ".." parts. Both return a descriptor, or -1. */
int beneath_dir(int root, const char *path, bool create);
int beneath_file(int root, const char *path, int flags, mode_t mode); /* only a regular one */

/* In the rest, `name` is one entry of `dir`. */
bool beneath_has(int dir, const char *name);
bool beneath_list(int dir, struct strvec *names); /* but for "." and ".." */
bool beneath_rename(int from_dir, const char *from, int to_dir, const char *to);
bool beneath_remove(int dir, const char *name); /* a whole tree; a missing one is success */
bool beneath_sync(int fd);                      /* succeeds where there is no such thing */
bool beneath_sync_tree(int dir, const char *name);

/* A file that appears under its name whole and synced, or not at all. */
struct fresh {
    int dir, fd; /* write to fd */
    char *temp;
};

bool fresh_open(struct fresh *fresh, int dir, mode_t mode);
bool fresh_commit(struct fresh *fresh, const char *name); /* replaces */
void fresh_discard(struct fresh *fresh);                  /* for AUTO; keeps errno */

/* Creates the file with this content, synced. Of all who try, on any host, one succeeds, and the
 * others get EEXIST. */
bool beneath_claim(int dir, const char *name, const struct strbuf *content);

/* Sets err from errno, as "cannot VERB 'ROOT/PATH'" with a hint, and returns false. */
bool beneath_error(struct error *err, const char *verb, const char *root, const char *path);
