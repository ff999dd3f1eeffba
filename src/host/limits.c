#include "host/limits.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/show.h"
#include "host/cleanup.h"
#include "host/launchers.h"

#define SHORTEST_GAP_S 0.01
#define LONGEST_GROWING_GAP_S 0.05
#define LONGEST_GAP_S 0.25
#define LONGEST_CROWDED_GAP_S 0.5
/* The fastest that one core touches memory: with huge pages. */
#define TOUCH_BYTES_PER_S 13e9
/* A scheduler may kill a whole job that is over its memory. So there even a steady task is looked
 * at before it could pass its limit by the margin, at the usual speed of small pages. */
#define JOB_MARGIN_BYTES (32 * MIB)
#define USUAL_TOUCH_BYTES_PER_S 1.5e9
/* How long a task runs on while the owner is asked about its limit: usually, and in a job. */
#define PATIENCE_S 0.05
#define JOB_PATIENCE_S 0.005
/* A leftover process that is not idle gets as long again as the task ran, or at least this. */
#define MIN_FINISHING_S 10.0
/* A scheduler signals a job's processes one by one. After a task's or ours, snug's may follow. */
#define SHUTDOWN_LAG_S 1.0
#define KILL_AGAIN_S 0.05
#define UNKILLABLE_S 60.0
/* Less CPU than this in a second is a program that wakes only to see that nothing has happened. */
#define BUSY_CPU_S 0.005
/* A loaded host can keep a task waiting so long for a core or a disk, which is no stall. */
#define SLOW_HOST_S 30.0
#define TERMINAL_WAIT_S 3.0
#define ESCAPED_BYTES (8 * MIB)

struct limit {
    int64_t value, ceiling; /* value 0: none */
    bool asked;
};

struct limits {
    const struct launch *launch;
    const struct wire *wire;
    struct tree *tree;
    struct mem_usage *usage;
    struct oom_watch *oom;
    struct cleanup *cleanup;
    const char *const *tmpdir;
    dev_t terminal;
    bool crowded;

    /* The rest is of the current launch. */
    struct task_cgroup *cgroup; /* NULL when polling */
    struct limit mem, time;
    double origin_s, frozen_at_s, asked_at_s; /* on the host's clock; the second is 0 if thawed */

    double look_at_s, look_gap_s; /* the first is on the host's clock */
    double cpu_base_s, cpu_s;
    int64_t sent_bytes; /* the use that the pool was last told */
    bool niced;

    double active_at_s, window_at_s, window_cpu_s;
    double idle_at_stop_s; /* kept, since the task's handling of SIGTERM would look like progress */
    bool terminal_checked;
    enum outside_work outside;      /* work that was not in the tree at the last look */
    enum outside_work ever_outside; /* or at any look, so that the tree's figures miss it */

    bool warning_done, warned, oom_kill_outside;
    bool signalled;    /* SIGTERM came to us, and the owner has not said yet what it means */
    double ended_at_s; /* of its first process; negative before */
    double kill_at_s;  /* 0: no kill is planned */
    double killed_at_s;
    enum stop stop;
    char *detail;
};

static int64_t use_bytes(const struct limits *self)
{
    return mem_usage_figures(self->usage).use_bytes;
}

static double age_s(const struct limits *self, double now_s)
{
    return (self->frozen_at_s ? self->frozen_at_s : now_s) - self->origin_s;
}

struct limits *limits_open(const struct limits_setup *setup)
{
    struct limits *self = xmalloc(sizeof *self);
    *self = (struct limits){setup->launch,
                            setup->wire,
                            setup->tree,
                            setup->usage,
                            .terminal = setup->terminal,
                            .oom = setup->oom,
                            .cleanup = cleanup_open(setup->tree),
                            .tmpdir = setup->tmpdir};
    return self;
}

void limits_close(struct limits *self)
{
    free(self->detail);
    cleanup_close(self->cleanup);
    free(self);
}

void limits_set_crowded(struct limits *self)
{
    self->crowded = true;
}

