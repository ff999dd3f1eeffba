/* spool: one output stream of a task, read from a pipe. It holds the last POOL_INLINE_BYTES, and
 * makes a file only for a stream that is longer, or whose task outlasts POOL_LOG_DELAY_S. */
#pragma once

#include "host/pool.h"

struct spool;

struct spool *spool_new(void);
void spool_free(struct spool *spool);

/* Opens the pipe unless it is open. Returns the end to give the task, or -1 with errno. */
int spool_open_pipe(struct spool *spool);
void spool_close_pipe(struct spool *spool);
int spool_read_fd(const struct spool *spool); /* or -1 */

/* `path` is borrowed until the next begin. With NULL or "/dev/null", only the tail is kept. With
 * `echo`, what is read goes to our standard output too. */
void spool_begin(struct spool *spool, const char *path, bool echo);
/* Reads once: call it when the pipe is readable. Returns how much it read. */
size_t spool_pump(struct spool *spool);
/* Makes the file once that is due. Returns when to call it again, or INFINITY. */
double spool_tick(struct spool *spool);
/* For a task whose end nobody will record: puts all that it printed in the file. */
void spool_rescue(struct spool *spool);
/* Takes what is still in the pipe and closes the file. The capture points into the spool. */
struct capture spool_end(struct spool *spool);
/* Says why the file could not be written, and has been removed; or NULL. The caller frees it. */
char *spool_describe_failure(const struct spool *spool);
enum shortage spool_shortage(const struct spool *spool); /* as it was before that removal */
