#include "host/headroom.h"

#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "os/cgroup.h"
#include "os/proc.h"

/* What snug keeps for itself, to sync and publish results. Syncs that wait together share the file
 * system's commits. */
enum { MAX_THREADS = 8, FILES_A_THREAD = 16, SPARE_THREADS = MAX_THREADS + 2 };
enum { OTHER_FILES = 8 };
/* A slot has a supervisor and, often, a shell with two programs. Few tasks have hundreds. */
enum { USUAL_PROCESSES = 4, MANY_PROCESSES = 512 };
enum { PLENTY = 1 << 15 };

/* Up to the hard limit, to which host/slots raises the soft one. */
static int64_t files_left(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_max > INT32_MAX)
        return INT32_MAX;
    AUTO(pids_free) struct pids open = proc_fds(getpid());
    return (int64_t)files.rlim_max - (int64_t)open.count;
}

static int64_t count_own_threads(void)
{
    AUTO(pids_free) struct pids all = proc_all();
    int64_t threads = 0;
    struct proc_stat stat;
    for (size_t i = 0; i < all.count; i++)
        if (proc_is_ours(all.items[i]) && proc_stat(all.items[i], &stat))
            threads += stat.threads;
    return threads;
}

/* `ulimit -u` counts all the user's threads on the host, and does not bind root. */
static int64_t left_by_ulimit(void)
{
    struct rlimit limit;
    struct sysinfo host;
    if (getuid() == 0 || getrlimit(RLIMIT_NPROC, &limit) != 0 || limit.rlim_cur > INT32_MAX)
        return INT32_MAX;
    int64_t most = (int64_t)limit.rlim_cur;
    return most -
           (sysinfo(&host) == 0 && most - host.procs > PLENTY ? host.procs : count_own_threads());
}

static int64_t processes_left(void)
{
    int64_t left = left_by_ulimit();
    AUTO(cgroup_chain_free) struct cgroup_chain chain = cgroup_find("pids");
    for (size_t i = 0; i < chain.dirs.count; i++) {
        int64_t most = cgroup_number(chain.dirs.items[i], "pids.max");
        int64_t used = most < 0 ? -1 : cgroup_number(chain.dirs.items[i], "pids.current");
        if (used >= 0)
            left = MIN(left, most - used);
    }
    return left;
}

struct headroom headroom_measure(void)
{
    int64_t files = files_left();
    int threads = (int)MIN(MAX(files / 2 / FILES_A_THREAD, 1), MAX_THREADS);
    int64_t by_files = files - (int64_t)threads * FILES_A_THREAD - OTHER_FILES;
    int64_t by_processes = (processes_left() - SPARE_THREADS) / USUAL_PROCESSES;
    return (struct headroom){MAX(MIN(by_files, by_processes), 1), threads,
                             by_files < by_processes
                                 ? "the limit on open files ('ulimit -n') is low"
                                 : "the limit on processes ('ulimit -u' or pids.max) is low"};
}

bool headroom_explains(const char *text, size_t length, size_t tasks)
{
    static const char *const signs[] = {
        "Resource temporarily unavailable", /* EAGAIN, from most programs */
        "resource temporarily unavailable", /* Go */
        "Cannot fork",                      /* dash */
        "can't start new thread",           /* Python */
        "native thread",                    /* Java */
        "failed to create new OS thread",   /* Go */
        "pthread_create",
        "EAGAIN",
    };
    for (size_t i = 0; length && i < ARRAY_LEN(signs); i++)
        if (memmem(text, length, signs[i], strlen(signs[i])))
            return processes_left() < (int64_t)tasks * MANY_PROCESSES;
    return false;
}