void limits_begin(struct limits *self, struct task_cgroup *cgroup, double started_s)
{
    const struct launch *launch = self->launch;
    free(self->detail);
    cleanup_begin(self->cleanup);
    *self = (struct limits){
        .launch = launch,
        .wire = self->wire,
        .tree = self->tree,
        .usage = self->usage,
        .oom = self->oom,
        .cleanup = self->cleanup,
        .cgroup = cgroup,
        .terminal = self->terminal,
        .tmpdir = self->tmpdir,
        .crowded = self->crowded,
        .mem = {launch->limits.mem_bytes, launch->mem_ceiling_bytes, false},
        .time = {launch->limits.time_s, launch->time_ceiling_s, false},
        .origin_s = started_s,
        .look_at_s = started_s + SHORTEST_GAP_S,
        .look_gap_s = SHORTEST_GAP_S,
        .cpu_base_s = tree_cpu_s(self->tree),
        .ever_outside =
            launch->limits.nodes > 1 || launch->starts_steps ? OUTSIDE_STEP : OUTSIDE_NONE,
        .ended_at_s = -1,
    };
}

static bool awaits_answer(const struct limits *self)
{
    return self->mem.asked || self->time.asked;
}

static void set_frozen(struct limits *self, bool frozen, double now_s)
{
    if (frozen == (self->frozen_at_s != 0))
        return;
    tree_signal(self->tree, frozen ? SIGSTOP : SIGCONT);
    if (!frozen)
        self->origin_s += now_s - self->frozen_at_s;
    self->frozen_at_s = frozen ? now_s : 0;
}

static void plan_kill(struct limits *self, double at_s)
{
    self->kill_at_s = self->kill_at_s ? MIN(self->kill_at_s, at_s) : at_s;
}

/* Asks the task to save its state: by its --warn signal if it handles that, else by SIGTERM. */
static void pass_on_warning(struct limits *self)
{
    int signal = self->launch->warn_signal;
    if (!signal || signal == SIGTERM || !tree_signal_handlers(self->tree, signal))
        launchers_terminate_others(self->tree);
}

/* Only until the task is stopped. The processes that we end would pass for the kernel's victims,
 * and clear the neighbour that really lost one. */
static void watch_kernel_kills(struct limits *self, double now_s)
{
    if (self->stop == STOP_NONE)
        oom_watch_look(self->oom, now_s);
}

void limits_stop(struct limits *self, enum stop why, bool at_once, char *detail)
{
    double now_s = clock_now_s(), age = age_s(self, now_s);
    bool first = self->stop == STOP_NONE;
    watch_kernel_kills(self, now_s);
    if (first) {
        self->stop = why;
        self->idle_at_stop_s = age - self->active_at_s;
        str_set(&self->detail, STEAL(detail));
    }
    free(detail);
    self->mem.asked = self->time.asked = false;
    if (at_once) {
        plan_kill(self, age);
    } else if (first && why == STOP_JOB_ENDS) {
        pass_on_warning(self);
        tree_signal(self->tree, SIGCONT);
    } else if (first) {
        double latest_s = self->launch->strict_time ? (double)self->time.value : INFINITY;
        plan_kill(self, MIN(age + request_grace_s(age), latest_s));
        tree_signal(self->tree, SIGTERM);
        tree_signal(self->tree, SIGCONT); /* it may have stopped itself */
    }
}

bool limits_stopped(const struct limits *self)
{
    return self->stop != STOP_NONE;
}

void limits_obey_stop(struct limits *self, const struct stop_order *order)
{
    if (self->signalled && (order->why == STOP_CANCEL || order->why == STOP_JOB_ENDS)) {
        self->stop = order->why;
        str_set(&self->detail, NULL);
        if (order->why == STOP_JOB_ENDS)
            self->kill_at_s = 0;
    }
    self->signalled = false;
    limits_stop(self, order->why, order->at_once, NULL);
}

void limits_hear_sigterm(struct limits *self)
{
    self->signalled |= self->stop == STOP_NONE;
    limits_stop(self, STOP_SHUTDOWN, false, str_dup("its supervisor was sent SIGTERM"));
}

/* Whether the limit is to be enforced now. If it may yet be raised, the owner is asked. */
static bool limit_is_final(struct limits *self, enum resource which, double now_s)
{
    struct limit *limit = which == RESOURCE_MEM ? &self->mem : &self->time;
    if (limit->ceiling <= limit->value || self->stop != STOP_NONE)
        return true;
    if (!limit->asked) {
        if (!awaits_answer(self))
            self->asked_at_s = now_s;
        limit->asked = true;
        struct limit_question question = {which, use_bytes(self),
                                          age_s(self, now_s) - self->active_at_s};
        wire_send(self->wire, WIRE_ASK, &question, sizeof question);
    }
    return false;
}

