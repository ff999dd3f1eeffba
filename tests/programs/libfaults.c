/* Loaded with LD_PRELOAD, this disturbs what snug does to a run directory named snug-run. A step
 * is one write, sync, mkdir, link, rename or unlink there. Tasks do not inherit it.
 *
 *   FAULT_STEP=N    which step, from 1, gets the fault
 *   FAULT_CALLS=... only calls whose names are in this are steps; timing varies the count of syncs
 *   FAULT=kill      SIGKILL before it; a write is left half done
 *   FAULT=ENOSPC    it fails, and so does every later one that needs room
 *   FAULT=EIO       it fails
 *   FAULT=ESTALE    the same, as on NFS
 *   FAULT=lie       it is done, and reports failure
 *   FAULT_OPENS=1   each openat there is a step too
 *   FAULT_LOG=FILE  gets a line for each step
 *   FAULT_LINKS=1   there are no hard links; 2: and no RENAME_NOREPLACE
 *   FAULT_PULSE=1   a poll of 30 s, which is the wait between heartbeats, takes 0.1 s
 *   FAULT_HURRY=1   each nanosleep, or idle epoll_wait, moves the monotonic clock on by 30 s */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

enum fate { SPARED, KILLED, FAILED, BELIED };

static const char *fault = "", *calls;
static long fault_step, links, hurry, pulse, opens;
static int log_fd = -1;
static atomic_long steps, hurried_s;

static long number(const char *name)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : 0;
}

__attribute__((constructor)) static void configure(void)
{
    const char *kind = getenv("FAULT"), *log = getenv("FAULT_LOG");
    fault = kind ? kind : "";
    calls = getenv("FAULT_CALLS");
    fault_step = number("FAULT_STEP");
    links = number("FAULT_LINKS");
    hurry = number("FAULT_HURRY");
    pulse = number("FAULT_PULSE");
    opens = number("FAULT_OPENS");
    if (log)
        log_fd = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    unsetenv("LD_PRELOAD");
}

static enum fate step(const char *call, int fd, const char *name, bool needs_room)
{
    char link[32], place[PATH_MAX] = "", line[2 * PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (fd >= 0 && readlink(link, place, sizeof place - 1) < 0)
        return SPARED;
    int length = snprintf(line, sizeof line, "%s %s%s%s\n", call, place, *name ? "/" : "", name);
    if (!strstr(line, "snug-run") || (calls && !strstr(calls, call)))
        return SPARED;
    long n = ++steps;
    if (log_fd >= 0)
        REAL(write)(log_fd, line, (size_t)length);
    if (strcmp(fault, "ENOSPC") == 0)
        return n >= fault_step && needs_room ? FAILED : SPARED;
    if (n != fault_step)
        return SPARED;
    return strcmp(fault, "kill") == 0 ? KILLED : strcmp(fault, "lie") == 0 ? BELIED : FAILED;
}

static int refuse(enum fate fate)
{
    if (fate == KILLED)
        kill(getpid(), SIGKILL);
    errno = strcmp(fault, "ENOSPC") == 0 ? ENOSPC : strcmp(fault, "ESTALE") == 0 ? ESTALE : EIO;
    return -1;
}

/* `lie` is the error that a resent NFS request would give. */
#define DISTURB(doom, call, lie)                                                                   \
    ({                                                                                             \
        enum fate fate_ = (doom);                                                                  \
        long result_ = fate_ == KILLED || fate_ == FAILED ? refuse(fate_) : (call);                \
        fate_ == BELIED ? (errno = (lie), -1) : result_;                                           \
    })

ssize_t write(int fd, const void *bytes, size_t length)
{
    enum fate fate = step("write", fd, "", true);
    if (fate == KILLED || fate == FAILED)
        REAL(write)(fd, bytes, length / 2);
    return DISTURB(fate, REAL(write)(fd, bytes, length), EIO);
}

static int open_disturbed(int dir, const char *name, int flags, va_list args)
{
    mode_t mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(args, mode_t) : 0;
    if (opens && step("open", dir, name, false) == FAILED)
        return refuse(FAILED);
    return REAL(openat)(dir, name, flags, mode);
}

int openat(int dir, const char *name, int flags, ...)
{
    va_list args;
    va_start(args, flags);
    int fd = open_disturbed(dir, name, flags, args);
    va_end(args);
    return fd;
}

int fsync(int fd)
{
    return DISTURB(step("sync", fd, "", true), REAL(fsync)(fd), EIO);
}

int fdatasync(int fd)
{
    return DISTURB(step("sync", fd, "", true), REAL(fdatasync)(fd), EIO);
}

int mkdirat(int dir, const char *name, mode_t mode)
{
    return DISTURB(step("mkdir", dir, name, true), REAL(mkdirat)(dir, name, mode), EEXIST);
}

int unlinkat(int dir, const char *name, int flags)
{
    return DISTURB(step("unlink", dir, name, false), REAL(unlinkat)(dir, name, flags), ENOENT);
}

int rename(const char *from, const char *to)
{
    return DISTURB(step("rename", -1, to, true), REAL(rename)(from, to), ENOENT);
}

int renameat(int from_dir, const char *from, int to_dir, const char *to)
{
    return DISTURB(step("rename", to_dir, to, true), REAL(renameat)(from_dir, from, to_dir, to),
                   ENOENT);
}

int linkat(int from_dir, const char *from, int to_dir, const char *to, int flags)
{
    if (links) {
        errno = EPERM;
        return -1;
    }
    return DISTURB(step("link", to_dir, to, true), REAL(linkat)(from_dir, from, to_dir, to, flags),
                   EEXIST);
}

long syscall(long call, ...)
{
    long a[6];
    va_list args;
    va_start(args, call);
    for (int i = 0; i < 6; i++)
        a[i] = va_arg(args, long);
    va_end(args);
    if (call == SYS_renameat2 && links > 1) {
        errno = EINVAL;
        return -1;
    }
    enum fate fate = call == SYS_renameat2 ? step("rename", (int)a[2], "", true) : SPARED;
    return DISTURB(fate, REAL(syscall)(call, a[0], a[1], a[2], a[3], a[4], a[5]), EEXIST);
}

int nanosleep(const struct timespec *wanted, struct timespec *left)
{
    hurried_s += hurry ? 30 : 0;
    return REAL(nanosleep)(wanted, left);
}

int poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
    return REAL(poll)(fds, count, pulse && timeout_ms == 30000 ? 100 : timeout_ms);
}

int epoll_wait(int fd, struct epoll_event *events, int most, int timeout_ms)
{
    int count = REAL(epoll_wait)(fd, events, most, timeout_ms);
    hurried_s += hurry && !count && timeout_ms ? 30 : 0;
    return count;
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = REAL(clock_gettime)(clock, now);
    now->tv_sec += clock == CLOCK_MONOTONIC ? hurried_s : 0;
    return result;
}
