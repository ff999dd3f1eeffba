/* atomic_file: a file that appears under its name whole and synced, or not at all. */
#pragma once

#include "base/file.h"

struct atomic_file {
    int dir, fd; /* write to fd */
    char *temp;
};

/* In a directory that stays open meanwhile. On failure errno says why. */
bool atomic_file_open_at(struct atomic_file *file, int dir, mode_t mode);
bool atomic_file_commit_at(struct atomic_file *file, const char *name); /* replaces */
void atomic_file_discard(struct atomic_file *file);                     /* for AUTO; keeps errno */

/* Creates the file with this content. Of all who try, on any host, one succeeds, and the others
 * get EEXIST. */
bool atomic_file_claim(int dir, const char *name, const struct strbuf *content);
