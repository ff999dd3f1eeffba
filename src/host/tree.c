#include "host/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/show.h"
#include "host/group_guard.h"
#include "os/file.h"
#include "os/proc_wait.h"

enum { MAX_KEPT_FILES = 64, MAX_SIGNAL_ROUNDS = 8, SWEEP_PATIENCE_S = 5, RESCAN_S = 2 };

/* Most of a large library is never resident, so beyond this its size could hide a mapped index. */
#define MAX_CODE_BYTES (32 * MIB)

struct tree {
    struct tree_member *members; /* parents before their children */
    size_t count;
    uint64_t changes; /* rises when a member comes or goes */
    pid_t root;       /* 0 once it has been reaped */
    int root_status;
    bool has_children;
    bool in_container; /* the root is Apptainer, some of whose own processes stay */
    bool root_waits;   /* for a fork of itself, which is the task */

    struct tree_reaped reaped;

    size_t max_kept_files;
    struct group_guard *guard;
    int last_pid_fd;
    int64_t last_pid;
    double scanned_s;
};

struct tree *tree_open(void)
{
    struct tree *tree = xmalloc(sizeof *tree);
    *tree = (struct tree){
        .max_kept_files = MIN(MAX_KEPT_FILES, sysconf(_SC_OPEN_MAX) / 8),
        .last_pid_fd = open("/proc/sys/kernel/ns_last_pid", O_RDONLY | O_CLOEXEC),
        .guard = group_guard_open(),
    };
    return tree;
}

static void drop_members(struct tree *tree)
{
    for (size_t i = 0; i < tree->count; i++)
        fd_close(&tree->members[i].stat_fd);
    free(STEAL(tree->members));
    tree->count = 0;
}

void tree_close(struct tree *tree)
{
    drop_members(tree);
    fd_close(&tree->last_pid_fd);
    group_guard_close(tree->guard);
    free(tree);
}

size_t tree_count(const struct tree *tree)
{
    return tree->count;
}

const struct tree_member *tree_at(const struct tree *tree, size_t index)
{
    return &tree->members[index];
}

uint64_t tree_changes(const struct tree *tree)
{
    return tree->changes;
}

pid_t tree_root(const struct tree *tree)
{
    return tree->root;
}

int tree_root_status(const struct tree *tree)
{
    return tree->root_status;
}

bool tree_has_children(const struct tree *tree)
{
    return tree->has_children;
}

struct tree_reaped tree_reaped(const struct tree *tree)
{
    return tree->reaped;
}

void tree_begin(struct tree *tree, pid_t root, bool root_waits, bool in_container)
{
    drop_members(tree);
    *tree = (struct tree){.root = root,
                          .root_waits = root_waits,
                          .in_container = in_container,
                          .has_children = root > 0,
                          .max_kept_files = tree->max_kept_files,
                          .guard = tree->guard,
                          .last_pid_fd = tree->last_pid_fd};
    group_guard_set_first(tree->guard, root);
}

static bool is_member(const struct tree *tree, pid_t pid)
{
    for (size_t i = 0; i < tree->count; i++)
        if (tree->members[i].pid == pid)
            return true;
    return false;
}

static void adopt_children(struct tree *tree, pid_t parent, bool one_thread)
{
    AUTO(pids_free) struct pids children = proc_children(parent, one_thread);
    for (size_t i = 0; i < children.count; i++) {
        pid_t pid = children.items[i];
        if (is_member(tree, pid))
            continue;
        int stat_fd = tree->count < tree->max_kept_files ? proc_open(pid, "stat") : -1;
        *ARRAY_PUSH(tree->members, tree->count) =
            (struct tree_member){.pid = pid, .live_thread = pid, .stat_fd = stat_fd, .cpu_ns = -1};
        tree->changes++;
    }
}

