/* atomic_file: a file that appears under its name whole and synced, or not at all. */
#pragma once

#include "os/file.h"

/* A zeroed one may be discarded. */
struct atomic_file {
    FILE *stream; /* after atomic_file_open: write to this */
    int fd;       /* after atomic_file_open_at: write to this */
    int dir;
    char *path, *temp;
};

bool atomic_file_open(struct atomic_file *file, const char *path, struct error *err);
bool atomic_file_commit(struct atomic_file *file, struct error *err); /* replaces */

/* The same in a directory that stays open meanwhile, and is synced too. On false, errno says why.
 */
bool atomic_file_open_at(struct atomic_file *file, int dir, mode_t mode);
bool atomic_file_commit_at(struct atomic_file *file, const char *name);

void atomic_file_discard(struct atomic_file *file); /* for AUTO; keeps errno */

/* Creates the file with this content. Of all who try, on any host, one succeeds, and the others
 * get EEXIST. */
bool atomic_file_claim(int dir, const char *name, const struct strbuf *content, mode_t mode);
