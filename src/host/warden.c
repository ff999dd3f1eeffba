#include "host/warden.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/show.h"

#define SHORTEST_GAP_S 0.01
#define LONGEST_GROWING_GAP_S 0.05
#define LONGEST_GAP_S 0.25
#define LONGEST_CROWDED_GAP_S 0.5
/* The fastest that one core touches memory: with huge pages. */
#define TOUCH_BYTES_PER_S 13e9
/* How long a task runs on while the owner is asked about its limit. */
#define PATIENCE_S 0.05
/* What outlives a task's first process gets this long: it may be a `>(gzip)` finishing. */
#define STRAGGLER_S 1.0
/* It gets more while it uses this much of a core, up to the task's own age or at least 10 s. */
#define WORKING_SHARE 0.05
#define LEAST_FINISHING_S 10.0
/* A scheduler signals a job's processes one by one. After a task's or ours, snug's may follow. */
#define SHUTDOWN_LAG_S 1.0
#define KILL_AGAIN_S 0.05
#define UNKILLABLE_S 60.0
/* Less CPU than this in a second is a program that wakes only to see that nothing has happened. */
#define BUSY_CPU_S 0.005
#define TERMINAL_WAIT_S 3.0

static double age_s(const struct warden *warden, double now_s)
{
    return (warden->frozen_at_s ? warden->frozen_at_s : now_s) - warden->origin_s;
}

void warden_free(struct warden *warden)
{
    free(warden->detail);
    free(warden->cut_file);
}

void warden_begin(struct warden *warden, double started_s)
{
    const struct launch *launch = warden->launch;
    warden_free(warden);
    *warden = (struct warden){
        .launch = launch,
        .wire = warden->wire,
        .tree = warden->tree,
        .gauge = warden->gauge,
        .cage = warden->cage,
        .terminal = warden->terminal,
        .crowded = warden->crowded,
        .mem = {launch->limits.mem_bytes, launch->mem_ceiling_bytes, false},
        .time = {launch->limits.time_s, launch->time_ceiling_s, false},
        .origin_s = started_s,
        .look_at_s = started_s + SHORTEST_GAP_S,
        .look_gap_s = SHORTEST_GAP_S,
        .cpu_base_s = tree_cpu_s(warden->tree),
        .ended_at_s = -1,
    };
    gauge_begin(warden->gauge);
}

static bool awaits_answer(const struct warden *warden)
{
    return warden->mem.asked || warden->time.asked;
}

static void set_frozen(struct warden *warden, bool frozen, double now_s)
{
    if (frozen == (warden->frozen_at_s != 0))
        return;
    tree_signal(warden->tree, frozen ? SIGSTOP : SIGCONT);
    if (!frozen)
        warden->origin_s += now_s - warden->frozen_at_s;
    warden->frozen_at_s = frozen ? now_s : 0;
}

static void plan_kill(struct warden *warden, double at_s)
{
    warden->kill_at_s = warden->kill_at_s ? MIN(warden->kill_at_s, at_s) : at_s;
}

void warden_stop(struct warden *warden, enum stop why, bool at_once, char *detail)
{
    double now_s = clock_now_s(), age = age_s(warden, now_s);
    bool first = warden->stop == STOP_NONE;
    if (first) {
        warden->stop = why;
        warden->idle_at_stop_s = age - warden->active_at_s;
        str_set(&warden->detail, STEAL(detail));
    }
    free(detail);
    warden->mem.asked = warden->time.asked = false;
    if (at_once) {
        plan_kill(warden, age);
    } else if (first) {
        double latest_s = warden->launch->strict_time ? (double)warden->time.value : INFINITY;
        plan_kill(warden, MIN(age + request_grace_s(age), latest_s));
        tree_signal(warden->tree, SIGTERM);
        tree_signal(warden->tree, SIGCONT); /* it may have stopped itself */
    }
}

