#include "host/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/leftovers.h"
#include "host/limits.h"
#include "host/scratch.h"
#include "host/scratch_links.h"
#include "host/spool.h"
#include "host/stdin_relay.h"
#include "host/survivors.h"
#include "host/worker.h"
#include "os/file.h"
#include "os/fs_info.h"
#include "os/own_program.h"

/* Not "snug": `pkill -9 snug` must leave someone to clear up. */
#define PROCESS_NAME "supervisor"
/* A worker that is told to exit is killed once it has not worked for so long, or at the latest: */
#define RETIRE_S 2.0
#define MAX_RETIRE_S 60.0
#define SUSPEND_CHECK_S 0.1
/* How long a worker's processes get, after its answer, to go back to waiting. */
#define SETTLE_S 5.0
#define SETTLE_GAP_S 0.0002

struct supervisor {
    struct supervisor_setup setup;
    struct wire wire;
    int signal_fd, null_fd;
    bool quitting, suspended;

    bool busy, used_worker;
    bool worker_is_leaving; /* it has answered, and the launch lasts until its tree is gone */
    double answered_at_s;   /* if the answer is held back; else 0 */
    bool old_tree;          /* the kernel's totals for it cover earlier tasks too */
    struct launch_copy given;
    struct tree *tree;
    struct mem_usage *usage;
    struct oom_watch *oom;
    struct task_cgroup *cgroup;
    bool in_cgroup; /* the tree is */
    struct limits *limits;
    struct worker *worker;
    struct stdin_relay *relay;
    struct spool *out, *err;
    struct scratch *scratch;
    const char *tmpdir; /* the launch's, or NULL */
};

pid_t supervisor_start(const struct supervisor_setup *setup, bool own_session)
{
    AUTO(strvec_free) struct strvec argv = {0};
    own_program_add_words(&argv, PROCESS_NAME);
    strvec_push(&argv, "_supervise");
    strvec_take(&argv, str_printf("%d", setup->socket_fd));
    strvec_take(&argv, str_printf("%d", setup->suspend_fd));
    strvec_take(&argv, str_printf("%lld", (long long)setup->open_files));
    if (setup->cgroup)
        strvec_push(&argv, setup->cgroup);
    /* This name leads to the very file that we run, even if it has been replaced or deleted. */
    struct spawn spawn = {.program = "/proc/self/exe", .argv = argv.items};
    spawn.own_session = own_session;
    spawn.signals_blocked = true;
    spawn_add_fd(&spawn, setup->socket_fd, setup->socket_fd);
    spawn_add_fd(&spawn, setup->suspend_fd, setup->suspend_fd);
    return spawn_start(&spawn);
}

/* Whether to go on waiting for a worker that was told to exit at `since_s`. Its exit handlers may
 * have results to save. */
static bool waits_for_exit(struct supervisor *self, double since_s, double *worked_at_s)
{
    double now_s = clock_now_s();
    if (!tree_root(self->tree))
        return false;
    if (now_s > since_s + RETIRE_S / 2) {
        tree_look(self->tree, LOOK_WHOLE, now_s);
        *worked_at_s = tree_is_active(self->tree) ? now_s : *worked_at_s;
    }
    return now_s < fmin(*worked_at_s + RETIRE_S, since_s + MAX_RETIRE_S);
}

/* Closes the worker's input and waits for it to exit, so that its exit handlers run. What it prints
 * now belongs to no task. */
static void retire_worker(struct supervisor *self)
{
    if (!worker_is_started(self->worker))
        return;
    worker_hang_up(self->worker);
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    double since_s = clock_now_s(), worked_at_s = since_s;
    for (tree_reap(self->tree); waits_for_exit(self, since_s, &worked_at_s); tree_reap(self->tree))
        sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = 50000000});
    tree_kill_all(self->tree);
    worker_close(self->worker);
    scratch_end_worker(self->scratch);
    spool_close_pipe(self->out);
    spool_close_pipe(self->err);
    task_cgroup_release(self->cgroup);
}

