#include "host/pool.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/delegate.h"
#include "host/pressure.h"
#include "host/scratch.h"
#include "host/slots.h"
#include "host/survivors.h"
#include "host/suspend.h"
#include "host/worker.h"
#include "os/file.h"
#include "os/proc.h"
#include "os/signals.h"
#include "scheduler/scheduler.h"

enum { BATCH = 64 };
/* A task shorter than this that succeeded has had no time to lose a child to the kernel. */
#define BRIEF_S 0.01
#define RECHECK_S 0.02

/* An epoll entry holds a position in some array, and in its high bits which array that is. */
enum epoll_source { SOURCE_SLOT, SOURCE_SIGNALS, SOURCE_WATCH };
enum { SOURCE_SHIFT = 32 };

/* Whether a launch has been found within its limit since memory ran short. */
enum recheck { RECHECK_NONE, RECHECK_ASKED, RECHECK_PASSED };

/* The launch in one of the slots. */
struct pool_slot {
    struct slots *slots;
    size_t index;
    bool live, foreground, has_worker, had_neighbours;
    void *owner;
    uint64_t serial;
    struct request limits;
    int64_t mem_bytes, peak_bytes, oom_kills;
    enum stop stop;
    enum recheck recheck;
    int asked; /* the resource that it has just asked about, or -1 */
};

struct pool {
    int epoll_fd, signal_fd;
    sigset_t mask_before;
    struct suspend *suspend;
    struct delegation delegation;
    struct slots *slots;
    struct pool_slot **launches; /* by the index of their slot */
    size_t launch_count;
    struct headroom headroom;
    void **watchers;
    size_t watcher_count;
    uint64_t serial;
    bool in_foreground, saw_ctrl_c;

    struct epoll_event ready[BATCH];
    int ready_count, ready_next;
    struct pool_slot *reading; /* may have whole frames left */
    struct pool_slot *delayed; /* has ended, and delayed_event is still to be delivered */
    struct pool_event delayed_event;

    struct machine machine;
    struct machine_memory *memory;
    bool in_job;
    int64_t available_at_start_bytes, oom_kills;
    struct oom_kills explained; /* by tasks that ran out of memory, or were seen to be killed */
    double check_at_s;
};

static bool listen_to(struct pool *pool, int fd, enum epoll_source source, size_t index)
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
    pool->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    pool->signal_fd = take_over_signals(&pool->mask_before);
    if (pool->epoll_fd < 0 || pool->signal_fd < 0 || !(pool->suspend = suspend_open()) ||
        !listen_to(pool, pool->signal_fd, SOURCE_SIGNALS, 0)) {
        error_write_errno(err, "cannot set up to run tasks");
        pool_close(pool);
        return NULL;
    }
    survivors_kill();
    scratch_remove_abandoned();
    pool->headroom = headroom_measure();
    pool->slots =
        slots_open(pool->epoll_fd, suspend_fd(pool->suspend), (size_t)pool->headroom.slots);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    machine_read(&pool->machine);
    pool->memory = machine_memory_open();
    pool->in_job = scheduler_enclosing_job().ops != NULL;
    pool->available_at_start_bytes = machine_memory_available_bytes(pool->memory);
    pool->oom_kills = machine_memory_oom_kills(pool->memory);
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
    slots_close(pool->slots);
    delegate_release(&pool->delegation);
    suspend_close(pool->suspend);
    machine_memory_close(pool->memory);
    fd_close(&pool->epoll_fd);
    /* A signal that came too late to stop anything must not cost the summary. */
    for (struct signalfd_siginfo late; read(pool->signal_fd, &late, sizeof late) > 0;)
        continue;
    pthread_sigmask(SIG_SETMASK, &pool->mask_before, NULL);
    fd_close(&pool->signal_fd);
    for (size_t i = 0; i < pool->launch_count; i++)
        free(pool->launches[i]);
    free(pool->launches);
    free(pool->watchers);
    free(pool);
}

static void release_slot(struct pool *pool, struct pool_slot *slot)
{
    slots_release(pool->slots, slot->index, slot->has_worker);
    slot->live = false;
    slot->mem_bytes = slot->peak_bytes = 0;
    if (slot->foreground)
        pool->in_foreground = pool->saw_ctrl_c = false;
    if (slot->stop == STOP_PRESSURE)
        pool->check_at_s = 0;
}