static void stop_for_memory(struct limits *self)
{
    char *detail = str_printf("stopped at %s, over its limit of %s",
                              show_bytes(use_bytes(self)).text, show_bytes(self->mem.value).text);
    limits_stop(self, STOP_MEMORY, true, detail);
}

static void apply_mem_limit(struct limits *self)
{
    self->mem.asked = false;
    limits_look_now(self);
    if (self->cgroup)
        task_cgroup_set_limit(self->cgroup, self->mem.value, self->mem.ceiling);
}

void limits_stretch(struct limits *self, const struct request *limits)
{
    if (limits->mem_bytes > self->mem.value) {
        self->mem.value = limits->mem_bytes;
        apply_mem_limit(self);
    }
    if (limits->time_s > self->time.value)
        self->time = (struct limit){limits->time_s, self->time.ceiling, false};
}

void limits_refuse(struct limits *self, enum resource which)
{
    if (which == RESOURCE_TIME) {
        self->time = (struct limit){.value = self->time.value};
        return;
    }
    /* In a cgroup the question came a little below the limit, so the kill is left to the kernel. */
    if (self->mem.asked && !self->cgroup)
        stop_for_memory(self);
    self->mem.ceiling = 0;
    apply_mem_limit(self);
}

/* Whether some of the task's memory is outside its cgroup, as when podman or systemd-run has moved
 * a process. Processes are asked only when their own figures add up to more than the cgroup's. */
static bool has_escaped(const struct limits *self, int64_t counted_bytes)
{
    const struct tree *tree = self->tree;
    int64_t bytes = 0;
    for (size_t i = 0; i < tree_count(tree); i++)
        bytes += tree_at(tree, i)->touched_bytes;
    for (size_t i = 0; bytes > counted_bytes + ESCAPED_BYTES && i < tree_count(tree); i++)
        if (tree_at(tree, i)->touched_bytes > MIB &&
            task_cgroup_was_left_by(self->cgroup, tree_at(tree, i)->live_thread))
            return true;
    return false;
}

/* Returns whether the task is being held back at its limit. If it has escaped its cgroup, it is
 * polled from now on. */
static bool read_cgroup(struct limits *self)
{
    struct task_cgroup_reading reading = task_cgroup_read(self->cgroup);
    if (!reading.killed && has_escaped(self, reading.use_bytes)) {
        task_cgroup_set_limit(STEAL(self->cgroup), 0, 0);
        return false;
    }
    mem_usage_set(self->usage, self->tree, reading.use_bytes);
    if (reading.killed && reading.by_own_limit) {
        mem_usage_note_reached(self->usage, self->mem.value);
        limits_stop(self, STOP_MEMORY, true,
                    str_printf("the kernel stopped it at its limit of %s",
                               show_bytes(self->mem.value).text));
    } else if (reading.killed) {
        self->oom_kill_outside = true;
        plan_kill(self, age_s(self, clock_now_s()));
    }
    return reading.at_limit && !reading.killed;
}

static void check_memory(struct limits *self, double now_s)
{
    if (self->cgroup && read_cgroup(self) && limit_is_final(self, RESOURCE_MEM, now_s))
        limits_refuse(self, RESOURCE_MEM);
    if (self->cgroup)
        return;
    mem_usage_update(self->usage, self->tree, self->mem.value, now_s);
    if (self->mem.value && use_bytes(self) > self->mem.value &&
        limit_is_final(self, RESOURCE_MEM, now_s))
        stop_for_memory(self);
}

/* Tells the pool of a marked change in use, but never faster than it reads. */
static void send_usage(struct limits *self)
{
    int64_t use = use_bytes(self);
    bool is_overdue = !self->sent_bytes && age_s(self, clock_now_s()) > POOL_LOG_DELAY_S / 4;
    if ((is_overdue || llabs(use - self->sent_bytes) > MIB + use / 32) &&
        wire_is_drained(self->wire)) {
        self->sent_bytes = use;
        wire_send(self->wire, WIRE_USAGE, &use, sizeof use);
    }
}

void limits_saw_output(struct limits *self, double now_s)
{
    self->active_at_s = age_s(self, now_s);
    self->terminal_checked = false;
}

