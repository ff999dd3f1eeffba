/* file: whole-file reads and writes, directories and paths. */
#pragma once

#include <dirent.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "base/error.h"

void fd_close(int *fd);         /* for AUTO; leaves -1, accepts -1, keeps errno */
void stream_close(FILE **file); /* for AUTO; accepts NULL */

void dir_close(DIR **dir); /* for AUTO; accepts NULL, keeps errno */
/* The next entry other than "." and "..". NULL for a NULL `dir`; and at the end, where errno is 0
 * unless reading failed. */
const struct dirent *dir_next(DIR *dir);
bool fd_open_pipe(int *read_fd, int *write_fd); /* both are closed on exec */
/* These two retry short and interrupted calls. On false, errno says why. */
bool fd_write_all(int fd, const void *bytes, size_t length);
/* Appends up to end of file; fails with EFBIG past limit_bytes. */
bool fd_read_all(int fd, struct strbuf *out, size_t limit_bytes);
bool fd_copy_all(int from, int to); /* from its position up to end of file */

/* As openat, where others may write too: only a regular file, never through a link at its own
 * name (ELOOP), and without waiting for a pipe. */
int file_open_regular(int dir, const char *path, int flags, mode_t mode);

static inline bool file_is_same(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool file_read(const char *path, struct strbuf *out, size_t limit_bytes, struct error *err);
/* Opens, for reading, a regular file that snug itself keeps. NULL for a link, a pipe or the like.
 */
FILE *file_open_own(const char *path);
/* As mkdir -p. Losing a race to another maker is success. */
bool file_make_dirs(const char *path, struct error *err);
/* A hidden name in the directory of `path` that no other process or host will choose. */
char *file_temp_name(const char *path);
/* A file to write and read back, in the directory of `path`, that vanishes when it is closed. NULL
 * with errno. */
FILE *file_open_nameless(const char *path);

/* Sets err to say that snug will not replace this file, which it did not write. Returns false. */
bool file_refuse_foreign(const char *path, struct error *err);
/* Makes a network or FUSE mount forget what it has cached about a directory and its entries, so
 * that what other hosts wrote there is seen. */
void file_revalidate_dir(const char *path);

char *path_join(const char *dir, const char *name);     /* an absolute name stands alone */
const char *path_base(const char *path);                /* what follows the last slash */
char *path_dir(const char *path);                       /* "." where there is no slash */
bool path_is_within(const char *path, const char *dir); /* or is it; false for NULL or "" */
char *path_absolute(const char *path);                  /* resolves no link */
/* The executable file that execvp would run, or NULL. `search` is a PATH; NULL means ours. */
char *path_find_program(const char *name, const char *search);
