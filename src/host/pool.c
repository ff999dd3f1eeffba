#include "host/pool.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "host/delegate.h"
#include "host/pressure.h"
#include "host/proc.h"
#include "host/supervisor.h"
#include "host/suspend.h"
#include "host/wire.h"

enum { BATCH = 64, CROWD = 24, SPARE_FILES = 128, STRAY_PATIENCE_S = 5 };
/* A task shorter than this that succeeded has had no time to lose a child to the kernel. */
#define BRIEF_S 0.01

/* An epoll entry holds a kind in its low bits, and above them a position in that kind's array. */
enum source { SOURCE_SIGNALS, SOURCE_SLOT, SOURCE_WATCH, SOURCE_BITS = 2 };

struct slot {
    size_t index;
    pid_t pid; /* of its supervisor; 0 while it has none */
    struct wire wire;
    bool foreground, has_worker;
    uint64_t worker_key;

    bool live;
    void *owner;
    uint64_t serial;
    struct request limits;
    int64_t mem_bytes, oom_kills;
    enum stop stop;
    int asked; /* the resource that it has just asked about, or -1 */
};

struct pool {
    int epoll_fd, signal_fd;
    sigset_t mask_before;
    struct suspend suspend;
    struct delegation delegation;
    rlim_t open_files; /* the soft limit before we raised it, or 0 */

    struct slot **slots, **idle;
    size_t slot_count, idle_count;
    void **watchers;
    size_t watcher_count;
    uint64_t launches;
    bool in_foreground, saw_ctrl_c;

    struct epoll_event ready[BATCH];
    int ready_count, ready_next;
    struct slot *reading; /* may have whole frames left */
    struct slot *delayed; /* has ended, and delayed_event is still to be delivered */
    struct pool_event delayed_event;

    struct machine machine;
    struct machine_gauge *gauge;
    int64_t available_at_start_bytes, oom_kills;
    double check_at_s;
};

static bool listen_to(struct pool *pool, int fd, enum source source, size_t index)
{
    struct epoll_event entry = {.events = EPOLLIN, .data.u64 = index << SOURCE_BITS | source};
    return epoll_ctl(pool->epoll_fd, EPOLL_CTL_ADD, fd, &entry) == 0;
}

static int take_over_signals(sigset_t *mask_before)
{
    signal(SIGCHLD, SIG_DFL); /* if it was ignored, no child could be waited for */
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGQUIT);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* nohup */
        sigaddset(&set, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &set, mask_before);
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

struct pool *pool_open(struct error *err)
{
    struct pool *pool = xcalloc(1, sizeof *pool);
    pool->suspend.fd = -1;
    pool->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    pool->signal_fd = take_over_signals(&pool->mask_before);
    if (pool->epoll_fd < 0 || pool->signal_fd < 0 || !suspend_open(&pool->suspend) ||
        !listen_to(pool, pool->signal_fd, SOURCE_SIGNALS, 0)) {
        error_write_errno(err, "cannot set up to run tasks");
        pool_close(pool);
        return NULL;
    }
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    machine_read(&pool->machine);
    pool->gauge = machine_gauge_open();
    pool->available_at_start_bytes = machine_gauge_available_bytes(pool->gauge);
    pool->oom_kills = machine_gauge_oom_kills(pool->gauge);
    return pool;
}

void pool_watch(struct pool *pool, int fd, void *owner)
{
    listen_to(pool, fd, SOURCE_WATCH, pool->watcher_count);
    *ARRAY_PUSH(pool->watchers, pool->watcher_count) = owner;
}

/* What a dead supervisor left to us. Our other children are in our own session. */
static bool is_stray(const struct pool *pool, pid_t pid)
{
    for (size_t i = 0; i < pool->slot_count; i++)
        if (pool->slots[i]->pid == pid)
            return false;
    return getsid(pid) != getsid(0);
}

static void kill_strays(const struct pool *pool)
{
    double deadline_s = clock_now_s() + STRAY_PATIENCE_S;
    for (bool found = true; found && clock_now_s() < deadline_s; usleep(found ? 1000 : 0)) {
        AUTO(pids_free) struct pids children = proc_children(getpid(), false);
        found = false;
        for (size_t i = 0; i < children.count; i++) {
            if (!is_stray(pool, children.items[i]))
                continue;
            found = true;
            kill(children.items[i], SIGKILL);
            waitpid(children.items[i], NULL, WNOHANG | __WALL);
        }
    }
}

