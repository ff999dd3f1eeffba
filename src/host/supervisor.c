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
#include "base/file.h"
#include "host/feed.h"
#include "host/scratch.h"
#include "host/spool.h"
#include "host/storage.h"
#include "host/survivors.h"
#include "host/warden.h"
#include "host/worker.h"

/* Not "snug": `pkill -9 snug` must leave someone to clear up. */
#define PROCESS_NAME "supervisor"
#define RETIRE_S 2.0
#define SUSPEND_CHECK_S 0.1

struct supervisor {
    struct supervisor_setup setup;
    struct wire wire;
    int signal_fd, null_fd;
    bool quitting;

    bool busy, used_worker;
    bool worker_is_leaving; /* it has answered, and the launch lasts until its tree is gone */
    bool old_tree;          /* the kernel's totals for it cover earlier tasks too */
    struct launch_copy given;
    struct tree tree;
    struct gauge gauge;
    struct cage cage;
    struct warden warden;
    struct worker worker;
    struct feed feed;
    struct spool out, err;
    struct scratch *scratch;
    const char *tmpdir; /* the launch's, or NULL */
};

pid_t supervisor_start(const struct supervisor_setup *setup, bool own_session)
{
    AUTO(strvec_free) struct strvec argv = {0};
    strvec_push(&argv, PROCESS_NAME);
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

/* Lets it end by itself, so that its exit handlers run. What it prints now is no task's. */
static void retire_worker(struct supervisor *self)
{
    if (self->worker.answer_fd < 0)
        return;
    worker_hang_up(&self->worker);
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    double deadline_s = clock_now_s() + RETIRE_S;
    for (tree_reap(&self->tree); self->tree.root && clock_now_s() < deadline_s;
         tree_reap(&self->tree))
        sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = 50000000});
    tree_sweep(&self->tree);
    worker_close(&self->worker);
    scratch_end_worker(self->scratch);
    spool_close_pipe(&self->out);
    spool_close_pipe(&self->err);
    cage_leave(&self->cage);
}

/* Has a forking worker end its child. Returns whether that left it as good as new. */
static bool renew_worker(struct supervisor *self)
{
    struct worker *worker = &self->worker;
    worker_ask(worker, "", NULL);
    double deadline_s = clock_now_s() + RETIRE_S;
    while (!worker->answered && self->tree.root && clock_now_s() < deadline_s) {
        struct pollfd answer = worker_wanted_to_hear(worker);
        if (poll(&answer, 1, 50) > 0)
            worker_hear(worker);
        tree_reap(&self->tree);
    }
    spool_begin(&self->out, NULL);
    spool_begin(&self->err, NULL);
    spool_end(&self->out);
    spool_end(&self->err);
    tree_look(&self->tree, LOOK_WHOLE, clock_now_s());
    worker->uses = 0;
    if (!worker->answered || !self->tree.root || tree_task_count(&self->tree))
        return false;
    scratch_end_worker(self->scratch);
    return !self->given.launch.scratch || scratch_begin_worker(self->scratch);
}

static bool connect_streams(struct supervisor *self, struct spawn *spawn)
{
    enum launch_io io = self->given.launch.io;
    self->out.echo = io == LAUNCH_FOREGROUND;
    if (io == LAUNCH_FOREGROUND) {
        if (!self->given.launch.stdout_path)
            return true;
        if (!spool_open_pipe(&self->out))
            return false;
        spawn_add_fd(spawn, self->out.write_fd, STDOUT_FILENO);
        return true;
    }
    int input = io == LAUNCH_OWN_STDIN ? feed_begin(&self->feed) : self->null_fd;
    if (input < 0 || !spool_open_pipe(&self->out) || !spool_open_pipe(&self->err))
        return false;
    spawn_add_fd(spawn, input, STDIN_FILENO);
    spawn_add_fd(spawn, self->out.write_fd, STDOUT_FILENO);
    spawn_add_fd(spawn, self->err.write_fd, STDERR_FILENO);
    return true;
}