void warden_obey_stop(struct warden *warden, const struct stop_order *order)
{
    if (warden->signalled && order->why == STOP_CANCEL) {
        warden->stop = STOP_CANCEL;
        str_set(&warden->detail, NULL);
    }
    warden->signalled = false;
    warden_stop(warden, order->why, order->at_once, NULL);
}

void warden_hear_sigterm(struct warden *warden)
{
    warden->signalled |= warden->stop == STOP_NONE;
    warden_stop(warden, STOP_SHUTDOWN, false, str_dup("its supervisor was sent SIGTERM"));
}

/* Returns whether the limit stands. If it may yet be raised, the owner is asked. */
static bool stands(struct warden *warden, enum resource which, double now_s)
{
    struct limit *limit = which == RESOURCE_MEM ? &warden->mem : &warden->time;
    if (limit->ceiling <= limit->value || warden->stop != STOP_NONE)
        return true;
    if (!limit->asked) {
        if (!awaits_answer(warden))
            warden->asked_at_s = now_s;
        limit->asked = true;
        struct question question = {which, warden->gauge->use_bytes,
                                    age_s(warden, now_s) - warden->active_at_s};
        wire_send(warden->wire, WIRE_ASK, &question, sizeof question);
    }
    return false;
}

static void stop_for_memory(struct warden *warden)
{
    char *detail =
        str_printf("stopped at %s, over its limit of %s", show_bytes(warden->gauge->use_bytes).text,
                   show_bytes(warden->mem.value).text);
    warden_stop(warden, STOP_MEMORY, true, detail);
}

static void apply_mem_limit(struct warden *warden)
{
    warden->mem.asked = false;
    warden_look_now(warden);
    if (warden->cage)
        cage_set_limit(warden->cage, warden->mem.value, warden->mem.ceiling);
}

void warden_stretch(struct warden *warden, const struct request *limits)
{
    if (limits->mem_bytes > warden->mem.value) {
        warden->mem.value = limits->mem_bytes;
        apply_mem_limit(warden);
    }
    if (limits->time_s > warden->time.value)
        warden->time = (struct limit){limits->time_s, warden->time.ceiling, false};
}

void warden_refuse(struct warden *warden, enum resource which)
{
    if (which == RESOURCE_TIME) {
        warden->time = (struct limit){.value = warden->time.value};
        return;
    }
    /* A cage asks a little early, so there it is for the kernel to say. */
    if (warden->mem.asked && !warden->cage)
        stop_for_memory(warden);
    warden->mem.ceiling = 0;
    apply_mem_limit(warden);
}

/* Returns whether the task is being held back at its limit. */
static bool read_cage(struct warden *warden)
{
    struct cage_reading reading = cage_read(warden->cage);
    gauge_set(warden->gauge, warden->tree, reading.use_bytes);
    if (reading.killed && reading.by_own_limit) {
        warden->gauge->most_use_bytes = MAX(warden->gauge->most_use_bytes, warden->mem.value);
        warden_stop(warden, STOP_MEMORY, true,
                    str_printf("the kernel stopped it at its limit of %s",
                               show_bytes(warden->mem.value).text));
    } else if (reading.killed) {
        warden->oom_kill_outside = true;
        plan_kill(warden, age_s(warden, clock_now_s()));
    }
    return reading.at_limit && !reading.killed;
}

static void check_memory(struct warden *warden, double now_s)
{
    if (warden->cage) {
        if (read_cage(warden) && stands(warden, RESOURCE_MEM, now_s))
            warden_refuse(warden, RESOURCE_MEM);
        return;
    }
    gauge_update(warden->gauge, warden->tree, warden->mem.value, now_s);
    if (warden->mem.value && warden->gauge->use_bytes > warden->mem.value &&
        stands(warden, RESOURCE_MEM, now_s))
        stop_for_memory(warden);
}

/* The owner needs only a rough figure, and must not be sent more than it reads. */
static void tell_usage(struct warden *warden)
{
    int64_t use = warden->gauge->use_bytes;
    if (llabs(use - warden->told_bytes) > MIB + use / 32 && wire_is_drained(warden->wire)) {
        warden->told_bytes = use;
        wire_send(warden->wire, WIRE_USAGE, &use, sizeof use);
    }
}