/* Has a forking worker end its child. Returns whether that left it as good as new. */
static bool renew_worker(struct supervisor *self)
{
    struct worker *worker = self->worker;
    worker_ask(worker, "", NULL);
    double since_s = clock_now_s(), worked_at_s = since_s;
    while (!worker_answer(worker) && waits_for_exit(self, since_s, &worked_at_s)) {
        struct pollfd answer = worker_wanted_to_hear(worker);
        if (poll(&answer, 1, 50) > 0)
            worker_hear(worker);
        tree_reap(self->tree);
    }
    spool_begin(self->out, NULL, false);
    spool_begin(self->err, NULL, false);
    spool_end(self->out);
    spool_end(self->err);
    tree_look(self->tree, LOOK_WHOLE, clock_now_s());
    if (!worker_answer(worker) || !tree_root(self->tree) || tree_task_count(self->tree))
        return false;
    scratch_end_worker(self->scratch);
    return !self->given.launch.scratch || scratch_begin_worker(self->scratch);
}

static bool pass_fd(struct spawn *spawn, int from, int to)
{
    spawn_add_fd(spawn, from, to);
    return from >= 0;
}

static bool connect_streams(struct supervisor *self, struct spawn *spawn)
{
    const struct launch *launch = &self->given.launch;
    if (launch->io == LAUNCH_FOREGROUND)
        return !launch->stdout_path || pass_fd(spawn, spool_open_pipe(self->out), STDOUT_FILENO);
    int input = launch->io == LAUNCH_OWN_STDIN ? stdin_relay_begin(self->relay) : self->null_fd;
    return pass_fd(spawn, input, STDIN_FILENO) &&
           pass_fd(spawn, spool_open_pipe(self->out), STDOUT_FILENO) &&
           pass_fd(spawn, spool_open_pipe(self->err), STDERR_FILENO);
}

static pid_t spawn_task(struct supervisor *self)
{
    const struct launch *launch = &self->given.launch;
    int cgroup_fd = launch->limits.mem_bytes ? task_cgroup_prepare(self->cgroup) : -1;
    self->in_cgroup =
        cgroup_fd >= 0 &&
        task_cgroup_set_limit(self->cgroup, launch->limits.mem_bytes, launch->mem_ceiling_bytes);
    struct spawn spawn = {
        .argv = launch->argv,
        .cwd = launch->cwd,
        .own_session = launch->io != LAUNCH_FOREGROUND,
        .dies_with_us = true,
        .open_files = self->setup.open_files,
        .cgroup_fd = self->in_cgroup ? &cgroup_fd : NULL,
    };
    if (launch->shared_bytes && launch->limits.mem_bytes) /* it may fill that before any look */
        spawn.oom_score = oom_score(launch->limits.mem_bytes, launch->shared_bytes);
    if (!connect_streams(self, &spawn))
        return -1;
    if (!launch->message)
        return spawn_start_with(&spawn, launch->env, self->tmpdir);
    const char *lasting = launch->scratch ? scratch_begin_worker(self->scratch) : NULL;
    return lasting || !launch->scratch ? worker_start(self->worker, launch, spawn, lasting) : -1;
}

/* Someone else's worker may have cached the path of its first task's directory. Ours can follow a
 * new one, which guards against what its helpers write late; but renaming costs as much as a
 * small task. */
static enum scratch_reuse choose_reuse(const struct supervisor *self)
{
    if (!tree_root(self->tree))
        return SCRATCH_NEW_PATH;
    if (!self->given.launch.bundled_worker)
        return SCRATCH_SAME_PATH;
    return tree_task_count(self->tree) > 1 ? SCRATCH_NEW_PATH : SCRATCH_SAME_IF_EMPTY;
}