static void read_memory(struct tree_member *member)
{
    if (member->stat.state == 'Z' && member->stat.threads > 1) {
        AUTO(pids_free) struct pids threads = proc_threads(member->pid);
        if (threads.count)
            member->live_thread = threads.items[threads.count - 1];
    }
    char status[PROC_TEXT_BYTES];
    proc_read_status(member->live_thread, status);
    member->shared_bytes = proc_field(status, "RssShmem", 0);
    member->touched_bytes =
        proc_field(status, "RssAnon", 0) + member->shared_bytes + proc_field(status, "VmSwap", 0);
    int64_t file = proc_field(status, "RssFile", -1);
    if (file < 0)
        return;
    int64_t text = proc_field(status, "VmExe", 0) + proc_field(status, "VmLib", 0);
    member->code_bytes = MIN(file, MIN(2 * text, MAX_CODE_BYTES)); /* constants come with text */
    member->is_mapping = file - member->code_bytes > member->mapped_bytes + MIB;
    member->mapped_bytes = file - member->code_bytes;
    member->max_mapped_bytes = MAX(member->max_mapped_bytes, member->mapped_bytes);
    member->high_bytes = proc_field(status, "VmHWM", 0);
}

enum member_state { MEMBER_STILL, MEMBER_RAN, MEMBER_GONE };

static enum member_state refresh(struct tree_member *member, enum look depth)
{
    int64_t cpu_ns = proc_cpu_ns(member->pid);
    if (cpu_ns >= 0 && cpu_ns == member->cpu_ns && !member->runnable_looks && depth != LOOK_WHOLE)
        return MEMBER_STILL;

    char text[PROC_TEXT_BYTES];
    struct proc_stat was = member->stat, *now = &member->stat;
    bool found = member->stat_fd >= 0 ? proc_read_fd(member->stat_fd, text)
                                      : proc_read(member->pid, "stat", text);
    if (!found || !proc_parse_stat(text, now) || (was.state && was.born_ticks != now->born_ticks))
        return MEMBER_GONE;
    member->cpu_ns = MAX(cpu_ns, 0);
    member->runnable_looks = now->state == 'R' ? member->runnable_looks + 1 : 0;
    member->ran_since_scan = member->ran_since_io = true;
    member->may_have_forked |= now->state != 'R' || now->threads > 1 || now->faults != was.faults;
    if (!was.state || now->state == 'Z' || now->faults != was.faults ||
        now->resident_bytes != was.resident_bytes)
        read_memory(member);
    return MEMBER_RAN;
}

static void remove_member(struct tree *tree, size_t index)
{
    struct tree_member *member = &tree->members[index];
    tree->reaped.left_while_mapping |= member->is_mapping;
    fd_close(&member->stat_fd);
    memmove(member, member + 1, (--tree->count - index) * sizeof *member);
    tree->changes++;
}

static bool any_birth(struct tree *tree)
{
    char text[PROC_TEXT_BYTES];
    int64_t before = tree->last_pid;
    if (!proc_read_fd(tree->last_pid_fd, text))
        return true;
    tree->last_pid = strtoll(text, NULL, 10);
    return tree->last_pid != before;
}

/* In our own session, where a task in the foreground runs, a group may have others' processes. */
static void guard_group(const struct tree *tree, const struct proc_stat *stat)
{
    if (stat->group > 0 && stat->group != tree->root && stat->session != getsid(0))
        group_guard_add(tree->guard, stat->group);
}

/* Refreshes the members from `first` on. Returns whether any has run or gone. */
static bool refresh_from(struct tree *tree, size_t first, enum look depth)
{
    bool any = false;
    for (size_t i = first; i < tree->count;) {
        enum member_state state = refresh(&tree->members[i], depth);
        any |= state != MEMBER_STILL;
        if (state == MEMBER_RAN)
            guard_group(tree, &tree->members[i].stat);
        if (state == MEMBER_GONE)
            remove_member(tree, i);
        else
            i++;
    }
    return any;
}

static void adopt_and_refresh(struct tree *tree, pid_t parent, bool one_thread)
{
    size_t known = tree->count;
    adopt_children(tree, parent, one_thread);
    refresh_from(tree, known, LOOK_WHOLE);
}

