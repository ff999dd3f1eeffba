/* fs_info: what kind of file system a path is on, and whether that has run out of something. A path
 * that does not exist yet stands for its nearest ancestor that does. */
#pragma once

#include "model/evidence.h"

/* From the file system's counts and, where the kernel tells them, the user's quota. It writes
 * nothing and takes a few microseconds on a local disk. Less than 256 KiB, or 16 inodes, is none.
 */
enum shortage fs_shortage(const char *path);

/* The same, and then it writes, syncs and removes a small hidden file in the directory, which is
 * the only way to see a quota on NFS, Lustre or GPFS. For after a failure, and while waiting for
 * room; not for every task. */
enum shortage fs_probe(const char *dir);

const char *fs_shortage_name(enum shortage shortage); /* "bytes", "inodes", "quota" */

struct fs_info {
    const char *type; /* static: "ext4", "NFS", "unknown" */
    bool shared;      /* a network or cluster file system */
    bool in_memory;   /* what is written to it uses memory */
    bool is_nfs;
    bool is_local; /* known to cache nothing that another host could change */
    bool writable;
    int64_t free_bytes, free_inodes; /* for this user; negative where it keeps no count */
};

bool fs_info_read(const char *path, struct fs_info *info); /* on false, errno says why */

char *fs_nearest_existing(const char *path); /* the caller frees it */

/* How long a file that another host made in `dir` can stay invisible here. NULL: the worst case. */
double fs_lag_s(const char *dir);