void warden_saw_output(struct warden *warden, double now_s)
{
    warden->active_at_s = age_s(warden, now_s);
    warden->terminal_checked = false;
}

static void note_activity(struct warden *warden, double now_s)
{
    double age = age_s(warden, now_s), cpu_s = tree_cpu_s(warden->tree) - warden->cpu_base_s;
    warden->cpu_s = MAX(warden->cpu_s, cpu_s);
    /* The kernel gives the time of reaped children in ticks, which can arrive one at a time. */
    double needed_s = BUSY_CPU_S + (tree_task_count(warden->tree) > 1 ? 0.02 : 0);
    bool busy = cpu_s - warden->window_cpu_s >= needed_s;
    if (busy || age - warden->window_at_s >= 1 || cpu_s < warden->window_cpu_s) {
        warden->window_at_s = age;
        warden->window_cpu_s = cpu_s;
    }
    if (busy || tree_is_runnable(warden->tree) || tree_moved_data(warden->tree))
        warden_saw_output(warden, now_s);
}

/* A task has no controlling terminal, so /dev/tty fails at once. But it can open ours by name. */
static bool waits_for_terminal(struct warden *warden, double idle_s)
{
    if (idle_s < TERMINAL_WAIT_S || warden->terminal_checked || !warden->terminal ||
        warden->launch->io != LAUNCH_CAPTURED)
        return false;
    warden->terminal_checked = true;
    for (size_t i = 0; i < warden->tree->count; i++)
        if (proc_reads_device(warden->tree->members[i].pid, warden->terminal))
            return true;
    return false;
}

static void check_idleness(struct warden *warden, double now_s)
{
    double idle_s = age_s(warden, now_s) - warden->active_at_s;
    int64_t stall_s = warden->launch->stall_s;
    if (warden->stop != STOP_NONE || warden->ended_at_s >= 0)
        return;
    if (waits_for_terminal(warden, idle_s))
        warden_stop(warden, STOP_TERMINAL, false, str_dup("it was waiting to read the terminal"));
    else if (stall_s && idle_s >= (double)stall_s)
        warden_stop(warden, STOP_STALL, false,
                    str_printf("no CPU, I/O or output for %s", show_seconds(idle_s).text));
}

/* A growing task is looked at before it can use up its headroom, and a steady one ever less
 * often. At the longest gap all supervisors wake together, which costs the host far less. */
static void plan_look(struct warden *warden, double now_s)
{
    double gap_s = warden->look_gap_s * 1.4;
    if (warden->gauge->is_changing) {
        double headroom = warden->mem.value && !warden->cage
                              ? (double)(warden->mem.value - warden->gauge->use_bytes)
                              : INFINITY;
        double cores = MAX(warden->launch->limits.cpus, 1);
        gap_s = MIN(MIN(gap_s, LONGEST_GROWING_GAP_S), headroom / (TOUCH_BYTES_PER_S * cores));
    }
    double longest_s = warden->crowded ? LONGEST_CROWDED_GAP_S : LONGEST_GAP_S;
    warden->look_gap_s = MIN(MAX(gap_s, SHORTEST_GAP_S), longest_s);
    warden->look_at_s =
        gap_s < longest_s ? now_s + warden->look_gap_s : (floor(now_s / longest_s) + 1) * longest_s;
}

int warden_cage_fd(const struct warden *warden)
{
    bool looking = !warden->frozen_at_s && warden->tree->has_children;
    return warden->cage && looking ? warden->cage->events_fd : -1;
}

void warden_look_now(struct warden *warden)
{
    warden->look_at_s = 0;
}

/* Where the kernel shares cores out by session, a task's own session would undo `nice snug`. It
 * takes ten such changes a second from the whole host, so this may need a few looks. */
static void pass_on_niceness(struct warden *warden)
{
    if (warden->niced || warden->launch->io == LAUNCH_FOREGROUND)
        return;
    int niceness = getpriority(PRIO_PROCESS, 0);
    char text[16];
    snprintf(text, sizeof text, "%d", niceness);
    warden->niced =
        niceness <= 0 || proc_write(warden->tree->root, "autogroup", text) || errno != EAGAIN;
}