/* Its supervisor ends when the socket closes. If it was killed, its tasks are ours to end. */
static void dismiss(struct pool *pool, struct slot *slot)
{
    int status = 0;
    fd_close(&slot->wire.fd);
    slot->wire.taken = slot->wire.in.length;
    if (slot->pid)
        waitpid(slot->pid, &status, 0);
    slot->pid = 0;
    slot->has_worker = false;
    if (status)
        kill_strays(pool);
}

static bool retire_idle_workers(struct pool *pool)
{
    bool any = false;
    for (size_t i = 0; i < pool->idle_count; i++) {
        struct slot *slot = pool->idle[i];
        any |= slot->has_worker && wire_send(&slot->wire, WIRE_RETIRE, NULL, 0);
        slot->has_worker = false;
    }
    return any;
}

void pool_close(struct pool *pool)
{
    if (!pool)
        return;
    retire_idle_workers(pool);
    for (size_t i = 0; i < pool->slot_count; i++)
        fd_close(&pool->slots[i]->wire.fd); /* so that they all end at once */
    for (size_t i = 0; i < pool->slot_count; i++)
        dismiss(pool, pool->slots[i]);
    for (size_t i = 0; i < pool->slot_count; i++) {
        strbuf_free(&pool->slots[i]->wire.in);
        free(pool->slots[i]);
    }
    delegate_release(&pool->delegation);
    suspend_close(&pool->suspend);
    machine_gauge_close(pool->gauge);
    fd_close(&pool->epoll_fd);
    /* A signal that came too late to stop anything must not cost the summary. */
    for (struct signalfd_siginfo late; read(pool->signal_fd, &late, sizeof late) > 0;)
        continue;
    pthread_sigmask(SIG_SETMASK, &pool->mask_before, NULL);
    fd_close(&pool->signal_fd);
    free(pool->slots);
    free(pool->idle);
    free(pool->watchers);
    free(pool);
}

static void make_room_for_files(struct pool *pool)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || pool->slot_count + SPARE_FILES < files.rlim_cur)
        return;
    if (!pool->open_files &&
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) == 0)
        pool->open_files = files.rlim_cur;
}

static bool hire(struct pool *pool, struct slot *slot)
{
    make_room_for_files(pool);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    AUTO(fd_close) int theirs = ends[1];
    slot->wire.fd = ends[0];
    struct supervisor_setup setup = {theirs, pool->suspend.fd, pool->open_files,
                                     pool->delegation.path};
    pid_t pid = listen_to(pool, slot->wire.fd, SOURCE_SLOT, slot->index)
                    ? supervisor_start(&setup, !slot->foreground)
                    : -1;
    if (pid < 0)
        fd_close(&slot->wire.fd);
    slot->pid = MAX(pid, 0);
    if (pid > 0 && slot->index == CROWD)
        for (size_t i = 0; i < CROWD; i++)
            wire_send(&pool->slots[i]->wire, WIRE_CROWDED, NULL, 0);
    if (pid > 0 && pool->slot_count > CROWD)
        wire_send(&slot->wire, WIRE_CROWDED, NULL, 0);
    return pid > 0;
}

enum fit { FIT_NONE, FIT_REPLACES_WORKER, FIT_FREE, FIT_BEST };

static enum fit fit_of(const struct slot *slot, const struct launch *launch)
{
    if (slot->foreground != (launch->io == LAUNCH_FOREGROUND))
        return FIT_NONE;
    if (!launch->message)
        return slot->has_worker ? FIT_NONE : FIT_BEST;
    if (!slot->has_worker)
        return FIT_FREE;
    return slot->worker_key == launch->worker_key ? FIT_BEST : FIT_REPLACES_WORKER;
}

