#include "host/slots.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/scratch.h"
#include "host/supervisor.h"
#include "os/file.h"
#include "os/proc.h"

enum { CROWD = 24, SPARE_FILES = 128, ORPHAN_PATIENCE_S = 5 };

struct supervisor_slot {
    size_t index;
    pid_t pid;
    struct wire wire;
    bool foreground, has_worker;
    uint64_t worker_key;
};

struct slots {
    int epoll_fd, suspend_fd;
    size_t max_slots;
    struct supervisor_slot **all, **idle;
    size_t count, idle_count;
    rlim_t open_files; /* the soft limit before we raised it, or 0 */
};

struct slots *slots_open(int epoll_fd, int suspend_fd, size_t max_slots)
{
    struct slots *self = xmalloc(sizeof *self);
    *self = (struct slots){epoll_fd, suspend_fd, .max_slots = max_slots};
    return self;
}

size_t slots_count(const struct slots *self)
{
    return self->count;
}

size_t slots_busy_count(const struct slots *self)
{
    return self->count - self->idle_count;
}

pid_t slots_pid(const struct slots *self, size_t index)
{
    return self->all[index]->pid;
}

struct wire *slots_wire(const struct slots *self, size_t index)
{
    return &self->all[index]->wire;
}

/* Whether a child is the orphan of a dead supervisor. Our other children are in our own session. */
static bool is_orphan(const struct slots *self, pid_t pid)
{
    for (size_t i = 0; i < self->count; i++)
        if (self->all[i]->pid == pid)
            return false;
    return getsid(pid) != getsid(0);
}

static void kill_orphans(const struct slots *self)
{
    double deadline_s = clock_now_s() + ORPHAN_PATIENCE_S;
    for (bool found = true; found && clock_now_s() < deadline_s; usleep(found ? 1000 : 0)) {
        AUTO(pids_free) struct pids children = proc_children(getpid(), false);
        found = false;
        for (size_t i = 0; i < children.count; i++) {
            if (!is_orphan(self, children.items[i]))
                continue;
            found = true;
            kill(children.items[i], SIGKILL);
            waitpid(children.items[i], NULL, WNOHANG | __WALL);
        }
    }
}

void slots_end_supervisor(struct slots *self, size_t index)
{
    struct supervisor_slot *slot = self->all[index];
    int status = 0;
    fd_close(&slot->wire.fd);
    slot->wire.taken = slot->wire.in.length;
    if (slot->pid)
        waitpid(slot->pid, &status, 0);
    slot->pid = 0;
    slot->has_worker = false;
    if (status) {
        kill_orphans(self);
        scratch_remove_abandoned();
    }
}

void slots_end_idle_supervisors(struct slots *self)
{
    slots_retire_idle_workers(self);
    for (size_t i = 0; i < self->idle_count; i++)
        slots_end_supervisor(self, self->idle[i]->index);
}

bool slots_retire_worker(struct slots *self, size_t index)
{
    struct supervisor_slot *slot = self->all[index];
    bool had = slot->has_worker && wire_send(&slot->wire, WIRE_RETIRE, NULL, 0);
    slot->has_worker = false;
    return had;
}

bool slots_retire_idle_workers(struct slots *self)
{
    bool any = false;
    for (size_t i = 0; i < self->idle_count; i++)
        any |= slots_retire_worker(self, self->idle[i]->index);
    return any;
}

static void make_room_for_files(struct slots *self)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || self->count + SPARE_FILES < files.rlim_cur)
        return;
    if (!self->open_files &&
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) == 0)
        self->open_files = files.rlim_cur;
}

