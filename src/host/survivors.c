#include "host/survivors.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/proc.h"

/* From its high bits down, a tag is: MAGIC, the PID namespace, the supervisor's pid, and the
 * time, which tells it from a later process with the same pid. */
enum { MAGIC = 0x2d, NAMESPACE_BITS = 14, PID_BITS = 22, TIME_BITS = 21 };
enum { PATIENCE_S = 5 };

static uint64_t low_bits(uint64_t number, int count)
{
    return number & ((UINT64_C(1) << count) - 1);
}

/* The part that all tags share whose pids mean what ours do. */
static uint64_t local_prefix(void)
{
    return (uint64_t)MAGIC << NAMESPACE_BITS | low_bits(proc_pid_namespace(), NAMESPACE_BITS);
}

void survivors_tag_self(void)
{
    struct rlimit locks;
    if (getrlimit(RLIMIT_LOCKS, &locks) != 0)
        return;
    uint64_t time = low_bits((uint64_t)(clock_now_s() * 1e6), TIME_BITS);
    locks.rlim_cur = (local_prefix() << PID_BITS | (uint64_t)getpid()) << TIME_BITS | time;
    setrlimit(RLIMIT_LOCKS, &locks);
}

/* 0, with errno, if it cannot be read. */
static uint64_t tag_of(pid_t pid)
{
    struct rlimit locks;
    return prlimit(pid, RLIMIT_LOCKS, NULL, &locks) == 0 ? locks.rlim_cur : 0;
}

static bool has_ended(pid_t pid)
{
    struct proc_stat stat;
    return proc_stat(pid, &stat) && stat.state == 'Z' && stat.threads <= 1;
}

/* Whether the supervisor with this tag has ended. A process that we may not ask could still be that
 * supervisor. */
static bool supervisor_is_gone(uint64_t tag)
{
    pid_t pid = (pid_t)low_bits(tag >> TIME_BITS, PID_BITS);
    uint64_t its_tag = tag_of(pid);
    return its_tag ? its_tag != tag || has_ended(pid) : errno == ESRCH;
}

/* Returns whether there was one. Those with our own tag are the task that runs us. */
static bool kill_round(uint64_t prefix)
{
    AUTO(pids_free) struct pids all = proc_all();
    uint64_t own_tag = tag_of(getpid());
    bool any = false;
    for (size_t i = 0; i < all.count; i++) {
        pid_t pid = all.items[i];
        uint64_t tag = tag_of(pid);
        if (tag >> (PID_BITS + TIME_BITS) == prefix && tag != own_tag && proc_is_ours(pid) &&
            supervisor_is_gone(tag) && !has_ended(pid) && tag_of(pid) == tag)
            any |= kill(pid, SIGKILL) == 0;
    }
    return any;
}

void survivors_kill(void)
{
    uint64_t prefix = local_prefix();
    double deadline_s = clock_now_s() + PATIENCE_S;
    while (kill_round(prefix) && clock_now_s() < deadline_s)
        usleep(1000);
}