static pid_t spawn_task(struct supervisor *self)
{
    const struct launch *launch = &self->given.launch;
    bool caged = launch->limits.mem_bytes && cage_enter(&self->cage) &&
                 cage_set_limit(&self->cage, launch->limits.mem_bytes, launch->mem_ceiling_bytes);
    self->warden.cage = caged ? &self->cage : NULL;
    struct spawn spawn = {
        .argv = launch->argv,
        .cwd = launch->cwd,
        .own_session = launch->io != LAUNCH_FOREGROUND,
        .dies_with_us = true,
        .open_files = self->setup.open_files,
        .cgroup_fd = caged ? &self->cage.dir_fd : NULL,
    };
    if (!connect_streams(self, &spawn))
        return -1;
    if (!launch->message)
        return spawn_start_with(&spawn, launch->env, self->tmpdir);
    const char *lasting = launch->scratch ? scratch_begin_worker(self->scratch) : NULL;
    return lasting || !launch->scratch ? worker_start(&self->worker, launch, spawn, lasting) : -1;
}

/* After the report, where it is off the path to the next task. */
static void tidy(struct supervisor *self)
{
    const struct launch *launch = &self->given.launch;
    self->busy = false;
    feed_end(&self->feed);
    /* Someone else's worker may have cached the path of its first task's directory. */
    scratch_end_attempt(self->scratch, self->tree.root && !launch->bundled_worker);
    if (self->tree.root) {
        tree_forget_peaks(&self->tree);
        return;
    }
    worker_close(&self->worker);
    scratch_end_worker(self->scratch);
    cage_leave(&self->cage);
    spool_close_pipe(&self->out);
    spool_close_pipe(&self->err);
    if (launch->io != LAUNCH_FOREGROUND && spool_open_pipe(&self->out))
        spool_open_pipe(&self->err);
}

/* Once the scratch space is removed, nothing shows that it had filled its file system. */
static void note_full_scratch(const struct supervisor *self, struct evidence *evidence)
{
    if (evidence->shortage || !self->given.launch.scratch)
        return;
    evidence->shortage = storage_shortage(scratch_base(self->scratch));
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
    struct report report = {0};
    report.event.evidence = (struct evidence){
        .exit_code = -1,
        .start_errno = error,
        .stop_detail = detail,
        .usage = {.peak_mem_bytes = -1, .peak_vram_bytes = -1, .mapped_bytes = -1},
    };
    if (error == ENOSPC || error == EDQUOT)
        note_full_scratch(self, &report.event.evidence);
    wire_send_report(&self->wire, &report);
    tidy(self);
}

static void start(struct supervisor *self)
{
    const struct launch *launch = &self->given.launch;
    bool suits = self->tree.root && worker_suits(&self->worker, launch);
    self->used_worker = suits && !worker_is_worn(&self->worker, launch);
    self->old_tree = self->used_worker || (suits && launch->worker_forks && renew_worker(self));
    if (!self->old_tree)
        retire_worker(self);
    spool_begin(&self->out, launch->stdout_path);
    spool_begin(&self->err, launch->stderr_path);
    self->worker_is_leaving = false;
    self->tmpdir = launch->scratch ? scratch_begin_attempt(self->scratch) : NULL;
    if (launch->scratch && !self->tmpdir) {
        int error = errno;
        retire_worker(self);
        report_failed_start(self, error);
        return;
    }
    tmpfs_begin(self->gauge.tmpfs, self->used_worker);

    double started_s = clock_now_s();
    if (!self->old_tree) {
        pid_t pid = spawn_task(self);
        int error = errno;
        tree_plant(&self->tree, MAX(pid, 0));
        self->tree.root_waits = launch->worker_forks;
        if (pid < 0) {
            report_failed_start(self, error);
            return;
        }
    } else if (self->warden.cage) {
        cage_set_limit(&self->cage, launch->limits.mem_bytes, launch->mem_ceiling_bytes);
    }
    if (launch->message)
        worker_ask(&self->worker, launch->message, self->tmpdir);
    tmpfs_add_scratch(self->gauge.tmpfs, scratch_in_memory(self->scratch));
    warden_begin(&self->warden, started_s);
    self->busy = true;
}

