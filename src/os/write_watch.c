#include "os/write_watch.h"

#include <pthread.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/alloc.h"

/* A user may have as few as 8192 in all, and the tasks may need some. */
enum { MAX_WATCHES = 1024 };
enum { WRITES = IN_MODIFY | IN_MOVE_SELF | IN_DELETE_SELF | IN_MOVE | IN_DELETE };

struct watch_count {
    struct watched_file seen;
    uint32_t users;
};

struct write_watch {
    pthread_mutex_t lock;
    int fd;          /* opened for the first file */
    uint32_t losses; /* how often the kernel has dropped events */
    size_t count;
    struct watch_count watches[MAX_WATCHES];
};

struct write_watch *write_watch_new(void)
{
    struct write_watch *self = xcalloc(1, sizeof *self);
    pthread_mutex_init(&self->lock, NULL);
    self->fd = -1;
    return self;
}

void write_watch_free(struct write_watch *self)
{
    if (self->fd >= 0)
        close(self->fd);
    free(self);
}

static struct watch_count *find_watch(struct write_watch *self, int id)
{
    for (size_t i = 0; i < self->count; i++)
        if (self->watches[i].seen.id == id)
            return &self->watches[i];
    return NULL;
}

static void count_event(struct write_watch *self, const struct inotify_event *event)
{
    self->losses += (event->mask & IN_Q_OVERFLOW) != 0;
    struct watch_count *watch = find_watch(self, event->wd);
    if (!watch)
        return;
    watch->seen.writes += (event->mask & WRITES) != 0;
    watch->seen.touches += (event->mask & IN_ATTRIB) != 0;
}

static void read_events(struct write_watch *self)
{
    _Alignas(struct inotify_event) char events[8192];
    for (ssize_t length = sizeof events; length > (ssize_t)sizeof events / 2;) {
        length = read(self->fd, events, sizeof events);
        for (ssize_t at = 0; at < length;) {
            const struct inotify_event *event = (const void *)(events + at);
            count_event(self, event);
            at += (ssize_t)(sizeof *event + event->len);
        }
    }
}

struct watched_file write_watch_begin(struct write_watch *self, const char *path)
{
    struct watched_file file = {0};
    pthread_mutex_lock(&self->lock);
    if (self->fd < 0)
        self->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    int id = self->count < MAX_WATCHES ? inotify_add_watch(self->fd, path, WRITES | IN_ATTRIB) : -1;
    if (id > 0) {
        struct watch_count *watch = find_watch(self, id);
        if (watch)
            read_events(self);
        else
            *(watch = &self->watches[self->count++]) = (struct watch_count){.seen.id = id};
        watch->users++;
        file = watch->seen;
        file.losses = self->losses;
    }
    pthread_mutex_unlock(&self->lock);
    return file;
}

enum watch_result write_watch_end(struct write_watch *self, struct watched_file *file)
{
    if (!file->id)
        return WATCH_SAW_NOTHING;
    pthread_mutex_lock(&self->lock);
    read_events(self);
    struct watch_count *watch = find_watch(self, file->id);
    enum watch_result result =
        watch->seen.writes != file->writes                                     ? WATCH_SAW_WRITE
        : watch->seen.touches != file->touches && self->losses == file->losses ? WATCH_SAW_TOUCH
                                                                               : WATCH_SAW_NOTHING;
    if (!--watch->users) {
        inotify_rm_watch(self->fd, file->id);
        *watch = self->watches[--self->count];
    }
    pthread_mutex_unlock(&self->lock);
    *file = (struct watched_file){0};
    return result;
}
