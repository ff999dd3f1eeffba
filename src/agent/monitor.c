#include "agent/monitor.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/workq.h"
#include "host/pool.h"
#include "os/file.h"

/* Jobs are many, and share their file system. */
#define LOCAL_INTERVAL_S 1.0
#define JOB_INTERVAL_S 3.0

struct monitor {
    int campaign_fd;
    const char *stem;
    double interval_s, due_s;
    struct workq *thread; /* NULL until there is work for it */
    struct work work;
    bool busy; /* meanwhile, what follows is the thread's */
    struct strbuf rows;
    struct strvec logs;
    double synced_s; /* logs that are older are on the disk; by the clock of files */
};

struct monitor *monitor_open(const struct ledger *ledger, const struct writer *writer)
{
    struct monitor *self = xmalloc(sizeof *self);
    *self = (struct monitor){rundir_fd(ledger_rundir(ledger)), writer->stem,
                             .interval_s = writer->job ? JOB_INTERVAL_S : LOCAL_INTERVAL_S};
    return self;
}

static void forget(struct monitor *self)
{
    strbuf_free(&self->rows);
    strvec_free(&self->logs);
    self->rows = (struct strbuf){0};
    self->logs = (struct strvec){0};
}

void monitor_close(struct monitor *self)
{
    workq_close(self->thread);
    if (self->thread)
        live_remove(self->campaign_fd, self->stem);
    forget(self);
    free(self);
}

bool monitor_is_due(struct monitor *self)
{
    double now_s = clock_now_s();
    if (now_s < self->due_s || (self->busy && !workq_take(self->thread)))
        return false;
    self->busy = false;
    self->due_s = now_s + (self->thread ? self->interval_s : POOL_LOG_DELAY_S / 4);
    forget(self);
    return true;
}

void monitor_note(struct monitor *self, const struct live_row *row, const struct place *place,
                  double elapsed_s)
{
    if (elapsed_s < POOL_LOG_DELAY_S)
        return;
    live_add_row(&self->rows, row);
    strvec_take(&self->logs, outputs_stream_path(place, STREAM_STDOUT));
    strvec_take(&self->logs, outputs_stream_path(place, STREAM_STDERR));
}

/* Syncing a file that has not changed would still flush the disk's cache. The margin is for a file
 * server's clock. */
static void write_and_sync(void *context)
{
    enum { MARGIN_S = 10 };
    struct monitor *self = context;
    double began_s = clock_wall_s();
    live_write(self->campaign_fd, self->stem, &self->rows);
    for (size_t i = 0; i < self->logs.count; i++) {
        AUTO(fd_close) int fd = file_open_regular(AT_FDCWD, self->logs.items[i], O_RDONLY, 0);
        struct stat st;
        if (fd >= 0 && fstat(fd, &st) == 0 && (double)st.st_mtime + MARGIN_S >= self->synced_s)
            fdatasync(fd);
    }
    self->synced_s = began_s;
}

void monitor_flush(struct monitor *self)
{
    if (!self->rows.length)
        return;
    self->thread = self->thread ?: workq_open(1);
    self->work = (struct work){.run = write_and_sync, .context = self};
    self->busy = true;
    workq_push(self->thread, &self->work);
}
