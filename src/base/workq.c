#include "base/workq.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/thread.h"

struct work_line {
    struct work *first, *last;
};

struct workq {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct work_line waiting, finished;
    pthread_t *threads;
    int thread_count, max_threads, unfinished;
    int fd;
    bool closing;
};

static void line_join(struct work_line *line, struct work *work)
{
    work->next = NULL;
    *(line->first ? &line->last->next : &line->first) = work;
    line->last = work;
}

static struct work *line_leave(struct work_line *line)
{
    struct work *work = line->first;
    if (work)
        line->first = work->next;
    return work;
}

/* Called and returns with the lock held. */
static void run_first(struct workq *queue)
{
    struct work *work = line_leave(&queue->waiting);
    pthread_mutex_unlock(&queue->lock);
    work->run(work->context);
    pthread_mutex_lock(&queue->lock);
    queue->unfinished--;
    if (!queue->finished.first)
        eventfd_write(queue->fd, 1);
    line_join(&queue->finished, work);
}

static void *serve(void *context)
{
    struct workq *queue = context;
    pthread_mutex_lock(&queue->lock);
    while (queue->waiting.first || !queue->closing) {
        if (queue->waiting.first)
            run_first(queue);
        else
            pthread_cond_wait(&queue->wake, &queue->lock);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

struct workq *workq_open(int max_threads)
{
    struct workq *queue = xcalloc(1, sizeof *queue);
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->wake, NULL);
    queue->threads = xcalloc((size_t)max_threads, sizeof(pthread_t));
    queue->max_threads = max_threads;
    queue->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return queue;
}

void workq_push(struct workq *queue, struct work *work)
{
    pthread_mutex_lock(&queue->lock);
    line_join(&queue->waiting, work);
    queue->unfinished++;
    if (queue->thread_count < MIN(queue->unfinished, queue->max_threads))
        queue->thread_count += thread_start(&queue->threads[queue->thread_count], serve, queue);
    if (queue->thread_count)
        pthread_cond_signal(&queue->wake);
    else
        run_first(queue); /* at the user's limit of processes, no thread can be had */
    pthread_mutex_unlock(&queue->lock);
}

int workq_fd(const struct workq *queue)
{
    return queue->fd;
}

void *workq_take(struct workq *queue)
{
    eventfd_t count;
    pthread_mutex_lock(&queue->lock);
    struct work *work = line_leave(&queue->finished);
    if (work && !queue->finished.first)
        eventfd_read(queue->fd, &count);
    pthread_mutex_unlock(&queue->lock);
    return work ? work->context : NULL;
}

void workq_close(struct workq *queue)
{
    if (!queue)
        return;
    pthread_mutex_lock(&queue->lock);
    queue->closing = true;
    pthread_cond_broadcast(&queue->wake);
    pthread_mutex_unlock(&queue->lock);
    for (int i = 0; i < queue->thread_count; i++)
        pthread_join(queue->threads[i], NULL);
    close(queue->fd);
    free(queue->threads);
    free(queue);
}

struct loop {
    bool (*body)(void *context, size_t i);
    void *context;
    size_t count, stride;
    atomic_size_t next;
    atomic_bool failed;
};

static void *run_loop(void *context)
{
    struct loop *loop = context;
    while (!loop->failed) {
        size_t first = atomic_fetch_add(&loop->next, loop->stride);
        if (first >= loop->count)
            break;
        for (size_t i = first; i < MIN(first + loop->stride, loop->count); i++) {
            if (!loop->body(loop->context, i)) {
                loop->failed = true;
                break;
            }
        }
    }
    return NULL;
}

void parallel_for(size_t count, int threads, bool (*body)(void *context, size_t i), void *context)
{
    /* Strides keep threads off each other's counter, yet leave each hundreds of turns. */
    struct loop loop = {body, context, count, MIN(count / 4096 + 1, 256), 0, false};
    size_t helpers = MIN((size_t)MAX(threads, 1), MAX(count, 1)) - 1, started = 0;
    AUTO(ptr_free) pthread_t *ids = xcalloc(helpers, sizeof(pthread_t));
    while (started < helpers && thread_start(&ids[started], run_loop, &loop))
        started++;
    run_loop(&loop);
    for (size_t i = 0; i < started; i++)
        pthread_join(ids[i], NULL);
}