static void look(struct warden *warden, double now_s)
{
    bool ran = tree_look(warden->tree, LOOK_USUAL, now_s);
    if (ran || gauge_is_due(warden->gauge, now_s) || !warden->look_at_s)
        check_memory(warden, now_s);
    else
        warden->gauge->is_changing = false;
    if (ran)
        note_activity(warden, now_s);
    pass_on_niceness(warden);
    tell_usage(warden);
    check_idleness(warden, now_s);
    plan_look(warden, now_s);
}

/* When the time limit next needs attention. A warning comes no sooner than half way. */
static double time_due_s(const struct warden *warden)
{
    double limit_s = (double)warden->time.value;
    if (!limit_s || warden->time.asked || warden->stop != STOP_NONE || warden->ended_at_s >= 0)
        return INFINITY;
    if (!warden->launch->warn_signal || warden->warning_done)
        return limit_s;
    return MAX(limit_s - (double)warden->launch->warn_s, limit_s / 2);
}

static void check_time(struct warden *warden, double now_s)
{
    if (age_s(warden, now_s) < time_due_s(warden) || !stands(warden, RESOURCE_TIME, now_s))
        return;
    if (warden->launch->warn_signal && !warden->warning_done) {
        warden->warning_done = true;
        warden->warned = tree_signal_handlers(warden->tree, warden->launch->warn_signal);
        return;
    }
    warden_stop(warden, STOP_TIME, false,
                str_printf("stopped at its time limit of %s",
                           show_seconds((double)warden->time.value).text));
}

/* Killing the `sort` of `tee >(sort > {out}/x)` would publish half a result. */
static bool is_finishing(struct warden *warden, double age)
{
    double cpu_s = tree_cpu_s(warden->tree), used_s = cpu_s - warden->straggler_cpu_s;
    warden->straggler_cpu_s = cpu_s;
    return warden->stop == STOP_NONE && !warden->oom_kill_outside && !warden->killed_at_s &&
           (used_s >= WORKING_SHARE * STRAGGLER_S || tree_is_runnable(warden->tree)) &&
           age < warden->ended_at_s + MAX(warden->ended_at_s, LEAST_FINISHING_S) &&
           (!warden->time.value || age < (double)warden->time.value);
}

void warden_await_exit(struct warden *warden)
{
    plan_kill(warden, age_s(warden, clock_now_s()) + LEAST_FINISHING_S);
}

/* They are stopped first, so that none opens or closes a file between this look and the kill. */
static void note_cut_file(struct warden *warden)
{
    if (warden->killed_at_s || warden->stop != STOP_NONE || !warden->launch->out_dir)
        return;
    tree_signal(warden->tree, SIGSTOP);
    warden->cut_file = tree_find_written(warden->tree, warden->launch->out_dir, false);
}

static void check_ending(struct warden *warden, double now_s)
{
    double age = age_s(warden, now_s);
    if (!warden->tree->root && warden->ended_at_s < 0) {
        warden->ended_at_s = age;
        warden->straggler_cpu_s = tree_cpu_s(warden->tree);
        if (warden->stop == STOP_NONE)
            plan_kill(warden, age + STRAGGLER_S);
    }
    if (!warden->kill_at_s || age < warden->kill_at_s || !warden->tree->has_children)
        return;
    if (!warden->tree->root && is_finishing(warden, age)) {
        warden->kill_at_s = age + STRAGGLER_S;
        return;
    }
    note_cut_file(warden);
    if (warden->tree->root && warden->launch->io != LAUNCH_FOREGROUND)
        kill(-warden->tree->root, SIGKILL);
    tree_signal(warden->tree, SIGKILL);
    warden->kill_at_s = age + KILL_AGAIN_S;
    if (!warden->killed_at_s)
        warden->killed_at_s = age;
}