static void check_spool(struct supervisor *self, const struct spool *spool)
{
    if (spool->error && self->warden.stop == STOP_NONE)
        warden_stop(&self->warden, STOP_LOG_WRITE, true,
                    str_printf("cannot write '%s': %s", spool->path, strerror(spool->error)));
}

static void finish(struct supervisor *self)
{
    struct report report = {0};
    struct pool_event *event = &report.event;
    worker_hear(&self->worker);
    event->out = spool_end(&self->out);
    event->err = spool_end(&self->err);
    check_spool(self, &self->out);
    check_spool(self, &self->err);
    event->read_stdin = feed_end(&self->feed);
    event->used_worker = self->used_worker;
    warden_report(&self->warden, self->old_tree, &report);

    const struct spool *failed = self->out.shortage ? &self->out : &self->err;
    event->evidence.shortage = failed->shortage;

    int status = self->tree.root_status;
    if (self->worker.answered && self->warden.stop == STOP_NONE) {
        event->answer = strbuf_text(&self->worker.answer);
    } else {
        event->evidence.exit_code =
            !self->tree.root && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
        event->evidence.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    }
    if (event->answer ? worker_says_error(event->answer) : event->evidence.exit_code != 0)
        note_full_scratch(self, &event->evidence);
    /* A worker that is over its limit already could only fail the next task. */
    int64_t limit = self->warden.mem.value;
    report.has_worker = event->answer && self->tree.root && !self->warden.oom_kill_outside &&
                        (!limit || self->gauge.use_bytes <= limit);
    if (!report.has_worker && self->tree.has_children)
        tree_sweep(&self->tree);
    report.is_stuck = !report.has_worker && self->tree.has_children;
    wire_send_report(&self->wire, &report);
    tidy(self);
}

/* Whether the launch ends with its worker's answer. It does not while a process that the worker
 * started is writing in {out}: then the worker must exit, and that one is a leftover like any. */
static bool ends_with_answer(struct supervisor *self)
{
    const char *out_dir = self->given.launch.out_dir;
    if (!self->worker.answered || self->worker_is_leaving)
        return false;
    AUTO(str_free) char *written = out_dir ? tree_find_written(&self->tree, out_dir, true) : NULL;
    if (!written)
        return true;
    self->worker_is_leaving = true;
    worker_hang_up(&self->worker);
    warden_await_exit(&self->warden);
    return false;
}

/* Returns when it next needs attention. */
static double attend(struct supervisor *self)
{
    while (self->busy) {
        bool answered = ends_with_answer(self);
        double now_s = clock_now_s(), due_s = warden_tick(&self->warden, now_s);
        bool stopped = self->warden.stop != STOP_NONE;
        if (stopped)
            worker_hang_up(&self->worker);
        if ((stopped || !answered) && !warden_is_done(&self->warden, now_s))
            return self->warden.suspended ? MIN(due_s, now_s + SUSPEND_CHECK_S) : due_s;
        /* A worker that ended between two tasks is no failure of the second. */
        if (!stopped && self->used_worker && !self->worker.answered &&
            worker_never_looked(&self->worker))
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
        self->warden.crowded = true;
    } else if (!self->busy) {
        if (frame->kind == WIRE_RETIRE)
            retire_worker(self);
    } else if (frame->kind == WIRE_STRETCH) {
        warden_stretch(&self->warden, &order.limits);
    } else if (frame->kind == WIRE_REFUSE) {
        warden_refuse(&self->warden, order.resource);
    } else if (frame->kind == WIRE_STOP) {
        warden_obey_stop(&self->warden, &order.stop);
    }
}