static struct slot *take_slot(struct pool *pool, const struct launch *launch)
{
    enum fit best = FIT_NONE;
    size_t at = 0;
    for (size_t i = pool->idle_count; i > 0 && best != FIT_BEST; i--) {
        enum fit fit = fit_of(pool->idle[i - 1], launch);
        if (fit > best) {
            best = fit;
            at = i - 1;
        }
    }
    if (best != FIT_NONE) {
        struct slot *slot = pool->idle[at];
        pool->idle[at] = pool->idle[--pool->idle_count];
        return slot;
    }
    struct slot *slot = xcalloc(1, sizeof *slot);
    slot->index = pool->slot_count;
    slot->wire.fd = -1;
    slot->foreground = launch->io == LAUNCH_FOREGROUND;
    *ARRAY_PUSH(pool->slots, pool->slot_count) = slot;
    pool->idle = xrealloc(pool->idle, pool->slot_count, sizeof(struct slot *));
    return slot;
}

static void release_slot(struct pool *pool, struct slot *slot)
{
    slot->live = false;
    slot->mem_bytes = 0;
    pool->idle[pool->idle_count++] = slot;
    if (slot->foreground)
        pool->in_foreground = pool->saw_ctrl_c = false;
    if (slot->stop == STOP_PRESSURE)
        pool->check_at_s = 0;
}

static bool hand_over(struct pool *pool, struct slot *slot, const struct launch *launch)
{
    if (slot->pid && wire_send_launch(&slot->wire, launch))
        return true;
    dismiss(pool, slot);
    return hire(pool, slot) && wire_send_launch(&slot->wire, launch);
}

struct slot *pool_start(struct pool *pool, const struct launch *launch, struct error *err)
{
    struct launch sent = *launch;
    if (sent.io == LAUNCH_FOREGROUND)
        sent.limits.mem_bytes = sent.limits.time_s = sent.stall_s = 0;
    /* Only now, since it can take a call to systemd, and before there is a supervisor to move. */
    if (!pool->slot_count && sent.limits.mem_bytes)
        pool->delegation = delegate_acquire();

    struct slot *slot = take_slot(pool, &sent);
    if (!hand_over(pool, slot, &sent)) {
        error_write_errno(err, "cannot start a process to supervise a task");
        if (err->code == EAGAIN || err->code == EMFILE)
            error_hint(err, "run fewer tasks at once with -j, or raise 'ulimit -%c'",
                       err->code == EAGAIN ? 'u' : 'n');
        release_slot(pool, slot);
        return NULL;
    }
    slot->live = true;
    slot->owner = sent.owner;
    slot->serial = pool->launches++;
    slot->limits = sent.limits;
    slot->worker_key = sent.worker_key;
    slot->oom_kills = pool->oom_kills;
    slot->stop = STOP_NONE;
    slot->asked = -1;
    pool->in_foreground |= slot->foreground;
    if (isinf(pool->check_at_s))
        pool->check_at_s = clock_now_s() + BRIEF_S;
    return slot;
}

void pool_refuse(struct slot *slot, enum resource which)
{
    slot->asked = -1;
    wire_send(&slot->wire, WIRE_REFUSE, &which, sizeof which);
}

void pool_stretch(struct slot *slot, const struct request *limits)
{
    /* A task whose question went unanswered would stay frozen. */
    if (slot->asked >= 0 &&
        request_get(limits, slot->asked) <= request_get(&slot->limits, slot->asked))
        pool_refuse(slot, slot->asked);
    slot->asked = -1;
    slot->limits = *limits;
    wire_send(&slot->wire, WIRE_STRETCH, limits, sizeof *limits);
}

void pool_stop(struct slot *slot, enum stop why, bool at_once)
{
    if (slot->stop == STOP_NONE)
        slot->stop = why;
    struct stop_order order = {why, at_once};
    wire_send(&slot->wire, WIRE_STOP, &order, sizeof order);
}

int64_t pool_slot_mem_bytes(const struct slot *slot)
{
    return slot->mem_bytes;
}

int64_t pool_mem_bytes(const struct pool *pool)
{
    int64_t total = 0;
    for (size_t i = 0; i < pool->slot_count; i++)
        total += pool->slots[i]->mem_bytes;
    return total;
}

bool pool_slot_has_pid(const struct slot *slot, int pid)
{
    for (struct proc_stat stat; pid > 1 && proc_stat(pid, &stat); pid = stat.parent)
        if (stat.parent == slot->pid)
            return true;
    return false;
}

