#include "host/roster.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "host/proc.h"
#include "host/scratch.h"
#include "host/supervisor.h"

enum { CROWD = 24, SPARE_FILES = 128, STRAY_PATIENCE_S = 5 };

/* What a dead supervisor left to us. Our other children are in our own session. */
static bool is_stray(const struct roster *roster, pid_t pid)
{
    for (size_t i = 0; i < roster->slot_count; i++)
        if (roster->slots[i]->pid == pid)
            return false;
    return getsid(pid) != getsid(0);
}

static void kill_strays(const struct roster *roster)
{
    double deadline_s = clock_now_s() + STRAY_PATIENCE_S;
    for (bool found = true; found && clock_now_s() < deadline_s; usleep(found ? 1000 : 0)) {
        AUTO(pids_free) struct pids children = proc_children(getpid(), false);
        found = false;
        for (size_t i = 0; i < children.count; i++) {
            if (!is_stray(roster, children.items[i]))
                continue;
            found = true;
            kill(children.items[i], SIGKILL);
            waitpid(children.items[i], NULL, WNOHANG | __WALL);
        }
    }
}

void roster_dismiss(struct roster *roster, struct slot *slot)
{
    int status = 0;
    fd_close(&slot->wire.fd);
    slot->wire.taken = slot->wire.in.length;
    if (slot->pid)
        waitpid(slot->pid, &status, 0);
    slot->pid = 0;
    slot->has_worker = false;
    if (status) {
        kill_strays(roster);
        scratch_remove_abandoned();
    }
}

void roster_dismiss_idle(struct roster *roster)
{
    roster_retire_idle_workers(roster);
    for (size_t i = 0; i < roster->idle_count; i++)
        roster_dismiss(roster, roster->idle[i]);
}

bool roster_retire_worker(struct slot *slot)
{
    bool had = slot->has_worker && wire_send(&slot->wire, WIRE_RETIRE, NULL, 0);
    slot->has_worker = false;
    return had;
}

bool roster_retire_idle_workers(struct roster *roster)
{
    bool any = false;
    for (size_t i = 0; i < roster->idle_count; i++)
        any |= roster_retire_worker(roster->idle[i]);
    return any;
}

static void make_room_for_files(struct roster *roster)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || roster->slot_count + SPARE_FILES < files.rlim_cur)
        return;
    if (!roster->open_files &&
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) == 0)
        roster->open_files = files.rlim_cur;
}

static bool hire(struct roster *roster, struct slot *slot)
{
    make_room_for_files(roster);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    AUTO(fd_close) int theirs = ends[1];
    slot->wire.fd = ends[0];
    struct supervisor_setup setup = {theirs, roster->suspend_fd, roster->open_files,
                                     roster->cgroup};
    struct epoll_event entry = {.events = EPOLLIN, .data.u64 = slot->index};
    pid_t pid = epoll_ctl(roster->epoll_fd, EPOLL_CTL_ADD, slot->wire.fd, &entry) == 0
                    ? supervisor_start(&setup, !slot->foreground)
                    : -1;
    if (pid < 0)
        fd_close(&slot->wire.fd);
    slot->pid = MAX(pid, 0);
    if (pid > 0 && slot->index == CROWD)
        for (size_t i = 0; i < CROWD; i++)
            wire_send(&roster->slots[i]->wire, WIRE_CROWDED, NULL, 0);
    if (pid > 0 && roster->slot_count > CROWD)
        wire_send(&slot->wire, WIRE_CROWDED, NULL, 0);
    return pid > 0;
}

enum fit { FIT_NONE, FIT_REPLACES_WORKER, FIT_FREE, FIT_BEST };

static enum fit fit_of(const struct slot *slot, const struct launch *launch, bool is_full)
{
    if (slot->foreground != (launch->io == LAUNCH_FOREGROUND))
        return FIT_NONE;
    if (!slot->has_worker)
        return launch->message ? FIT_FREE : FIT_BEST;
    if (!launch->message)
        return is_full ? FIT_REPLACES_WORKER : FIT_NONE;
    return slot->worker_key == launch->worker_key ? FIT_BEST : FIT_REPLACES_WORKER;
}

static struct slot *take_slot(struct roster *roster, const struct launch *launch)
{
    enum fit best = FIT_NONE;
    size_t at = 0;
    for (size_t i = roster->idle_count; i > 0 && best != FIT_BEST; i--) {
        enum fit fit =
            fit_of(roster->idle[i - 1], launch, roster->slot_count >= roster->most_slots);
        if (fit > best) {
            best = fit;
            at = i - 1;
        }
    }
    if (best != FIT_BEST && launch->worker_has_gpu)
        roster_retire_idle_workers(roster);
    if (best != FIT_NONE) {
        struct slot *slot = roster->idle[at];
        roster->idle[at] = roster->idle[--roster->idle_count];
        return slot;
    }
    struct slot *slot = xcalloc(1, sizeof *slot);
    slot->index = roster->slot_count;
    slot->wire.fd = -1;
    slot->foreground = launch->io == LAUNCH_FOREGROUND;
    *ARRAY_PUSH(roster->slots, roster->slot_count) = slot;
    roster->idle = xrealloc(roster->idle, roster->slot_count, sizeof(struct slot *));
    return slot;
}

void roster_release(struct roster *roster, struct slot *slot)
{
    slot->live = false;
    slot->mem_bytes = 0;
    roster->idle[roster->idle_count++] = slot;
}

struct slot *roster_assign(struct roster *roster, const struct launch *launch)
{
    struct slot *slot = take_slot(roster, launch);
    if (slot->pid && wire_send_launch(&slot->wire, launch))
        return slot;
    roster_dismiss(roster, slot);
    if (hire(roster, slot) && wire_send_launch(&slot->wire, launch))
        return slot;
    roster_release(roster, slot);
    return NULL;
}

void roster_close(struct roster *roster)
{
    roster_retire_idle_workers(roster);
    for (size_t i = 0; i < roster->slot_count; i++)
        fd_close(&roster->slots[i]->wire.fd); /* so that they all end at once */
    for (size_t i = 0; i < roster->slot_count; i++)
        roster_dismiss(roster, roster->slots[i]);
    for (size_t i = 0; i < roster->slot_count; i++) {
        strbuf_free(&roster->slots[i]->wire.in);
        free(roster->slots[i]);
    }
    free(roster->slots);
    free(roster->idle);
}