/* Cleans up after a launch. It comes after the report, so that the next task need not wait. */
static void clean_up(struct supervisor *self)
{
    const struct launch *launch = &self->given.launch;
    self->busy = false;
    stdin_relay_end(self->relay);
    scratch_end_attempt(self->scratch, choose_reuse(self));
    if (tree_root(self->tree)) {
        tree_forget_peaks(self->tree);
        return;
    }
    worker_close(self->worker);
    scratch_end_worker(self->scratch);
    task_cgroup_release(self->cgroup);
    spool_close_pipe(self->out);
    spool_close_pipe(self->err);
    if (launch->io != LAUNCH_FOREGROUND && spool_open_pipe(self->out) >= 0)
        spool_open_pipe(self->err);
}

/* Notes a full scratch file system now, since nothing will show it once the files are removed. */
static void note_full_scratch(const struct supervisor *self, struct evidence *evidence)
{
    if (evidence->shortage || !self->given.launch.scratch)
        return;
    evidence->shortage = fs_shortage(scratch_base(self->scratch));
    evidence->shortage_path = evidence->shortage ? scratch_base(self->scratch) : NULL;
}

static char *describe_failed_start(const struct supervisor *self, int error)
{
    const struct launch *launch = &self->given.launch;
    if (launch->scratch && !self->tmpdir)
        return str_printf("cannot create its temporary directory in '%s': %s; set TMPDIR to a "
                          "directory that you can write to",
                          scratch_base(self->scratch), strerror(error));
    if (launch->cwd && access(launch->cwd, X_OK) != 0)
        return str_printf("cannot enter '%s'", launch->cwd);
    return str_printf("cannot start '%.200s': %s", launch->argv[0], strerror(error));
}

static void report_failed_start(struct supervisor *self, int error)
{
    AUTO(str_free) char *detail = describe_failed_start(self, error);
    struct launch_report report = {0};
    report.event.evidence = (struct evidence){
        .exit_code = -1,
        .start_errno = error,
        .stop_detail = detail,
        .usage = {.peak_mem_bytes = -1, .peak_vram_bytes = -1, .mapped_bytes = -1},
    };
    if (error == ENOSPC || error == EDQUOT)
        note_full_scratch(self, &report.event.evidence);
    wire_send_report(&self->wire, &report);
    clean_up(self);
}

static void start(struct supervisor *self)
{
    const struct launch *launch = &self->given.launch;
    bool suits = tree_root(self->tree) && worker_suits(self->worker, launch);
    self->used_worker = suits && !worker_is_worn(self->worker, launch);
    self->old_tree = self->used_worker || (suits && launch->worker_forks && renew_worker(self));
    if (!self->old_tree)
        retire_worker(self);
    spool_begin(self->out, launch->stdout_path, launch->io == LAUNCH_FOREGROUND);
    spool_begin(self->err, launch->stderr_path, false);
    self->worker_is_leaving = false;
    self->answered_at_s = 0;
    self->tmpdir = launch->scratch ? scratch_begin_attempt(self->scratch) : NULL;
    if (launch->scratch && !self->tmpdir) {
        int error = errno;
        retire_worker(self);
        report_failed_start(self, error);
        return;
    }
    self->tmpdir = launch->tmpdir ?: self->tmpdir;
    mem_usage_begin(self->usage, self->used_worker);
    oom_watch_begin(self->oom, launch->shared_bytes);

    double started_s = clock_now_s();
    if (!self->old_tree) {
        pid_t pid = spawn_task(self);
        int error = errno;
        tree_begin(self->tree, MAX(pid, 0), launch->worker_forks,
                   str_equal(path_base(launch->argv[0]), "apptainer"));
        if (pid < 0) {
            report_failed_start(self, error);
            return;
        }
    } else if (self->in_cgroup) {
        task_cgroup_set_limit(self->cgroup, launch->limits.mem_bytes, launch->mem_ceiling_bytes);
    }
    if (launch->message)
        worker_ask(self->worker, launch->message, self->tmpdir);
    const char *in_memory = scratch_in_memory(self->scratch);
    mem_usage_add_scratch(self->usage, in_memory && launch->tmpdir ? launch->tmpdir : in_memory);
    limits_begin(self->limits, self->in_cgroup ? self->cgroup : NULL, started_s);
    self->suspended = false;
    self->busy = true;
}

