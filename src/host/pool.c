#include "host/pool.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/signals.h"
#include "host/delegate.h"
#include "host/pressure.h"
#include "host/proc.h"
#include "host/roster.h"
#include "host/scratch.h"
#include "host/survivors.h"
#include "host/suspend.h"
#include "host/worker.h"

enum { BATCH = 64 };
/* A task shorter than this that succeeded has had no time to lose a child to the kernel. */
#define BRIEF_S 0.01

/* An epoll entry holds a position in some array, and in its high bits which array that is. */
enum source { SOURCE_SLOT, SOURCE_SIGNALS, SOURCE_WATCH };
enum { SOURCE_SHIFT = 32 };

struct pool {
    int epoll_fd, signal_fd;
    sigset_t mask_before;
    struct suspend suspend;
    struct delegation delegation;
    struct roster roster;
    struct headroom headroom;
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
    struct epoll_event entry = {.events = EPOLLIN,
                                .data.u64 = (uint64_t)source << SOURCE_SHIFT | index};
    return epoll_ctl(pool->epoll_fd, EPOLL_CTL_ADD, fd, &entry) == 0;
}

static int take_over_signals(sigset_t *mask_before)
{
    signal(SIGCHLD, SIG_DFL); /* if it was ignored, no child could be waited for */
    sigset_t set = signals_stopping();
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
    survivors_kill();
    scratch_remove_abandoned();
    pool->headroom = headroom_measure();
    pool->roster = (struct roster){.epoll_fd = pool->epoll_fd,
                                   .suspend_fd = pool->suspend.fd,
                                   .most_slots = (size_t)pool->headroom.slots};
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    machine_read(&pool->machine);
    pool->gauge = machine_gauge_open();
    pool->available_at_start_bytes = machine_gauge_available_bytes(pool->gauge);
    pool->oom_kills = machine_gauge_oom_kills(pool->gauge);
    return pool;
}

struct headroom pool_headroom(const struct pool *pool)
{
    return pool->headroom;
}

void pool_watch(struct pool *pool, int fd, void *owner)
{
    listen_to(pool, fd, SOURCE_WATCH, pool->watcher_count);
    *ARRAY_PUSH(pool->watchers, pool->watcher_count) = owner;
}

void pool_close(struct pool *pool)
{
    if (!pool)
        return;
    roster_close(&pool->roster);
    delegate_release(&pool->delegation);
    suspend_close(&pool->suspend);
    machine_gauge_close(pool->gauge);
    fd_close(&pool->epoll_fd);
    /* A signal that came too late to stop anything must not cost the summary. */
    for (struct signalfd_siginfo late; read(pool->signal_fd, &late, sizeof late) > 0;)
        continue;
    pthread_sigmask(SIG_SETMASK, &pool->mask_before, NULL);
    fd_close(&pool->signal_fd);
    free(pool->watchers);
    free(pool);
}

static void release_slot(struct pool *pool, struct slot *slot)
{
    roster_release(&pool->roster, slot);
    if (slot->foreground)
        pool->in_foreground = pool->saw_ctrl_c = false;
    if (slot->stop == STOP_PRESSURE)
        pool->check_at_s = 0;
}

struct slot *pool_start(struct pool *pool, const struct launch *launch, struct error *err)
{
    struct launch sent = *launch;
    if (sent.io == LAUNCH_FOREGROUND)
        sent.limits.mem_bytes = sent.limits.time_s = sent.stall_s = 0;
    /* Only now, since it can take a call to systemd, and before there is a supervisor to move. */
    if (!pool->roster.slot_count && sent.limits.mem_bytes)
        pool->delegation = delegate_acquire();
    pool->roster.cgroup = pool->delegation.path;