/* A peak counts the program's code, which a limit does not: that alone is no excess. */
static void judge_peak(const struct report *report, struct evidence *evidence)
{
    int64_t limit = evidence->limits.mem_bytes;
    if (!limit || evidence->stop == STOP_MEMORY)
        return;
    evidence->brief_excess = !report->in_cgroup && report->touched_bytes > limit;
    if (!evidence->brief_excess)
        evidence->usage.peak_mem_bytes = MIN(evidence->usage.peak_mem_bytes, limit);
}

static void read_report(struct pool *pool, struct slot *slot, const struct frame *frame,
                        struct pool_event *event)
{
    struct report report;
    wire_read_report(frame, &report);
    *event = report.event;
    slot->has_worker = report.has_worker;

    struct evidence *evidence = &event->evidence;
    evidence->limits = slot->limits;
    evidence->log = event->err.bytes;
    evidence->log_length = event->err.length;
    evidence->output = event->out.bytes;
    evidence->output_length = event->out.length;
    judge_peak(&report, evidence);
    /* Our order crossed its report. What ended us has probably ended it too. */
    bool failed = evidence->exit_code != 0;
    if (failed && evidence->stop == STOP_NONE && !evidence->start_errno)
        evidence->stop = slot->stop;
    if (failed || evidence->usage.elapsed_s > BRIEF_S)
        pool->oom_kills = machine_gauge_oom_kills(pool->gauge);
    evidence->oom_kill_nearby = !report.in_cgroup && pool->oom_kills > slot->oom_kills;
}

static void end_launch(struct pool *pool, struct slot *slot, struct pool_event *event)
{
    event->kind = POOL_ENDED;
    event->owner = slot->owner;
    struct evidence *evidence = &event->evidence;
    if (!slot->foreground || !pool->saw_ctrl_c ||
        (evidence->signal != SIGINT && evidence->exit_code != 128 + SIGINT)) {
        release_slot(pool, slot);
        return;
    }
    /* As in a shell: Ctrl-C is the task's, and becomes ours only if the task dies of it. */
    evidence->stop = STOP_CANCEL;
    pool->delayed = slot;
    pool->delayed_event = *event;
    *event = (struct pool_event){.kind = POOL_SIGNAL, .signal = SIGINT};
}

static bool take_frames(struct pool *pool, struct slot *slot, struct pool_event *event)
{
    for (struct frame frame; wire_next(&slot->wire, &frame);) {
        if (frame.kind == WIRE_USAGE) {
            memcpy(&slot->mem_bytes, frame.bytes, sizeof slot->mem_bytes);
        } else if (frame.kind == WIRE_REPORT) {
            read_report(pool, slot, &frame, event);
            end_launch(pool, slot, event);
            return true;
        } else if (slot->stop == STOP_NONE) {
            struct question question;
            memcpy(&question, frame.bytes, sizeof question);
            slot->asked = question.resource;
            slot->mem_bytes = question.in_use_bytes;
            *event = (struct pool_event){.kind = POOL_AT_LIMIT, .owner = slot->owner};
            event->resource = question.resource;
            event->in_use_bytes = question.in_use_bytes;
            event->idle_s = question.idle_s;
            return true;
        }
    }
    return false;
}

static bool take_from_slot(struct pool *pool, struct slot *slot, struct pool_event *event)
{
    if (!slot->pid)
        return false;
    if (wire_fill(&slot->wire)) {
        pool->reading = slot;
        return false;
    }
    dismiss(pool, slot);
    if (!slot->live)
        return false;
    event->out.bytes = event->err.bytes = "";
    event->evidence = (struct evidence){
        .exit_code = -1,
        .stop = slot->stop == STOP_NONE ? STOP_SHUTDOWN : slot->stop,
        .stop_detail = "the process that supervised it was killed",
        .limits = slot->limits,
        .usage = {-1, -1, -1, -1, -1},
    };
    end_launch(pool, slot, event);
    return true;
}