static double report_due_s(const struct warden *warden)
{
    if (warden->tree->has_children)
        return warden->killed_at_s ? warden->killed_at_s + UNKILLABLE_S : INFINITY;
    int status = warden->tree->root_status;
    bool terminated =
        WIFSIGNALED(status) ? WTERMSIG(status) == SIGTERM : WEXITSTATUS(status) == 128 + SIGTERM;
    return warden->signalled || (terminated && warden->stop == STOP_NONE)
               ? warden->ended_at_s + SHUTDOWN_LAG_S
               : 0;
}

bool warden_is_done(const struct warden *warden, double now_s)
{
    return age_s(warden, now_s) >= report_due_s(warden);
}

double warden_tick(struct warden *warden, double now_s)
{
    bool kept_waiting = awaits_answer(warden) && now_s >= warden->asked_at_s + PATIENCE_S;
    bool may_freeze = warden->stop == STOP_NONE && warden->tree->root;
    set_frozen(warden, may_freeze && (warden->suspended || kept_waiting), now_s);
    if (warden->frozen_at_s)
        return INFINITY;

    if (now_s >= warden->look_at_s && warden->tree->has_children)
        look(warden, now_s);
    check_ending(warden, now_s);
    check_time(warden, now_s);

    double due_s = MIN(time_due_s(warden), report_due_s(warden));
    if (!warden->tree->has_children)
        return warden->origin_s + due_s;
    if (warden->kill_at_s)
        due_s = MIN(due_s, warden->kill_at_s);
    double next_s = MIN(warden->origin_s + due_s, warden->look_at_s);
    return awaits_answer(warden) && may_freeze ? MIN(next_s, warden->asked_at_s + PATIENCE_S)
                                               : next_s;
}

static void last_look(struct warden *warden, bool used_worker, double now_s)
{
    struct gauge *gauge = warden->gauge;
    if (warden->tree->has_children)
        tree_look(warden->tree, tree_task_count(warden->tree) ? LOOK_KNOWN : LOOK_WHOLE, now_s);
    if (warden->cage)
        read_cage(warden);
    else
        gauge_update(gauge, warden->tree, warden->mem.value, now_s);
    if (used_worker)
        return; /* the figures below cover its earlier tasks too */
    gauge_add_reaped(gauge, warden->tree);
    int64_t counted = warden->cage ? cage_peak_bytes(warden->cage) : 0;
    gauge->high_bytes = MAX(gauge->high_bytes, counted);
}

void warden_report(struct warden *warden, bool used_worker, struct report *report)
{
    double now_s = clock_now_s();
    set_frozen(warden, false, now_s);
    last_look(warden, used_worker, now_s);

    double age = warden->ended_at_s >= 0 ? warden->ended_at_s : age_s(warden, now_s);
    double cpu_s = MAX(tree_cpu_s(warden->tree) - warden->cpu_base_s, warden->cpu_s);
    bool was_busy = cpu_s - warden->cpu_s >= BUSY_CPU_S;
    struct evidence *evidence = &report->event.evidence;
    evidence->stop = warden->stop;
    evidence->stop_detail = warden->detail;
    evidence->usage = (struct usage){
        .peak_mem_bytes = gauge_peak_bytes(warden->gauge),
        .peak_vram_bytes = -1,
        .mapped_bytes = warden->gauge->mapped_bytes,
        .elapsed_s = (float)age,
        .cpu_s = (float)cpu_s,
    };
    evidence->idle_s = was_busy ? 0 : MAX(age - warden->active_at_s, 0);
    if (warden->stop != STOP_NONE)
        evidence->idle_s = warden->idle_at_stop_s;
    evidence->warned = warden->warned;
    evidence->left_running = warden->killed_at_s && warden->stop == STOP_NONE;
    evidence->oom_kill_outside = warden->oom_kill_outside;
    report->event.cut_file = warden->cut_file;
    report->touched_bytes = gauge_touched_peak_bytes(warden->gauge);
    report->had_children = warden->gauge->saw_children;
    report->in_cgroup = warden->cage != NULL;
}