static void take_orders(struct supervisor *self)
{
    self->quitting = !wire_fill(&self->wire);
    for (struct frame frame; wire_next(&self->wire, &frame);)
        obey(self, &frame);
}

/* SIGTERM comes to us, as to the task, when a scheduler or the host ends every process. */
static void take_signals(struct supervisor *self)
{
    struct signalfd_siginfo signals[2];
    ssize_t got = read(self->signal_fd, signals, sizeof signals);
    for (ssize_t i = 0; i < got / (ssize_t)sizeof *signals; i++)
        if (signals[i].ssi_signo == SIGTERM && self->busy)
            warden_hear_sigterm(&self->warden);
    tree_reap(&self->tree);
}

static void take_output(struct supervisor *self, struct spool *spool)
{
    if (spool_pump(spool))
        warden_saw_output(&self->warden, clock_now_s());
    check_spool(self, spool);
}

enum source { ORDERS, SIGNALS, OUT, ERR, SUSPEND, FEED, SEND, HEAR, CAGE, SOURCE_COUNT };

static void wait_and_take(struct supervisor *self, double due_s)
{
    struct warden *warden = &self->warden;
    struct pollfd fds[SOURCE_COUNT] = {
        [ORDERS] = {self->wire.fd, POLLIN, 0},
        [SIGNALS] = {self->signal_fd, POLLIN, 0},
        [OUT] = {self->out.read_fd, POLLIN, 0},
        [ERR] = {self->err.read_fd, POLLIN, 0},
        [SUSPEND] = {warden->suspended ? -1 : self->setup.suspend_fd, POLLIN, 0},
        [FEED] = feed_wanted(&self->feed),
        [SEND] = worker_wanted_to_send(&self->worker),
        [HEAR] = worker_wanted_to_hear(&self->worker),
        [CAGE] = {warden_cage_fd(warden), POLLPRI, 0},
    };
    double wait_s = isinf(due_s) ? 0 : MAX(due_s - clock_now_s(), 0);
    struct timespec wait = {(time_t)wait_s, (long)((wait_s - floor(wait_s)) * 1e9)};
    ppoll(fds, self->busy ? SOURCE_COUNT : OUT, isinf(due_s) ? NULL : &wait, NULL);

    if (self->busy && (fds[SUSPEND].revents || warden->suspended))
        warden->suspended = poll(&(struct pollfd){self->setup.suspend_fd, POLLIN, 0}, 1, 0) > 0;
    if (fds[OUT].revents)
        take_output(self, &self->out);
    if (fds[ERR].revents)
        take_output(self, &self->err);
    if (fds[FEED].revents)
        feed_pump(&self->feed);
    if (fds[SEND].revents)
        worker_send(&self->worker);
    if (fds[HEAR].revents)
        worker_hear(&self->worker);
    if (fds[CAGE].revents)
        warden_look_now(warden);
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
    while (fd >= 0 && fd < SPAWN_MOST_FDS);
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
    tree_open(&self->tree);
    gauge_open(&self->gauge);
    cage_init(&self->cage, self->setup.cgroup);
    worker_init(&self->worker);
    feed_init(&self->feed);
    spool_init(&self->out);
    spool_init(&self->err);
    self->warden = (struct warden){
        .launch = &self->given.launch,
        .wire = &self->wire,
        .tree = &self->tree,
        .gauge = &self->gauge,
        .terminal = find_terminal(),
    };
}

bool supervisor_run(const struct strvec *words)
{
    AUTO(ptr_free) struct supervisor *self = xcalloc(1, sizeof *self);
    if (!read_setup(words, &self->setup))
        return false;
    set_up(self);
    while (!self->quitting)
        wait_and_take(self, attend(self));

    tree_sweep(&self->tree);
    scratch_close(self->scratch);
    cage_free(&self->cage);
    gauge_close(&self->gauge);
    tree_close(&self->tree);
    worker_close(&self->worker);
    launch_copy_free(&self->given);
    strbuf_free(&self->wire.in);
    warden_free(&self->warden);
    return true;
}