static void note_activity(struct limits *self, double now_s)
{
    double age = age_s(self, now_s), cpu_s = tree_cpu_s(self->tree) - self->cpu_base_s;
    self->cpu_s = MAX(self->cpu_s, cpu_s);
    /* The kernel gives the time of reaped children in ticks, which can arrive one at a time. */
    double needed_s = BUSY_CPU_S + (tree_task_count(self->tree) > 1 ? 0.02 : 0);
    bool busy = cpu_s - self->window_cpu_s >= needed_s;
    if (busy || age - self->window_at_s >= 1 || cpu_s < self->window_cpu_s) {
        self->window_at_s = age;
        self->window_cpu_s = cpu_s;
    }
    if (busy || tree_is_runnable(self->tree) || tree_moved_data(self->tree))
        limits_saw_output(self, now_s);
}

/* Whether an idle task has snug's terminal open for reading. It has no controlling terminal, so
 * /dev/tty fails at once, but it can open ours by name. */
static bool waits_for_terminal(struct limits *self, double idle_s)
{
    if (idle_s < TERMINAL_WAIT_S || self->terminal_checked || !self->terminal ||
        self->launch->io != LAUNCH_CAPTURED)
        return false;
    self->terminal_checked = true;
    for (size_t i = 0; i < tree_count(self->tree); i++)
        if (proc_reads_device(tree_at(self->tree, i)->pid, self->terminal))
            return true;
    return false;
}

static void check_idleness(struct limits *self, double now_s)
{
    double idle_s = age_s(self, now_s) - self->active_at_s;
    int64_t stall_s = self->launch->stall_s;
    if (self->stop != STOP_NONE || self->ended_at_s >= 0)
        return;
    if (waits_for_terminal(self, idle_s))
        limits_stop(self, STOP_TERMINAL, false, str_dup("it was waiting to read the terminal"));
    else if (stall_s && idle_s >= (double)stall_s &&
             (idle_s >= SLOW_HOST_S || !tree_is_active(self->tree)))
        limits_stop(self, STOP_STALL, false,
                    str_printf("no CPU, I/O or output for %s", show_seconds(idle_s).text));
}

static double longest_gap_s(const struct limits *self)
{
    double longest_s = self->crowded ? LONGEST_CROWDED_GAP_S : LONGEST_GAP_S;
    if (!self->launch->job_cpus || !self->mem.value)
        return longest_s;
    int threads = 1;
    for (size_t i = 0; i < tree_count(self->tree); i++)
        threads += tree_at(self->tree, i)->stat.threads - 1;
    double rate = USUAL_TOUCH_BYTES_PER_S * MAX(MIN(threads, self->launch->job_cpus), 1);
    double safe_s = (double)(self->mem.value - use_bytes(self) + JOB_MARGIN_BYTES) / rate;
    return MIN(MAX(safe_s, SHORTEST_GAP_S), longest_s);
}

/* A growing task is looked at before it can use up its headroom, and a steady one ever less
 * often. At the longest gap all supervisors wake together, which costs the host far less. */
static void plan_look(struct limits *self, double now_s)
{
    double gap_s = self->look_gap_s * 1.4;
    if (mem_usage_figures(self->usage).is_changing) {
        double headroom = self->mem.value && !self->cgroup
                              ? (double)(self->mem.value - use_bytes(self))
                              : INFINITY;
        double cores = (double)MAX(request_node_cpus(&self->launch->limits), 1);
        gap_s = MIN(MIN(gap_s, LONGEST_GROWING_GAP_S), headroom / (TOUCH_BYTES_PER_S * cores));
    }
    double longest_s = longest_gap_s(self);
    self->look_gap_s = MIN(MAX(gap_s, SHORTEST_GAP_S), longest_s);
    self->look_at_s =
        gap_s < longest_s ? now_s + self->look_gap_s : (floor(now_s / longest_s) + 1) * longest_s;
}

int limits_cgroup_fd(const struct limits *self)
{
    bool looking = !self->frozen_at_s && tree_has_children(self->tree);
    return self->cgroup && looking ? task_cgroup_events_fd(self->cgroup) : -1;
}

void limits_look_now(struct limits *self)
{
    self->look_at_s = 0;
}

/* Gives the task's autogroup our niceness, since its own session would otherwise undo `nice snug`.
 * The kernel takes ten such changes a second from the whole host, so this may need a few looks. */
static void pass_on_niceness(struct limits *self)
{
    if (self->niced || self->launch->io == LAUNCH_FOREGROUND)
        return;
    int niceness = getpriority(PRIO_PROCESS, 0);
    char text[16];
    snprintf(text, sizeof text, "%d", niceness);
    self->niced =
        niceness <= 0 || proc_write(tree_root(self->tree), "autogroup", text) || errno != EAGAIN;
}