    struct slot *slot = roster_assign(&pool->roster, &sent);
    if (!slot) {
        error_write_errno(err, "cannot start a process to supervise a task");
        if (err->code == EAGAIN || err->code == EMFILE)
            error_hint(err, "run fewer tasks at once with -j, or raise 'ulimit -%c'",
                       err->code == EAGAIN ? 'u' : 'n');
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
    slot->had_neighbours = pool->roster.slot_count - pool->roster.idle_count > 1;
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

void pool_retire_worker(struct slot *slot)
{
    roster_retire_worker(slot);
}

int64_t pool_mem_bytes(const struct pool *pool)
{
    int64_t total = 0;
    for (size_t i = 0; i < pool->roster.slot_count; i++)
        total += pool->roster.slots[i]->mem_bytes;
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

static bool had_neighbours(const struct pool *pool, const struct slot *slot)
{
    return slot->had_neighbours || slot->serial + 1 < pool->launches;
}

/* When polling, the kernel says only that it killed something in snug's cgroup. Tasks are its
 * first choice, so a task that was killed, or that could have lost a large child without showing
 * it, is taken for the victim: running it again costs less than a wrong result. */
static void judge_kernel_kill(const struct pool *pool, const struct slot *slot,
                              const struct report *report, struct evidence *evidence)
{
    if (!evidence->oom_kill_nearby || evidence->stop != STOP_NONE)
        return;
    bool killed = evidence->signal == SIGKILL || evidence->exit_code == 128 + SIGKILL;
    int64_t share_bytes = pool->machine.total_bytes / (int64_t)pool->roster.slot_count;
    bool may_hide_it = machine_gauge_is_confined(pool->gauge) &&
                       (report->had_children || evidence->brief_excess) &&
                       evidence->usage.peak_mem_bytes > share_bytes / 4;
    if (!killed && !may_hide_it)
        return;
    if (evidence->brief_excess) {
        evidence->stop = STOP_MEMORY;
        evidence->stop_detail = "the kernel killed for memory while it was over its limit";
        evidence->brief_excess = false;
    } else {
        evidence->oom_kill_outside = !killed || had_neighbours(pool, slot);
    }
}

/* A task that could not fork because its neighbours had used up the limit is not at fault. */
static void judge_process_limit(struct pool *pool, const struct slot *slot,
                                struct pool_event *event)
{
    struct evidence *evidence = &event->evidence;
    const char *answer = event->answer;
    size_t tasks = pool->roster.slot_count;
    if (!evidence->stop && !evidence->start_errno && had_neighbours(pool, slot) &&
        (answer ? worker_says_error(answer) : evidence->exit_code != 0) &&
        (headroom_explains(evidence->log, evidence->log_length, tasks) ||
         (answer && headroom_explains(answer, strlen(answer), tasks)))) {
        evidence->start_errno = EAGAIN;
        evidence->stop_detail = "the tasks together reached the limit on processes";
    }
    event->short_of_processes = evidence->start_errno == EAGAIN;
    if (event->short_of_processes)
        roster_dismiss_idle(&pool->roster);
}

static void read_report(struct pool *pool, struct slot *slot, const struct frame *frame,
                        struct pool_event *event)
{
    struct report report;
    wire_read_report(frame, &report);
    *event = report.event;
    slot->has_worker = report.has_worker;
    if (report.is_stuck)
        roster_dismiss(&pool->roster, slot);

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
    judge_kernel_kill(pool, slot, &report, evidence);
    judge_process_limit(pool, slot, event);
}

static void end_launch(struct pool *pool, struct slot *slot, struct pool_event *event)
{
    event->kind = POOL_ENDED;
    event->owner = slot->owner;
    event->slot = slot;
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
    roster_dismiss(&pool->roster, slot);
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
    bool from_keyboard = signals_note((int)info.ssi_signo, info.ssi_code);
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
    for (size_t i = 0; i < pool->roster.slot_count; i++) {
        struct slot *slot = pool->roster.slots[i];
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
    if (!verdict.is_short || !youngest || roster_retire_idle_workers(&pool->roster))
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
        size_t index = (uint32_t)entry;
        enum source source = entry >> SOURCE_SHIFT;
        if (source == SOURCE_WATCH) {
            *event = (struct pool_event){.kind = POOL_READABLE, .owner = pool->watchers[index]};
            return true;
        }
        if (source == SOURCE_SLOT && take_from_slot(pool, pool->roster.slots[index], event))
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
        if (pool->ready[i].data.u64 >> SOURCE_SHIFT == SOURCE_SIGNALS)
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