struct pool_slot *pool_start(struct pool *pool, const struct launch *launch, struct error *err)
{
    struct launch sent = *launch;
    if (sent.io == LAUNCH_FOREGROUND)
        sent.limits.mem_bytes = sent.limits.time_s = sent.stall_s = 0;
    sent.shared_bytes = machine_memory_is_confined(pool->memory) ? pool->machine.total_bytes : 0;
    sent.job_cpus = pool->in_job ? pool->machine.cpus : 0;
    /* The cgroup is got only if there is a limit, since it can take a call to systemd; and before
     * there is a supervisor, which would have to be moved. */
    if (!pool->launch_count && sent.limits.mem_bytes)
        pool->delegation = delegate_acquire();

    ssize_t index = slots_assign(pool->slots, &sent, pool->delegation.path);
    if (pool->launch_count < slots_count(pool->slots)) {
        struct pool_slot *added = xmalloc(sizeof *added);
        *added = (struct pool_slot){pool->slots, .index = pool->launch_count};
        *ARRAY_PUSH(pool->launches, pool->launch_count) = added;
    }
    if (index < 0) {
        error_write_errno(err, "cannot start a process to supervise a task");
        if (err->code == EAGAIN || err->code == EMFILE)
            error_hint(err, "run fewer tasks at once with -j, or raise 'ulimit -%c'",
                       err->code == EAGAIN ? 'u' : 'n');
        return NULL;
    }
    struct pool_slot *slot = pool->launches[index];
    *slot = (struct pool_slot){
        .slots = pool->slots,
        .index = (size_t)index,
        .live = true,
        .foreground = sent.io == LAUNCH_FOREGROUND,
        .had_neighbours = slots_busy_count(pool->slots) > 1,
        .owner = sent.owner,
        .serial = pool->serial++,
        .limits = sent.limits,
        .oom_kills = pool->oom_kills,
        .asked = -1,
    };
    pool->in_foreground |= slot->foreground;
    if (isinf(pool->check_at_s))
        pool->check_at_s = clock_now_s() + BRIEF_S;
    return slot;
}

static struct wire *wire_of(const struct pool_slot *slot)
{
    return slots_wire(slot->slots, slot->index);
}

void pool_refuse(struct pool_slot *slot, enum resource which)
{
    slot->asked = -1;
    wire_send(wire_of(slot), WIRE_REFUSE, &which, sizeof which);
}

void pool_pause(struct pool_slot *slot)
{
    wire_send(wire_of(slot), WIRE_PAUSE, NULL, 0);
}

void pool_stretch(struct pool_slot *slot, const struct request *limits)
{
    /* A task whose question went unanswered would stay frozen. */
    if (slot->asked >= 0 &&
        request_get(limits, slot->asked) <= request_get(&slot->limits, slot->asked))
        pool_refuse(slot, slot->asked);
    slot->asked = -1;
    slot->limits = *limits;
    wire_send(wire_of(slot), WIRE_STRETCH, limits, sizeof *limits);
}

void pool_stop(struct pool_slot *slot, enum stop why, bool at_once)
{
    if (slot->stop == STOP_NONE)
        slot->stop = why;
    struct stop_order order = {why, at_once};
    wire_send(wire_of(slot), WIRE_STOP, &order, sizeof order);
}

void pool_retire_worker(struct pool_slot *slot)
{
    slots_retire_worker(slot->slots, slot->index);
}

int64_t pool_slot_mem_bytes(const struct pool_slot *slot)
{
    return slot->mem_bytes;
}

int64_t pool_slot_peak_bytes(const struct pool_slot *slot)
{
    return MAX(slot->peak_bytes, slot->mem_bytes);
}

int64_t pool_mem_bytes(const struct pool *pool)
{
    int64_t total = 0;
    for (size_t i = 0; i < pool->launch_count; i++)
        total += pool->launches[i]->mem_bytes;
    return total;
}

bool pool_slot_has_pid(const struct pool_slot *slot, int pid)
{
    for (struct proc_stat stat; pid > 1 && proc_stat(pid, &stat); pid = stat.parent)
        if (stat.parent == slots_pid(slot->slots, slot->index))
            return true;
    return false;
}

/* Notes a peak above the limit that no look caught. The program's code counts towards a peak but
 * not towards a limit, so that alone is no excess. */
static void judge_peak(const struct launch_report *report, struct evidence *evidence)
{
    int64_t limit = evidence->limits.mem_bytes;
    if (!limit || evidence->stop == STOP_MEMORY)
        return;
    evidence->brief_excess = !report->in_cgroup && report->touched_bytes > limit;
    if (!evidence->brief_excess)
        evidence->usage.peak_mem_bytes = MIN(evidence->usage.peak_mem_bytes, limit);
}