static void look(struct limits *self, double now_s)
{
    bool ran = tree_look(self->tree, LOOK_USUAL, now_s);
    if (ran || mem_usage_note_idle(self->usage, now_s) || !self->look_at_s)
        check_memory(self, now_s);
    if (ran || !self->look_at_s)
        oom_watch_score(self->oom, self->mem.value, use_bytes(self));
    if (ran) {
        note_activity(self, now_s);
        self->outside = self->launch->limits.nodes > 1 ? OUTSIDE_STEP : launchers_find(self->tree);
        self->ever_outside = MAX(self->ever_outside, self->outside);
    }
    if (self->outside) /* so nothing shows that it is idle */
        limits_saw_output(self, now_s);
    watch_kernel_kills(self, now_s);
    pass_on_niceness(self);
    send_usage(self);
    check_idleness(self, now_s);
    plan_look(self, now_s);
}

/* It looks once more, so that the owner knows all that the frozen task holds. */
void limits_pause(struct limits *self)
{
    double now_s = clock_now_s();
    if (!self->mem.asked || !tree_root(self->tree))
        return;
    self->asked_at_s = -INFINITY;
    set_frozen(self, true, now_s);
    look(self, now_s);
}

void limits_answer_look(struct limits *self)
{
    limits_look_now(self);
    if (tree_has_children(self->tree))
        look(self, clock_now_s());
    bool is_within = self->stop == STOP_NONE && tree_has_children(self->tree) && !self->mem.asked;
    wire_send(self->wire, WIRE_LOOKED, &is_within, sizeof is_within);
}

/* When the time limit next needs attention. A warning comes no sooner than half way. */
static double time_due_s(const struct limits *self)
{
    double limit_s = (double)self->time.value;
    if (!limit_s || self->time.asked || self->stop != STOP_NONE || self->ended_at_s >= 0)
        return INFINITY;
    if (!self->launch->warn_signal || self->warning_done)
        return limit_s;
    return MAX(limit_s - (double)self->launch->warn_s, limit_s / 2);
}

static void check_time(struct limits *self, double now_s)
{
    if (age_s(self, now_s) < time_due_s(self) || !limit_is_final(self, RESOURCE_TIME, now_s))
        return;
    if (self->launch->warn_signal && !self->warning_done) {
        self->warning_done = true;
        self->warned = tree_signal_handlers(self->tree, self->launch->warn_signal);
        return;
    }
    limits_stop(
        self, STOP_TIME, false,
        str_printf("stopped at its time limit of %s", show_seconds((double)self->time.value).text));
}

/* Whether leftovers get more time, as the `sort` of `tee >(sort > {out}/x)` needs. */
static bool may_finish(const struct limits *self, double age)
{
    return !tree_root(self->tree) &&
           age < self->ended_at_s + MAX(self->ended_at_s, MIN_FINISHING_S) &&
           (!self->time.value || age < (double)self->time.value);
}

void limits_await_exit(struct limits *self)
{
    plan_kill(self, age_s(self, clock_now_s()) + MIN_FINISHING_S);
}

static bool waits_for_leftovers(struct limits *self, double age)
{
    return !self->killed_at_s && self->stop == STOP_NONE && !self->oom_kill_outside &&
           cleanup_waits(self->cleanup, self->launch->out_dir, *self->tmpdir,
                         may_finish(self, age));
}

static void check_ending(struct limits *self, double now_s)
{
    double age = age_s(self, now_s);
    if (!tree_root(self->tree) && self->ended_at_s < 0) {
        self->ended_at_s = age;
        cleanup_note_end(self->cleanup);
        if (self->stop == STOP_NONE)
            plan_kill(self, age + CLEANUP_GAP_S);
    }
    if (self->stop == STOP_NONE)
        cleanup_note_failure(self->cleanup);
    if (!self->kill_at_s || age < self->kill_at_s || !tree_has_children(self->tree))
        return;
    if (waits_for_leftovers(self, age)) {
        self->kill_at_s = age + CLEANUP_GAP_S;
        return;
    }
    if (tree_root(self->tree) && self->launch->io != LAUNCH_FOREGROUND)
        kill(-tree_root(self->tree), SIGKILL);
    tree_signal(self->tree, SIGKILL);
    self->kill_at_s = age + KILL_AGAIN_S;
    if (!self->killed_at_s)
        self->killed_at_s = age;
}