static void check_spool(struct supervisor *self, const struct spool *spool)
{
    char *failure = limits_stopped(self->limits) ? NULL : spool_describe_failure(spool);
    if (failure)
        limits_stop(self->limits, STOP_LOG_WRITE, true, failure);
}

/* Returns NULL, or why a link in {out} will lead nowhere. */
static char *keep_linked_scratch(const struct supervisor *self)
{
    const char *out_dir = self->given.launch.out_dir;
    return out_dir && self->tmpdir && !limits_stopped(self->limits) &&
                   scratch_is_used(self->scratch)
               ? scratch_links_keep(out_dir, self->tmpdir)
               : NULL;
}

static void finish(struct supervisor *self)
{
    struct launch_report report = {0};
    struct pool_event *event = &report.event;
    worker_hear(self->worker);
    event->out = spool_end(self->out);
    event->err = spool_end(self->err);
    check_spool(self, self->out);
    check_spool(self, self->err);
    event->read_stdin = stdin_relay_end(self->relay);
    event->used_worker = self->used_worker;
    limits_report(self->limits, self->old_tree, &report);

    event->evidence.shortage = spool_shortage(spool_shortage(self->out) ? self->out : self->err);

    int status = tree_root_status(self->tree);
    event->answer = limits_stopped(self->limits) ? NULL : worker_answer(self->worker);
    if (!event->answer) {
        event->evidence.exit_code =
            !tree_root(self->tree) && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
        event->evidence.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    }
    if (event->answer ? worker_says_error(event->answer) : event->evidence.exit_code != 0)
        note_full_scratch(self, &event->evidence);
    report.has_worker =
        event->answer && tree_root(self->tree) && limits_memory_is_fine(self->limits);
    if (!report.has_worker && tree_has_children(self->tree))
        tree_kill_all(self->tree);
    report.is_stuck = !report.has_worker && tree_has_children(self->tree);
    AUTO(str_free) char *lost = keep_linked_scratch(self);
    event->unfinished = event->unfinished ?: lost;
    wire_send_report(&self->wire, &report);
    clean_up(self);
}

/* Whether the launch ends with its worker's answer. It does not while a process that the worker
 * started has work of its own. If that lasts, or is in {out}, the worker must exit, and the process
 * is a leftover like any. */
static bool ends_with_answer(struct supervisor *self)
{
    if (!worker_answer(self->worker) || self->worker_is_leaving)
        return false;
    enum worker_helpers helpers = leftovers_of_worker(self->tree, self->given.launch.out_dir);
    if (helpers == HELPERS_WAIT && tree_root(self->tree))
        return true;
    self->answered_at_s = self->answered_at_s ?: clock_now_s();
    if (helpers == HELPERS_WORK && clock_now_s() < self->answered_at_s + SETTLE_S)
        return false;
    self->worker_is_leaving = true;
    worker_hang_up(self->worker);
    limits_await_exit(self->limits);
    return false;
}

/* When to look again at the processes for which an answer is held back. */
static double settle_due_s(const struct supervisor *self, double now_s)
{
    if (!self->answered_at_s || self->worker_is_leaving)
        return INFINITY;
    return now_s + fmax(SETTLE_GAP_S, (now_s - self->answered_at_s) / 2);
}