static bool had_neighbours(const struct pool *pool, const struct pool_slot *slot)
{
    return slot->had_neighbours || slot->serial + 1 < pool->serial;
}

/* Whether the task could have lost a child to the kernel without showing it. The kernel takes a
 * large task, unless host/oom has scored them by their limits. */
static bool may_hide_a_kill(const struct pool *pool, const struct launch_report *report,
                            const struct evidence *evidence)
{
    int64_t share_bytes = pool->machine.total_bytes / (int64_t)pool->launch_count;
    bool is_confined = machine_memory_is_confined(pool->memory);
    if (oom_kills_include(pool->explained, report->oom.suspected))
        return false;
    return (report->had_children || evidence->brief_excess) &&
           ((is_confined && evidence->limits.mem_bytes) ||
            evidence->usage.peak_mem_bytes > share_bytes / 4);
}

/* Decides whether this task was the victim of an OOM kill. When polling, the kernel says only that
 * it killed something in snug's cgroup. Tasks are its first choice, so a task that was killed, or
 * that may hide it, is taken for the victim: running it again costs less than a wrong result. */
static void judge_kernel_kill(struct pool *pool, const struct pool_slot *slot,
                              const struct launch_report *report, struct evidence *evidence)
{
    bool killed = evidence->signal == SIGKILL || evidence->exit_code == 128 + SIGKILL;
    bool is_victim = evidence->oom_kill_nearby && evidence->stop == STOP_NONE &&
                     (killed || may_hide_a_kill(pool, report, evidence));
    if (evidence->stop == STOP_MEMORY || (is_victim && (killed || evidence->brief_excess)))
        oom_kills_add(&pool->explained, report->oom.recent);
    if (!is_victim)
        return;
    if (evidence->brief_excess) {
        evidence->stop = STOP_MEMORY;
        evidence->stop_detail =
            "the kernel's OOM killer ended a process while the task was over its limit";
        evidence->brief_excess = false;
    } else {
        evidence->oom_kill_outside = !killed || had_neighbours(pool, slot);
    }
}

/* Marks a task that failed because its neighbours had used up the limit on processes. */
static void judge_process_limit(struct pool *pool, const struct pool_slot *slot,
                                struct pool_event *event)
{
    struct evidence *evidence = &event->evidence;
    const char *answer = event->answer;
    size_t tasks = pool->launch_count;
    if (!evidence->stop && !evidence->start_errno && had_neighbours(pool, slot) &&
        (answer ? worker_says_error(answer) : evidence->exit_code != 0) &&
        (headroom_explains(evidence->log, evidence->log_length, tasks) ||
         (answer && headroom_explains(answer, strlen(answer), tasks)))) {
        evidence->start_errno = EAGAIN;
        evidence->stop_detail = "the tasks together reached the limit on processes";
    }
    event->short_of_processes = evidence->start_errno == EAGAIN;
    if (event->short_of_processes)
        slots_end_idle_supervisors(pool->slots);
}

static void read_report(struct pool *pool, struct pool_slot *slot, const struct frame *frame,
                        struct pool_event *event)
{
    struct launch_report report;
    wire_read_report(frame, &report);
    *event = report.event;
    slot->has_worker = report.has_worker;
    if (report.is_stuck)
        slots_end_supervisor(pool->slots, slot->index);

    struct evidence *evidence = &event->evidence;
    evidence->limits = slot->limits;
    evidence->log = event->err.bytes;
    evidence->log_length = event->err.length;
    evidence->output = event->out.bytes;
    evidence->output_length = event->out.length;
    judge_peak(&report, evidence);
    /* If it failed just as we ordered it to stop, both probably had the same cause. */
    bool failed = evidence->exit_code != 0;
    if (failed && evidence->stop == STOP_NONE && !evidence->start_errno)
        evidence->stop = slot->stop;
    if (failed || evidence->usage.elapsed_s > BRIEF_S)
        pool->oom_kills = machine_memory_oom_kills(pool->memory);
    evidence->oom_kill_nearby = !report.in_cgroup && pool->oom_kills > slot->oom_kills;
    judge_kernel_kill(pool, slot, &report, evidence);
    judge_process_limit(pool, slot, event);
}

static void end_launch(struct pool *pool, struct pool_slot *slot, struct pool_event *event)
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