static void scan(struct tree *tree, double now_s)
{
    tree->scanned_s = now_s;
    adopt_and_refresh(tree, getpid(), true);
    for (size_t i = 0; i < tree->count; i++) {
        struct tree_member *member = &tree->members[i];
        if (!member->ran_since_scan)
            continue;
        member->ran_since_scan = member->may_have_forked = false;
        adopt_and_refresh(tree, member->pid, member->stat.threads == 1);
    }
}

static bool wants_scan(struct tree *tree, enum look depth, double now_s)
{
    bool ran = false, may_have_forked = false;
    for (size_t i = 0; i < tree->count; i++) {
        ran |= tree->members[i].ran_since_scan;
        may_have_forked |= tree->members[i].may_have_forked;
    }
    if (ran && now_s - tree->scanned_s >= RESCAN_S)
        return true;
    return (depth == LOOK_BORN || (depth == LOOK_USUAL && may_have_forked)) && any_birth(tree);
}

bool tree_look(struct tree *tree, enum look depth, double now_s)
{
    uint64_t changes = tree->changes;
    bool any = refresh_from(tree, 0, depth);
    if (depth == LOOK_WHOLE || !tree->count || tree->changes != changes ||
        wants_scan(tree, depth, now_s))
        scan(tree, now_s);
    return any || tree->changes != changes;
}

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

/* A process that was told to end has not failed. A shell gives its child's signal as 128 + N. */
static bool is_failure(int status)
{
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128;
    return status && signal != SIGTERM && signal != SIGINT && signal != SIGHUP && signal != SIGPIPE;
}

static void note_failure(struct tree *tree, pid_t pid, int status)
{
    if (tree->reaped.failure || !is_failure(status))
        return;
    tree->reaped.failure = status;
    for (size_t i = 0; i < tree->count; i++)
        if (tree->members[i].pid == pid)
            memcpy(tree->reaped.failed_name, tree->members[i].stat.name,
                   sizeof tree->reaped.failed_name);
}

void tree_forget_failure(struct tree *tree)
{
    tree->reaped.failure = 0;
    tree->reaped.failed_name[0] = '\0';
}

void tree_reap(struct tree *tree)
{
    int status;
    struct rusage used;
    pid_t pid;
    while ((pid = wait4(-1, &status, WNOHANG | __WALL, &used)) > 0) {
        tree->reaped.cpu_s += seconds_of(used.ru_utime) + seconds_of(used.ru_stime);
        tree->reaped.high_bytes = MAX(tree->reaped.high_bytes, used.ru_maxrss * KIB);
        tree->reaped.faults += used.ru_minflt + used.ru_majflt;
        if (pid == tree->root) {
            tree->root = 0;
            tree->root_status = status;
        } else {
            note_failure(tree, pid, status);
        }
        for (size_t i = 0; i < tree->count; i++)
            if (tree->members[i].pid == pid)
                remove_member(tree, i);
    }
    tree->has_children = pid == 0;
    while (!tree->has_children && tree->count)
        remove_member(tree, tree->count - 1);
}

double tree_cpu_s(const struct tree *tree)
{
    double total = tree->reaped.cpu_s;
    for (size_t i = 0; i < tree->count; i++)
        total += (double)tree->members[i].cpu_ns / 1e9 + tree->members[i].stat.reaped_cpu_s;
    return total;
}

/* Apptainer's own processes pass every signal on, or unmount the image when they get one. */
static bool is_runtime(const struct tree *tree, const struct tree_member *member)
{
    static const char *const names[] = {"apptainer",     "starter", "starter-suid",  "squashfuse",
                                        "squashfuse_ll", "fuse2fs", "fuse-overlayfs"};
    for (size_t i = 0; tree->in_container && i < ARRAY_LEN(names); i++)
        if (str_equal(member->stat.name, names[i]))
            return true;
    return false;
}

/* The process of the program that was launched, or 0. */
static pid_t program_pid(const struct tree *tree)
{
    if (!tree->in_container || !tree->root)
        return tree->root;
    for (size_t i = 0; i < tree->count; i++)
        if (!is_runtime(tree, &tree->members[i]))
            return tree->members[i].pid;
    return 0;
}