static double report_due_s(const struct limits *self)
{
    if (tree_has_children(self->tree))
        return self->killed_at_s ? self->killed_at_s + UNKILLABLE_S : INFINITY;
    int status = tree_root_status(self->tree);
    bool terminated =
        WIFSIGNALED(status) ? WTERMSIG(status) == SIGTERM : WEXITSTATUS(status) == 128 + SIGTERM;
    /* A step hears of a preemption before snug does, and may answer it by exiting 0. */
    terminated |= self->ever_outside == OUTSIDE_STEP;
    return self->signalled || (terminated && self->stop == STOP_NONE)
               ? self->ended_at_s + SHUTDOWN_LAG_S
               : 0;
}

bool limits_is_done(const struct limits *self, double now_s)
{
    return age_s(self, now_s) >= report_due_s(self);
}

double limits_tick(struct limits *self, bool suspended, double now_s)
{
    double patience_s = self->launch->job_cpus ? JOB_PATIENCE_S : PATIENCE_S;
    bool kept_waiting = awaits_answer(self) && now_s >= self->asked_at_s + patience_s;
    bool may_freeze = self->stop == STOP_NONE && tree_root(self->tree);
    set_frozen(self, may_freeze && (suspended || kept_waiting), now_s);
    if (self->frozen_at_s)
        return INFINITY;

    if (now_s >= self->look_at_s && tree_has_children(self->tree))
        look(self, now_s);
    check_ending(self, now_s);
    check_time(self, now_s);

    double due_s = MIN(time_due_s(self), report_due_s(self));
    if (!tree_has_children(self->tree))
        return self->origin_s + due_s;
    if (self->kill_at_s)
        due_s = MIN(due_s, self->kill_at_s);
    double next_s = MIN(self->origin_s + due_s, self->look_at_s);
    return awaits_answer(self) && may_freeze ? MIN(next_s, self->asked_at_s + patience_s) : next_s;
}

static void last_look(struct limits *self, bool used_worker, double now_s)
{
    if (tree_has_children(self->tree))
        tree_look(self->tree, tree_task_count(self->tree) ? LOOK_KNOWN : LOOK_WHOLE, now_s);
    watch_kernel_kills(self, now_s);
    if (self->cgroup)
        read_cgroup(self);
    if (!self->cgroup)
        mem_usage_update(self->usage, self->tree, self->mem.value, now_s);
    if (!used_worker) /* or the kernel's figures would cover its earlier tasks too */
        mem_usage_add_final(self->usage, self->tree,
                            self->cgroup ? task_cgroup_peak_bytes(self->cgroup) : 0);
}

void limits_report(struct limits *self, bool used_worker, struct launch_report *report)
{
    double now_s = clock_now_s();
    set_frozen(self, false, now_s);
    last_look(self, used_worker, now_s);

    double age = self->ended_at_s >= 0 ? self->ended_at_s : age_s(self, now_s);
    double cpu_s = MAX(tree_cpu_s(self->tree) - self->cpu_base_s, self->cpu_s);
    bool was_busy = cpu_s - self->cpu_s >= BUSY_CPU_S;
    struct mem_figures memory = mem_usage_figures(self->usage);
    struct evidence *evidence = &report->event.evidence;
    evidence->stop = self->stop;
    evidence->stop_detail = self->detail;
    evidence->usage = (struct usage){
        .peak_mem_bytes = memory.peak_bytes,
        .peak_vram_bytes = -1,
        .mapped_bytes = memory.mapped_bytes,
        .elapsed_s = (float)age,
        .cpu_s = (float)cpu_s,
    };
    if (self->ever_outside)
        evidence->usage = (struct usage){-1, -1, -1, (float)age, -1};
    evidence->idle_s = was_busy ? 0 : MAX(age - self->active_at_s, 0);
    if (self->stop != STOP_NONE)
        evidence->idle_s = self->idle_at_stop_s;
    evidence->warned = self->warned;
    evidence->left_running =
        (self->killed_at_s || cleanup_has_killed(self->cleanup)) && self->stop == STOP_NONE;
    evidence->oom_kill_outside = self->oom_kill_outside;
    report->event.unfinished = cleanup_unfinished(self->cleanup);
    report->touched_bytes = memory.touched_peak_bytes;
    report->oom = oom_watch_findings(self->oom);
    report->had_children = memory.saw_children;
    report->in_cgroup = self->cgroup != NULL;
}

bool limits_memory_is_fine(const struct limits *self)
{
    return !self->oom_kill_outside && (!self->mem.value || use_bytes(self) <= self->mem.value);
}