static bool take_frames(struct pool *pool, struct pool_slot *slot, struct pool_event *event)
{
    for (struct frame frame; wire_next(wire_of(slot), &frame);) {
        if (frame.kind == WIRE_USAGE) {
            memcpy(&slot->mem_bytes, frame.bytes, sizeof slot->mem_bytes);
            slot->peak_bytes = MAX(slot->peak_bytes, slot->mem_bytes);
        } else if (frame.kind == WIRE_LOOKED) {
            slot->recheck = *frame.bytes ? RECHECK_PASSED : RECHECK_NONE;
        } else if (frame.kind == WIRE_REPORT) {
            read_report(pool, slot, &frame, event);
            end_launch(pool, slot, event);
            return true;
        } else if (slot->stop == STOP_NONE) {
            struct limit_question question;
            memcpy(&question, frame.bytes, sizeof question);
            slot->asked = question.resource;
            slot->mem_bytes = question.in_use_bytes;
            *event = (struct pool_event){.kind = POOL_AT_LIMIT, .owner = slot->owner};
            event->slot = slot;
            event->resource = question.resource;
            event->in_use_bytes = question.in_use_bytes;
            event->idle_s = question.idle_s;
            return true;
        }
    }
    return false;
}

static bool take_from_slot(struct pool *pool, struct pool_slot *slot, struct pool_event *event)
{
    if (!slots_pid(slot->slots, slot->index))
        return false;
    if (wire_fill(wire_of(slot))) {
        pool->reading = slot;
        return false;
    }
    slots_end_supervisor(pool->slots, slot->index);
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
static struct pool_slot *count_live(const struct pool *pool, struct pressure_facts *facts)
{
    struct pool_slot *youngest = NULL;
    bool relieved = false;
    for (size_t i = 0; i < pool->launch_count; i++) {
        struct pool_slot *slot = pool->launches[i];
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

/* Has each task with a limit looked at anew, since one that passed it after its last look may be
 * why memory is short. Returns whether all have been found within their limits. */
static bool recheck_limits(struct pool *pool)
{
    bool all_within = true;
    for (size_t i = 0; i < pool->launch_count; i++) {
        struct pool_slot *slot = pool->launches[i];
        if (!slot->live || !slot->limits.mem_bytes || slot->recheck == RECHECK_PASSED)
            continue;
        if (slot->recheck != RECHECK_ASKED)
            wire_send(wire_of(slot), WIRE_LOOK, NULL, 0);
        slot->recheck = RECHECK_ASKED;
        all_within = false;
    }
    return all_within;
}

static struct pool_slot *find_paused(const struct pool *pool)
{
    for (size_t i = 0; i < pool->launch_count; i++)
        if (pool->launches[i]->live && pool->launches[i]->asked == RESOURCE_MEM)
            return pool->launches[i];
    return NULL;
}

static void forget_rechecks(struct pool *pool)
{
    for (size_t i = 0; i < pool->launch_count; i++)
        if (pool->launches[i]->recheck != RECHECK_ASKED)
            pool->launches[i]->recheck = RECHECK_NONE;
}

static bool check_pressure(struct pool *pool, double now_s, struct pool_event *event)
{
    struct pressure_facts facts = {.available_at_start_bytes = pool->available_at_start_bytes};
    struct pool_slot *youngest = count_live(pool, &facts);
    pool->check_at_s = INFINITY;
    if (!facts.live)
        return false;
    facts.available_bytes = machine_memory_available_bytes(pool->memory);
    pool->oom_kills = machine_memory_oom_kills(pool->memory);
    struct pressure_verdict verdict = pressure_judge(&pool->machine, &facts);
    pool->check_at_s = now_s + verdict.recheck_s;
    if (!verdict.is_short || !youngest || slots_retire_idle_workers(pool->slots)) {
        forget_rechecks(pool);
        return false;
    }
    struct pool_slot *victim = find_paused(pool) ?: recheck_limits(pool) ? youngest : NULL;
    if (!victim) {
        pool->check_at_s = now_s + RECHECK_S;
        return false;
    }
    forget_rechecks(pool);
    *event = (struct pool_event){.kind = POOL_PRESSURE, .owner = victim->owner};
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
        enum epoll_source source = entry >> SOURCE_SHIFT;
        if (source == SOURCE_WATCH) {
            *event = (struct pool_event){.kind = POOL_READABLE, .owner = pool->watchers[index]};
            return true;
        }
        if (source == SOURCE_SLOT && take_from_slot(pool, pool->launches[index], event))
            return true;
    }
}

/* Waits for events. A signal is delivered before the endings that came with it, since it may be
 * what explains them. */
static bool wait_for_ready(struct pool *pool, double wait_s, struct pool_event *event)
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
            wait_for_ready(pool, MIN(deadline_s, pool->check_at_s) - now_s, event))
            return;
    }
}
