/* spool: one output stream of a task, read from a pipe. It holds the last POOL_INLINE_BYTES, and
 * makes a file only for a stream that is longer. */
#pragma once

#include "host/pool.h"

struct spool {
    int read_fd, write_fd; /* both stay open, so the pipe never reports its end */
    int file_fd;
    const char *path;
    bool echo;              /* what is read goes to our standard output too */
    int error;              /* why the file could not be written; it has then been removed */
    enum shortage shortage; /* as it was before that */
    int64_t total_bytes;
    size_t length;
    char tail[POOL_INLINE_BYTES];
};

void spool_init(struct spool *spool);
bool spool_open_pipe(struct spool *spool); /* unless it has one; on false, errno says why */
void spool_close_pipe(struct spool *spool);

/* `path` is borrowed until spool_end. With NULL or "/dev/null", only the tail is kept. */
void spool_begin(struct spool *spool, const char *path);
/* Reads once: call it when the pipe is readable. Returns how much it read. */
size_t spool_pump(struct spool *spool);
/* Takes what is still in the pipe and closes the file. The capture points into the spool. */
struct capture spool_end(struct spool *spool);
