/* open_files: the regular files that a process has open or mapped. Nothing here waits for a file
 * server. */
#pragma once

#include <sys/types.h>

#include "base/str.h"

struct open_file {
    dev_t device; /* of a mapping on overlayfs or Btrfs, not the one that stat gives */
    ino_t inode;
    char *path; /* as the kernel shows it */
    bool writable;
    int64_t bytes;       /* an open file: what it occupies. A mapping: its resident pages */
    int64_t share_bytes; /* a mapping: the same, divided among the processes that map them */
    double made_s;       /* an open file: when it was made or, if that is unknown, last changed */
};

struct open_files {
    struct open_file *items;
    size_t count;
};

/* These append. The bytes of mappings are known only `with_bytes`, which walks page tables. */
void open_files_add_descriptor(struct open_files *files, pid_t pid, int fd);
void open_files_add_open(struct open_files *files, pid_t pid);
void open_files_add_mapped(struct open_files *files, pid_t pid, bool with_bytes);
void open_files_free(struct open_files *files);

/* The path, relative to `dir`, of a file beneath it that is writable in `files`; or NULL. */
char *open_files_find_written(const struct open_files *files, const char *dir);