/* Enforces the limits, and reports a launch that is over. Returns when to call it again. */
static double step(struct supervisor *self)
{
    while (self->busy) {
        bool answered = ends_with_answer(self);
        double now_s = clock_now_s(), due_s = limits_tick(self->limits, self->suspended, now_s);
        bool stopped = limits_stopped(self->limits);
        if (stopped)
            worker_hang_up(self->worker);
        if ((stopped || !answered) && !limits_is_done(self->limits, now_s)) {
            due_s = fmin(due_s, fmin(spool_tick(self->out), spool_tick(self->err)));
            due_s = fmin(due_s, settle_due_s(self, now_s));
            return self->suspended ? MIN(due_s, now_s + SUSPEND_CHECK_S) : due_s;
        }
        /* A worker that ended between two tasks is no failure of the second. */
        if (!stopped && self->used_worker && !worker_answer(self->worker) &&
            worker_never_looked(self->worker))
            start(self);
        else
            finish(self);
    }
    return INFINITY;
}

static void obey(struct supervisor *self, const struct frame *frame)
{
    union {
        struct request limits;
        enum resource resource;
        struct stop_order stop;
    } order = {0};
    memcpy(&order, frame->bytes, MIN(frame->length, sizeof order));
    if (frame->kind == WIRE_LAUNCH) {
        wire_read_launch(frame, &self->given);
        if (self->given.launch.delay_s)
            sleep(self->given.launch.delay_s);
        start(self);
    } else if (frame->kind == WIRE_CROWDED) {
        limits_set_crowded(self->limits);
    } else if (!self->busy) {
        if (frame->kind == WIRE_RETIRE)
            retire_worker(self);
    } else if (frame->kind == WIRE_STRETCH) {
        limits_stretch(self->limits, &order.limits);
    } else if (frame->kind == WIRE_REFUSE) {
        limits_refuse(self->limits, order.resource);
    } else if (frame->kind == WIRE_PAUSE) {
        limits_pause(self->limits);
    } else if (frame->kind == WIRE_LOOK) {
        limits_answer_look(self->limits);
    } else if (frame->kind == WIRE_STOP) {
        limits_obey_stop(self->limits, &order.stop);
    }
}

static void take_orders(struct supervisor *self)
{
    self->quitting = !wire_fill(&self->wire);
    for (struct frame frame; wire_next(&self->wire, &frame);)
        obey(self, &frame);
}

/* Takes SIGCHLD and SIGTERM. The second comes when a scheduler or the host ends every process. */
static void take_signals(struct supervisor *self)
{
    struct signalfd_siginfo signals[2];
    ssize_t got = read(self->signal_fd, signals, sizeof signals);
    for (ssize_t i = 0; i < got / (ssize_t)sizeof *signals; i++)
        if (signals[i].ssi_signo == SIGTERM && self->busy)
            limits_hear_sigterm(self->limits);
    tree_reap(self->tree);
}

static void take_output(struct supervisor *self, struct spool *spool)
{
    if (spool_pump(spool))
        limits_saw_output(self->limits, clock_now_s());
    check_spool(self, spool);
}

enum poll_source { ORDERS, SIGNALS, OUT, ERR, SUSPEND, STDIN, SEND, HEAR, CGROUP, SOURCE_COUNT };

static void wait_and_take(struct supervisor *self, double due_s)
{
    struct pollfd fds[SOURCE_COUNT] = {
        [ORDERS] = {self->wire.fd, POLLIN, 0},
        [SIGNALS] = {self->signal_fd, POLLIN, 0},
        [OUT] = {spool_read_fd(self->out), POLLIN, 0},
        [ERR] = {spool_read_fd(self->err), POLLIN, 0},
        [SUSPEND] = {self->suspended ? -1 : self->setup.suspend_fd, POLLIN, 0},
        [STDIN] = stdin_relay_wanted(self->relay),
        [SEND] = worker_wanted_to_send(self->worker),
        [HEAR] = worker_wanted_to_hear(self->worker),
        [CGROUP] = {limits_cgroup_fd(self->limits), POLLPRI, 0},
    };
    double wait_s = isinf(due_s) ? 0 : MAX(due_s - clock_now_s(), 0);
    struct timespec wait = {(time_t)wait_s, (long)((wait_s - floor(wait_s)) * 1e9)};
    ppoll(fds, self->busy ? SOURCE_COUNT : OUT, isinf(due_s) ? NULL : &wait, NULL);

    if (self->busy && (fds[SUSPEND].revents || self->suspended))
        self->suspended = poll(&(struct pollfd){self->setup.suspend_fd, POLLIN, 0}, 1, 0) > 0;
    if (fds[OUT].revents)
        take_output(self, self->out);
    if (fds[ERR].revents)
        take_output(self, self->err);
    if (fds[STDIN].revents)
        stdin_relay_pump(self->relay);
    if (fds[SEND].revents)
        worker_send(self->worker);
    if (fds[HEAR].revents)
        worker_hear(self->worker);
    if (fds[CGROUP].revents)
        limits_look_now(self->limits);
    if (fds[SIGNALS].revents)
        take_signals(self);
    if (fds[ORDERS].revents)
        take_orders(self);
}

