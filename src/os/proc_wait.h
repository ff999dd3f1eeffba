/* proc_wait: what a process is waiting for, and the sockets that it holds. */
#pragma once

#include <sys/types.h>

#include "base/str.h"

enum proc_wait {
    WAITS_NOT,        /* a thread runs, or waits for a core or a disk */
    WAITS_FOR_TIME,   /* it sleeps */
    WAITS_FOR_PIPE,   /* it reads one, or a pseudo-terminal, or waits for its turn to */
    WAITS_FOR_SOCKET, /* it reads one */
    WAITS_FOR_FILE,   /* a lock, a named pipe's first writer, or room to write */
    WAITS_FOR_EVENT,  /* a client, a child, a signal or a thread; or the kernel will not say */
};

/* Except for WAITS_NOT, this is of the one thread. */
enum proc_wait proc_wait_of(pid_t pid, pid_t thread);

struct tcp_ports {
    unsigned local, remote;
};

struct proc_sockets {
    bool listens;                  /* on TCP or a Unix socket, or as a FUSE server */
    struct tcp_ports *connections; /* that are open, or being opened */
    size_t count;
};

/* There are none if the process hides its descriptors. */
struct proc_sockets proc_sockets_of(pid_t pid);
void proc_sockets_free(struct proc_sockets *sockets);