static bool start_supervisor(struct slots *self, struct supervisor_slot *slot, const char *cgroup)
{
    make_room_for_files(self);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    AUTO(fd_close) int theirs = ends[1];
    slot->wire.fd = ends[0];
    struct supervisor_setup setup = {theirs, self->suspend_fd, self->open_files, cgroup};
    struct epoll_event entry = {.events = EPOLLIN, .data.u64 = slot->index};
    pid_t pid = epoll_ctl(self->epoll_fd, EPOLL_CTL_ADD, slot->wire.fd, &entry) == 0
                    ? supervisor_start(&setup, !slot->foreground)
                    : -1;
    if (pid < 0)
        fd_close(&slot->wire.fd);
    slot->pid = MAX(pid, 0);
    if (pid > 0 && slot->index == CROWD)
        for (size_t i = 0; i < CROWD; i++)
            wire_send(&self->all[i]->wire, WIRE_CROWDED, NULL, 0);
    if (pid > 0 && self->count > CROWD)
        wire_send(&slot->wire, WIRE_CROWDED, NULL, 0);
    return pid > 0;
}

enum fit { FIT_NONE, FIT_REPLACES_WORKER, FIT_FREE, FIT_BEST };

static enum fit fit_of(const struct supervisor_slot *slot, const struct launch *launch,
                       bool is_full)
{
    if (slot->foreground != (launch->io == LAUNCH_FOREGROUND))
        return FIT_NONE;
    if (!slot->has_worker)
        return launch->message ? FIT_FREE : FIT_BEST;
    if (!launch->message)
        return is_full ? FIT_REPLACES_WORKER : FIT_NONE;
    return slot->worker_key == launch->worker_key ? FIT_BEST : FIT_REPLACES_WORKER;
}

static struct supervisor_slot *take_slot(struct slots *self, const struct launch *launch)
{
    enum fit best = FIT_NONE;
    size_t at = 0;
    for (size_t i = self->idle_count; i > 0 && best != FIT_BEST; i--) {
        enum fit fit = fit_of(self->idle[i - 1], launch, self->count >= self->max_slots);
        if (fit > best) {
            best = fit;
            at = i - 1;
        }
    }
    if (best != FIT_BEST && launch->worker_has_gpu)
        slots_retire_idle_workers(self);
    if (best != FIT_NONE) {
        struct supervisor_slot *slot = self->idle[at];
        self->idle[at] = self->idle[--self->idle_count];
        return slot;
    }
    struct supervisor_slot *slot = xcalloc(1, sizeof *slot);
    slot->index = self->count;
    slot->wire.fd = -1;
    slot->foreground = launch->io == LAUNCH_FOREGROUND;
    *ARRAY_PUSH(self->all, self->count) = slot;
    self->idle = xrealloc(self->idle, self->count, sizeof(struct supervisor_slot *));
    return slot;
}

void slots_release(struct slots *self, size_t index, bool has_worker)
{
    self->all[index]->has_worker = has_worker && self->all[index]->pid;
    self->idle[self->idle_count++] = self->all[index];
}

ssize_t slots_assign(struct slots *self, const struct launch *launch, const char *cgroup)
{
    struct supervisor_slot *slot = take_slot(self, launch);
    slot->worker_key = launch->worker_key;
    if (slot->pid && wire_send_launch(&slot->wire, launch))
        return (ssize_t)slot->index;
    slots_end_supervisor(self, slot->index);
    if (start_supervisor(self, slot, cgroup) && wire_send_launch(&slot->wire, launch))
        return (ssize_t)slot->index;
    slots_release(self, slot->index, false);
    return -1;
}

void slots_close(struct slots *self)
{
    if (!self)
        return;
    slots_retire_idle_workers(self);
    for (size_t i = 0; i < self->count; i++)
        fd_close(&self->all[i]->wire.fd); /* so that they all end at once */
    for (size_t i = 0; i < self->count; i++)
        slots_end_supervisor(self, i);
    for (size_t i = 0; i < self->count; i++) {
        strbuf_free(&self->all[i]->wire.in);
        free(self->all[i]);
    }
    free(self->all);
    free(self->idle);
    free(self);
}