/* Every signal stays blocked, so all that a task needs for a clean start is to unblock them. */
static int take_over_signals(void)
{
    sigset_t wanted;
    sigfillset(&wanted);
    sigprocmask(SIG_SETMASK, &wanted, NULL);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    sigaddset(&wanted, SIGTERM);
    return signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* Fills the numbers that tasks' descriptors will be moved to, so that none of ours has one. */
static int open_null(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    while (fd >= 0 && fd < SPAWN_MAX_FDS);
    return fd;
}

static dev_t find_terminal(void)
{
    struct stat stream;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (isatty(fd) && fstat(fd, &stream) == 0)
            return stream.st_rdev;
    return 0;
}

static bool read_setup(const struct strvec *words, struct supervisor_setup *setup)
{
    int64_t numbers[3];
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
        if (i >= words->count || !str_to_int(words->items[i], &numbers[i]))
            return false;
    *setup = (struct supervisor_setup){numbers[0], numbers[1], numbers[2], words->items[3]};
    return fcntl(setup->socket_fd, F_SETFD, FD_CLOEXEC) == 0 &&
           fcntl(setup->suspend_fd, F_SETFD, FD_CLOEXEC) == 0;
}

static void set_up(struct supervisor *self)
{
    prctl(PR_SET_NAME, PROCESS_NAME);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    survivors_tag_self();
    self->scratch = scratch_open();
    self->wire.fd = self->setup.socket_fd;
    self->null_fd = open_null();
    self->signal_fd = take_over_signals();
    self->tree = tree_open();
    self->usage = mem_usage_open();
    self->oom = oom_watch_open(self->tree);
    self->cgroup = task_cgroup_open(self->setup.cgroup);
    self->worker = worker_new();
    self->relay = stdin_relay_new();
    self->out = spool_new();
    self->err = spool_new();
    self->limits = limits_open(&(struct limits_setup){
        .launch = &self->given.launch,
        .tmpdir = &self->tmpdir,
        .wire = &self->wire,
        .tree = self->tree,
        .usage = self->usage,
        .oom = self->oom,
        .terminal = find_terminal(),
    });
}

bool supervisor_run(const struct strvec *words)
{
    AUTO(ptr_free) struct supervisor *self = xcalloc(1, sizeof *self);
    if (!read_setup(words, &self->setup))
        return false;
    set_up(self);
    while (!self->quitting)
        wait_and_take(self, step(self));

    tree_kill_all(self->tree);
    if (self->busy) {
        spool_rescue(self->out);
        spool_rescue(self->err);
    }
    scratch_close(self->scratch);
    if (self->busy && self->given.launch.tmpdir) /* its owner was killed, so it is abandoned */
        scratch_remove_abandoned();
    task_cgroup_close(self->cgroup);
    mem_usage_close(self->usage);
    oom_watch_close(self->oom);
    tree_close(self->tree);
    worker_close(self->worker);
    free(self->worker);
    free(self->relay);
    spool_free(self->out);
    spool_free(self->err);
    launch_copy_free(&self->given);
    strbuf_free(&self->wire.in);
    limits_close(self->limits);
    return true;
}
