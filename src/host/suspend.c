#include "host/suspend.h"

#include <signal.h>
#include <sys/eventfd.h>

#include "base/thread.h"
#include "os/file.h"

struct suspend {
    int fd;
    pthread_t thread;
    bool has_thread, closing;
};

static sigset_t only_stop(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTSTP);
    return set;
}

static void *take_stops(void *argument)
{
    struct suspend *suspend = argument;
    sigset_t stop = only_stop();
    int number;
    while (sigwait(&stop, &number) == 0 && !__atomic_load_n(&suspend->closing, __ATOMIC_ACQUIRE)) {
        eventfd_write(suspend->fd, 1);
        raise(SIGTSTP);
        pthread_sigmask(SIG_UNBLOCK, &stop, NULL); /* the whole process stops here, until `fg` */
        pthread_sigmask(SIG_BLOCK, &stop, NULL);
        eventfd_read(suspend->fd, &(eventfd_t){0});
    }
    return NULL;
}

struct suspend *suspend_open(void)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return NULL;
    struct suspend *suspend = xcalloc(1, sizeof *suspend);
    sigset_t stop = only_stop();
    suspend->fd = fd;
    suspend->has_thread = thread_start(&suspend->thread, take_stops, suspend);
    if (suspend->has_thread)
        pthread_sigmask(SIG_BLOCK, &stop, NULL);
    return suspend;
}

int suspend_fd(const struct suspend *suspend)
{
    return suspend->fd;
}

void suspend_close(struct suspend *suspend)
{
    if (!suspend)
        return;
    if (suspend->has_thread) {
        __atomic_store_n(&suspend->closing, true, __ATOMIC_RELEASE);
        pthread_kill(suspend->thread, SIGTSTP);
        pthread_join(suspend->thread, NULL);
    }
    fd_close(&suspend->fd);
    free(suspend);
}
