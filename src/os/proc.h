/* proc: reading the kernel's small text files, and what they say of a process. */
#pragma once

#include <sys/types.h>

#include "base/str.h"

enum { PROC_TEXT_BYTES = 8192 };

/* Each fills `text`, terminated, with the start of the file. On false it is empty. */
bool proc_read_fd(int fd, char text[PROC_TEXT_BYTES]);
bool proc_read_at(int dir_fd, const char *path, char text[PROC_TEXT_BYTES]);
bool proc_read_in(const char *dir, const char *name, char text[PROC_TEXT_BYTES]);
bool proc_read(pid_t pid, const char *name, char text[PROC_TEXT_BYTES]);
/* /proc/PID/status. Its list of groups, which can be far longer than `text`, may be left out. */
bool proc_read_status(pid_t pid, char text[PROC_TEXT_BYTES]);
bool proc_write_at(int dir_fd, const char *path, const char *text);
bool proc_write_in(const char *dir, const char *name, const char *text);
bool proc_write(pid_t pid, const char *name, const char *text);
int proc_open(pid_t pid, const char *name);

/* The number on the line that begins with `key` and a colon or space; in bytes if it says kB. */
int64_t proc_field(const char *text, const char *key, int64_t fallback);

struct proc_stat {
    char name[16]; /* of its program, cut short */
    char state;    /* as ps shows it */
    pid_t parent, group, session;
    int threads;
    int64_t faults, reaped_faults;
    double reaped_cpu_s; /* of the children that it has waited for */
    int64_t born_ticks;  /* with the pid, this names one process for ever */
    int64_t virtual_bytes, resident_bytes;
};

bool proc_parse_stat(const char *text, struct proc_stat *stat);
bool proc_stat(pid_t pid, struct proc_stat *stat);

/* CPU time of all its threads, to the nanosecond and with no file to open; negative if gone. */
int64_t proc_cpu_ns(pid_t pid);

struct pids {
    pid_t *items;
    size_t count;
};

struct pids proc_all(void);
struct pids proc_threads(pid_t pid);
struct pids proc_fds(pid_t pid); /* the numbers of its descriptors */
/* The kernel may miss one that is being born. `one_thread` saves listing the threads. */
struct pids proc_children(pid_t pid, bool one_thread);
void pids_free(struct pids *pids);

/* The inode that names our PID namespace, or 0 if it is not known. */
uint64_t proc_pid_namespace(void);
/* Whether /proc is that of our PID namespace. In another's, the numbers are other processes. */
bool proc_shows_our_pids(void);

bool proc_is_ours(pid_t pid); /* it runs as our user */
/* Whether it would survive the signal and learn of it: it has a handler, or blocks it. */
bool proc_handles_signal(pid_t pid, int signal);
/* Whether the signal was sent to it, and not taken. SIGKILL stays so until it is reaped. */
bool proc_has_pending(pid_t pid, int signal);
/* Whether it has the same file open as we have as `fd`. */
bool proc_holds_file(pid_t pid, int fd);
/* Whether it holds the device open for reading. */
bool proc_reads_device(pid_t pid, dev_t device);
