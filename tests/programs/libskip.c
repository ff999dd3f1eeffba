/* Loaded with LD_PRELOAD, this sets snug's monotonic clock ahead by the seconds that `hog skip=N`
 * has added up in the file $SKIPPED. A task can then have a generous time limit, and still reach it
 * just when it is ready to. After `hog hold`, the clock moves in no other way, so a grace period
 * cannot run out. Other programs keep the true time. */
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { NS_PER_S = 1000000000 };

static struct {
    atomic_long skipped_s, held_at_ns;
} * shared;

__attribute__((constructor)) static void configure(void)
{
    const char *path = getenv("SKIPPED");
    char program[PATH_MAX] = "";
    if (!path || readlink("/proc/self/exe", program, sizeof program - 1) < 0 ||
        strcmp(basename(program), "snug") != 0)
        return;
    int fd = open(path, O_RDONLY);
    shared = mmap(NULL, sizeof *shared, PROT_READ, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED)
        abort();
    close(fd);
}

/* It calls nothing that a sanitizer intercepts, since their allocator reads the clock. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (!shared || clock != CLOCK_MONOTONIC)
        return result;
    long held_ns = shared->held_at_ns;
    if (held_ns)
        *now = (struct timespec){held_ns / NS_PER_S, held_ns % NS_PER_S};
    now->tv_sec += shared->skipped_s;
    return result;
}
