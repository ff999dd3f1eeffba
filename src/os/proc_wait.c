#include "os/proc_wait.h"

#include <linux/futex.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/file.h"
#include "os/proc.h"

#define FUSE_DEVICE "/dev/fuse"
#define SOCKET_LINK "socket:["
enum { CALL_ARGUMENTS = 3 };
enum { UNIX_ACCEPTS = 1 << 16 }; /* in the flags of /proc/net/unix */

struct fd_target {
    char text[40]; /* cut short */
};

static struct fd_target target_of(pid_t pid, long fd)
{
    struct fd_target target = {""};
    AUTO(str_free) char *link = str_printf("/proc/%d/fd/%ld", pid, fd);
    return readlink(link, target.text, sizeof target.text - 1) > 0 ? target
                                                                   : (struct fd_target){""};
}

static bool is_pipe(pid_t pid, long fd)
{
    AUTO(str_free) char *link = str_printf("/proc/%d/fd/%ld", pid, fd);
    struct stat file;
    return stat(link, &file) == 0 && S_ISFIFO(file.st_mode);
}

static enum proc_wait wait_of_read(pid_t pid, long fd)
{
    struct fd_target target = target_of(pid, fd);
    if (is_pipe(pid, fd) || str_starts(target.text, "/dev/pts/"))
        return WAITS_FOR_PIPE;
    if (str_starts(target.text, SOCKET_LINK))
        return WAITS_FOR_SOCKET;
    bool gives_events =
        str_starts(target.text, "anon_inode:") || str_equal(target.text, FUSE_DEVICE);
    return gives_events ? WAITS_FOR_EVENT : WAITS_FOR_FILE;
}

/* A poll of one pipe is a read with a timeout. */
static bool polls_a_pipe(pid_t pid, long address, long count)
{
    AUTO(fd_close) int memory = count == 1 ? proc_open(pid, "mem") : -1;
    struct pollfd polled;
    return memory >= 0 && pread(memory, &polled, sizeof polled, address) == sizeof polled &&
           (polled.events & POLLIN) && is_pipe(pid, polled.fd);
}

static enum proc_wait wait_of_call(pid_t pid, long call, const long arguments[CALL_ARGUMENTS])
{
    switch (call) {
    case -1: /* it was stopped between two calls, or has just exited */
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
        return WAITS_FOR_TIME;
#ifdef SYS_select
    case SYS_select:
#endif
    case SYS_pselect6: /* with no descriptors, this is how Python before 3.11 sleeps */
        return arguments[0] ? WAITS_FOR_EVENT : WAITS_FOR_TIME;
#ifdef SYS_poll
    case SYS_poll:
#endif
    case SYS_ppoll:
        return polls_a_pipe(pid, arguments[0], arguments[1]) ? WAITS_FOR_PIPE : WAITS_FOR_EVENT;
    case SYS_futex: /* a pool's processes take turns at their pipe by a shared semaphore */
        return arguments[1] & FUTEX_PRIVATE_FLAG || arguments[2] ? WAITS_FOR_EVENT : WAITS_FOR_PIPE;
    case SYS_read:
    case SYS_readv:
    case SYS_splice:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_connect:
        return wait_of_read(pid, arguments[0]);
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_openat:
    case SYS_flock:
    case SYS_fcntl:
        return WAITS_FOR_FILE;
    default:
        return WAITS_FOR_EVENT;
    }
}

static bool has_active_thread(pid_t pid)
{
    AUTO(pids_free) struct pids threads = proc_threads(pid);
    for (size_t i = 0; i < threads.count; i++) {
        AUTO(str_free) char *name = str_printf("task/%d/stat", threads.items[i]);
        char text[PROC_TEXT_BYTES];
        struct proc_stat stat;
        if (proc_read(pid, name, text) && proc_parse_stat(text, &stat) &&
            (stat.state == 'R' || stat.state == 'D'))
            return true;
    }
    return false;
}

enum proc_wait proc_wait_of(pid_t pid, pid_t thread)
{
    char text[PROC_TEXT_BYTES], *rest; /* "NUMBER 0xARGUMENT ...", or "running" */
    if (has_active_thread(pid))
        return WAITS_NOT;
    if (!proc_read(thread, "syscall", text))
        return WAITS_FOR_EVENT;
    long call = strtol(text, &rest, 10), arguments[CALL_ARGUMENTS];
    if (rest == text)
        return WAITS_NOT;
    for (size_t i = 0; i < ARRAY_LEN(arguments); i++)
        arguments[i] = strtol(rest, &rest, 16);
    return wait_of_call(thread, call, arguments);
}

struct inodes {
    unsigned long *items;
    size_t count;
};

static bool has_inode(const struct inodes *inodes, unsigned long inode)
{
    for (size_t i = 0; i < inodes->count; i++)
        if (inodes->items[i] == inode)
            return true;
    return false;
}

// NOLINTBEGIN(cert-err34-c): the kernel writes these numbers.
static void add_tcp(struct proc_sockets *sockets, const struct inodes *held, const char *line)
{
    struct tcp_ports ports;
    unsigned state;
    unsigned long inode;
    if (sscanf(line, "%*s %*[^:]:%x %*[^:]:%x %x %*s %*s %*s %*s %*s %lu", &ports.local,
               &ports.remote, &state, &inode) != 4 ||
        !has_inode(held, inode))
        return;
    if (state == TCP_LISTEN)
        sockets->listens = true;
    else if (state != TCP_CLOSE_WAIT && state != TCP_CLOSE) /* in those, the peer has gone */
        *ARRAY_PUSH(sockets->connections, sockets->count) = ports;
}

static void add_unix(struct proc_sockets *sockets, const struct inodes *held, const char *line)
{
    unsigned flags;
    unsigned long inode;
    if (sscanf(line, "%*s %*s %*s %x %*s %*s %lu", &flags, &inode) == 2 && has_inode(held, inode))
        sockets->listens |= (flags & UNIX_ACCEPTS) != 0;
}
// NOLINTEND(cert-err34-c)

static const struct socket_table {
    const char *name;
    void (*add)(struct proc_sockets *sockets, const struct inodes *held, const char *line);
} tables[] = {{"tcp", add_tcp}, {"tcp6", add_tcp}, {"unix", add_unix}};

struct proc_sockets proc_sockets_of(pid_t pid)
{
    struct proc_sockets sockets = {0};
    struct inodes held = {0};
    AUTO(pids_free) struct pids fds = proc_fds(pid);
    for (size_t i = 0; i < fds.count; i++) {
        struct fd_target target = target_of(pid, fds.items[i]);
        sockets.listens |= str_equal(target.text, FUSE_DEVICE);
        if (str_starts(target.text, SOCKET_LINK))
            *ARRAY_PUSH(held.items, held.count) =
                strtoul(target.text + strlen(SOCKET_LINK), NULL, 10);
    }
    for (size_t i = 0; held.count && i < ARRAY_LEN(tables); i++) {
        AUTO(str_free) char *path = str_printf("/proc/%d/net/%s", pid, tables[i].name);
        AUTO(stream_close) FILE *table = fopen(path, "re");
        AUTO(str_free) char *line = NULL;
        for (size_t size = 0; table && getline(&line, &size, table) > 0;)
            tables[i].add(&sockets, &held, line);
    }
    free(held.items);
    return sockets;
}

void proc_sockets_free(struct proc_sockets *sockets)
{
    free(sockets->connections);
    *sockets = (struct proc_sockets){0};
}