static bool take_signal(struct pool *pool, struct pool_event *event)
{
    struct signalfd_siginfo info;
    if (read(pool->signal_fd, &info, sizeof info) != sizeof info)
        return false;
    bool from_keyboard =
        info.ssi_code == SI_KERNEL && (info.ssi_signo == SIGINT || info.ssi_signo == SIGQUIT);
    if (from_keyboard && pool->in_foreground) {
        pool->saw_ctrl_c = true;
        return false;
    }
    *event = (struct pool_event){.kind = POOL_SIGNAL, .signal = (int)info.ssi_signo};
    return true;
}

/* Counts the live tasks, and returns the youngest; or NULL if one is being stopped already. */
static struct slot *survey(const struct pool *pool, struct pressure_facts *facts)
{
    struct slot *youngest = NULL;
    bool relieved = false;
    for (size_t i = 0; i < pool->slot_count; i++) {
        struct slot *slot = pool->slots[i];
        if (!slot->live || slot->foreground)
            continue;
        facts->live++;
        facts->unlimited += !slot->limits.mem_bytes;
        facts->pool_bytes += slot->mem_bytes;
        relieved |= slot->stop == STOP_PRESSURE;
        if (!youngest || slot->serial > youngest->serial)
            youngest = slot;
    }
    return relieved ? NULL : youngest;
}

static bool check_pressure(struct pool *pool, double now_s, struct pool_event *event)
{
    struct pressure_facts facts = {.available_at_start_bytes = pool->available_at_start_bytes};
    struct slot *youngest = survey(pool, &facts);
    pool->check_at_s = INFINITY;
    if (!facts.live)
        return false;
    facts.available_bytes = machine_gauge_available_bytes(pool->gauge);
    pool->oom_kills = machine_gauge_oom_kills(pool->gauge);
    struct pressure_verdict verdict = pressure_judge(&pool->machine, &facts);
    pool->check_at_s = now_s + verdict.recheck_s;
    if (!verdict.is_short || !youngest || retire_idle_workers(pool))
        return false;
    *event = (struct pool_event){.kind = POOL_PRESSURE, .owner = youngest->owner};
    event->in_use_bytes = facts.pool_bytes;
    return true;
}

static bool take_ready(struct pool *pool, struct pool_event *event)
{
    for (;;) {
        if (pool->reading && take_frames(pool, pool->reading, event))
            return true;
        pool->reading = NULL;
        if (pool->ready_next >= pool->ready_count)
            return false;
        uint64_t entry = pool->ready[pool->ready_next++].data.u64;
        size_t index = entry >> SOURCE_BITS;
        enum source source = entry - (index << SOURCE_BITS);
        if (source == SOURCE_WATCH) {
            *event = (struct pool_event){.kind = POOL_READABLE, .owner = pool->watchers[index]};
            return true;
        }
        if (source == SOURCE_SLOT && take_from_slot(pool, pool->slots[index], event))
            return true;
    }
}

/* A signal goes before the endings that came with it, since it may be what explains them. */
static bool gather(struct pool *pool, double wait_s, struct pool_event *event)
{
    int wait_ms = isinf(wait_s) ? -1 : (int)ceil(MAX(wait_s, 0) * 1000);
    pool->ready_count = epoll_wait(pool->epoll_fd, pool->ready, BATCH, wait_ms);
    pool->ready_next = 0;
    for (int i = 0; i < pool->ready_count; i++)
        if (pool->ready[i].data.u64 == SOURCE_SIGNALS)
            return take_signal(pool, event);
    return false;
}

void pool_wait(struct pool *pool, int timeout_ms, struct pool_event *event)
{
    if (pool->delayed) {
        *event = pool->delayed_event;
        release_slot(pool, STEAL(pool->delayed));
        return;
    }
    *event = (struct pool_event){.kind = POOL_TIMEOUT};
    double deadline_s = timeout_ms < 0 ? INFINITY : clock_now_s() + timeout_ms / 1000.0;
    for (bool waited = false; !take_ready(pool, event); waited = true) {
        double now_s = clock_now_s();
        if ((now_s >= pool->check_at_s && check_pressure(pool, now_s, event)) ||
            (waited && now_s >= deadline_s) ||
            gather(pool, MIN(deadline_s, pool->check_at_s) - now_s, event))
            return;
    }
}
