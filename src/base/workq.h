/* workq: slow work, such as waiting for a disk, done on other threads. */
#pragma once

#include "base/alloc.h"

struct workq;

/* Embedded in the caller's own struct, which must outlive the work. */
struct work {
    void (*run)(void *context);
    void *context;
    struct work *next;
};

/* Threads start only when there is work for them. */
struct workq *workq_open(int max_threads);
void workq_push(struct workq *queue, struct work *work);
/* Readable while finished work waits to be taken. */
int workq_fd(const struct workq *queue);
/* The context of some finished work, or NULL. */
void *workq_take(struct workq *queue);
void workq_close(struct workq *queue); /* finishes what was pushed; accepts NULL */

/* Calls body(context, i) for each i below count, on up to `threads` threads, and waits.
 * After one call returns false, some higher i may be left out, but no lower one. */
void parallel_for(size_t count, int threads, bool (*body)(void *context, size_t i), void *context);
