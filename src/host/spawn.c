#include "host/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/proc.h"

#ifndef SYS_clone3
#define SYS_clone3 435 /* the same on every architecture */
#endif
#define INTO_CGROUP (UINT64_C(1) << 33) /* CLONE_INTO_CGROUP, since Linux 5.7 */

void spawn_add_fd(struct spawn *spawn, int from, int to)
{
    spawn->fds[spawn->fd_count++] = (struct spawn_fd){from, to};
}

static void set_oom_score(int score)
{
    char text[8] = "", *start = text + sizeof text - 1;
    for (; score; score /= 10)
        *--start = (char)('0' + score % 10);
    proc_write_at(AT_FDCWD, "/proc/self/oom_score_adj", start);
}

static bool set_up_child(const struct spawn *spawn, pid_t parent)
{
    if (spawn->oom_score)
        set_oom_score(spawn->oom_score);
    if (spawn->own_session)
        setsid();
    if (spawn->dies_with_us && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
        return false;
    for (size_t i = 0; i < spawn->fd_count; i++) {
        struct spawn_fd fd = spawn->fds[i];
        if ((fd.from == fd.to ? fcntl(fd.to, F_SETFD, 0) : dup2(fd.from, fd.to)) < 0)
            return false;
    }
    struct rlimit files;
    if (spawn->open_files && getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){spawn->open_files, files.rlim_max});
    return !spawn->cwd || chdir(spawn->cwd) == 0;
}

/* Runs in our memory after vfork, so it makes system calls and nothing else. */
__attribute__((noreturn)) static void become(const struct spawn *spawn, pid_t parent, bool join,
                                             volatile int *error)
{
    if ((!join || proc_write_at(*spawn->cgroup_fd, "cgroup.procs", "0")) &&
        set_up_child(spawn, parent)) {
        sigset_t none;
        sigemptyset(&none);
        if (!spawn->signals_blocked)
            sigprocmask(SIG_SETMASK, &none, NULL);
        execvp(spawn->program ? spawn->program : spawn->argv[0], spawn->argv);
    }
    *error = errno;
    for (;;)
        syscall(SYS_exit_group, 127);
}

static pid_t start_by_vfork(const struct spawn *spawn, int *failure)
{
    volatile int error = 0;
    pid_t parent = getpid();
    pid_t pid = vfork();
    if (pid == 0) // NOLINTNEXTLINE(clang-analyzer-unix.Vfork): it only execs or exits.
        become(spawn, parent, spawn->cgroup_fd != NULL, &error);
    *failure = pid < 0 ? errno : error;
    return pid;
}

/* Being born in a cgroup takes microseconds; moving into one can take 20 ms. */
static pid_t start_in_cgroup(const struct spawn *spawn, int *failure)
{
    struct {
        uint64_t flags, pidfd, child_tid, parent_tid, exit_signal, stack, stack_size, tls, set_tid,
            set_tid_size, cgroup;
    } args = {.flags = CLONE_VFORK | INTO_CGROUP, .exit_signal = SIGCHLD};
    args.cgroup = *spawn->cgroup_fd;
    int *error = mmap(NULL, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (error == MAP_FAILED)
        return -1;
    pid_t parent = getpid();
    pid_t pid = syscall(SYS_clone3, &args, sizeof args);
    if (pid == 0)
        become(spawn, parent, false, error);
    *failure = *error;
    munmap(error, sizeof(int));
    return pid;
}

pid_t spawn_start(const struct spawn *spawn)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = 0;
    pid_t pid = spawn->cgroup_fd ? start_in_cgroup(spawn, &failure) : -1;
    if (pid < 0)
        pid = start_by_vfork(spawn, &failure);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!failure)
        return pid;
    if (pid > 0)
        waitpid(pid, NULL, 0);
    errno = failure;
    return -1;
}

static bool is_changed(const char *entry, char *const *changes)
{
    size_t length = strcspn(entry, "=");
    for (; *changes; changes++)
        if (**changes == *entry && strncmp(*changes, entry, length) == 0 &&
            ((*changes)[length] == '=' || !(*changes)[length]))
            return true;
    return false;
}

pid_t spawn_start_with(const struct spawn *spawn, char *const *changes, const char *tmpdir)
{
    AUTO(str_free) char *scratch = tmpdir ? str_printf("TMPDIR=%s", tmpdir) : NULL;
    AUTO(ptr_free) char **merged = NULL;
    size_t count = 0;
    if (scratch)
        *ARRAY_PUSH(merged, count) = scratch;
    for (char **entry = environ; *entry; entry++)
        if (!is_changed(*entry, changes) && !(scratch && str_starts(*entry, "TMPDIR=")))
            *ARRAY_PUSH(merged, count) = *entry;
    for (; *changes; changes++)
        if (strchr(*changes, '=') && !is_changed(*changes, changes + 1))
            *ARRAY_PUSH(merged, count) = *changes;
    *ARRAY_PUSH(merged, count) = NULL;

    char **ours = environ;
    environ = merged; /* execvp takes its PATH from there */
    pid_t pid = spawn_start(spawn);
    environ = ours;
    return pid;
}