static bool only_waits(const struct tree *tree, const struct tree_member *member)
{
    return is_runtime(tree, member) || (tree->root_waits && member->pid == program_pid(tree));
}

size_t tree_task_count(const struct tree *tree)
{
    size_t count = 0;
    for (size_t i = 0; i < tree->count; i++)
        count += !only_waits(tree, &tree->members[i]);
    return count;
}

bool tree_is_launched(const struct tree *tree, const struct tree_member *member)
{
    pid_t program = program_pid(tree);
    return is_runtime(tree, member) || member->pid == program ||
           (tree->root_waits && member->stat.parent == program);
}

bool tree_is_runnable(const struct tree *tree)
{
    for (size_t i = 0; i < tree->count; i++)
        if (tree->members[i].runnable_looks > 1)
            return true;
    return false;
}

bool tree_is_active(const struct tree *tree)
{
    for (size_t i = 0; i < tree->count; i++)
        if (proc_wait_of(tree->members[i].pid, tree->members[i].live_thread) == WAITS_NOT)
            return true;
    return false;
}

/* Whether the process has read or written since the last call. Loading libraries does not count,
 * nor do the counts inherited from a reaped child, or a shell loop that only sleeps would never
 * stall. */
static bool moved_data(struct tree_member *member)
{
    char text[PROC_TEXT_BYTES];
    if (!member->ran_since_io || !proc_read(member->live_thread, "io", text))
        return false;
    int64_t read = proc_field(text, "rchar", 0) + proc_field(text, "read_bytes", 0);
    int64_t written = proc_field(text, "wchar", 0) + proc_field(text, "write_bytes", 0);
    bool own_reading =
        member->read_bytes && member->stat.reaped_faults == member->reaped_faults_at_io;
    bool moved = written > member->written_bytes || (own_reading && read > member->read_bytes);
    member->read_bytes = read;
    member->written_bytes = written;
    member->reaped_faults_at_io = member->stat.reaped_faults;
    member->ran_since_io = false;
    return moved;
}

bool tree_moved_data(struct tree *tree)
{
    bool any = false;
    for (size_t i = 0; i < tree->count; i++)
        any |= moved_data(&tree->members[i]);
    return any;
}

void tree_forget_peaks(struct tree *tree)
{
    tree->reaped.high_bytes = 0;
    for (size_t i = 0; i < tree->count; i++) {
        struct tree_member *member = &tree->members[i];
        if (member->high_bytes > member->stat.resident_bytes + MIB) {
            proc_write(member->live_thread, "clear_refs", "5");
            member->high_bytes = member->stat.resident_bytes;
        }
        member->max_mapped_bytes = member->mapped_bytes;
    }
}

void tree_signal(struct tree *tree, int signal)
{
    /* A signal that cannot be caught is repeated until no process has slipped in between. */
    int rounds = signal == SIGKILL || signal == SIGSTOP ? MAX_SIGNAL_ROUNDS : 1;
    size_t sent = 0;
    while (rounds--) {
        tree_look(tree, LOOK_WHOLE, clock_now_s());
        if (sent && tree->count <= sent)
            return;
        for (sent = 0; sent < tree->count; sent++)
            if (signal != SIGTERM || !is_runtime(tree, &tree->members[sent]))
                kill(tree->members[sent].pid, signal);
    }
}

bool tree_signal_handlers(struct tree *tree, int signal)
{
    tree_look(tree, LOOK_WHOLE, clock_now_s());
    bool any = false;
    for (size_t i = 0; i < tree->count; i++) {
        pid_t pid = tree->members[i].pid;
        if (!only_waits(tree, &tree->members[i]))
            any |= proc_handles_signal(pid, signal) && kill(pid, signal) == 0;
    }
    return any;
}

void tree_kill_all(struct tree *tree)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    double deadline_s = clock_now_s() + SWEEP_PATIENCE_S;
    for (tree_reap(tree); tree->has_children && clock_now_s() < deadline_s; tree_reap(tree)) {
        if (tree->root)
            kill(-tree->root, SIGKILL); /* a whole group at once, which no forking can outrun */
        tree_signal(tree, SIGKILL);
        sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = 20000000});
    }
}
