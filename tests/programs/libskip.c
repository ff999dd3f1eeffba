/* Loaded with LD_PRELOAD, this sets snug's monotonic clock ahead by the seconds that `hog skip=N`
 * has added up in the file $SKIPPED. A task can then have a generous time limit, and still reach it
 * just when it is ready to. Other programs keep the true time. */
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static atomic_long *skipped_s;

__attribute__((constructor)) static void configure(void)
{
    const char *path = getenv("SKIPPED");
    char program[PATH_MAX] = "";
    if (!path || readlink("/proc/self/exe", program, sizeof program - 1) < 0 ||
        strcmp(basename(program), "snug") != 0)
        return;
    int fd = open(path, O_RDONLY);
    skipped_s = mmap(NULL, sizeof *skipped_s, PROT_READ, MAP_SHARED, fd, 0);
    if (skipped_s == MAP_FAILED)
        abort();
    close(fd);
}

/* It calls nothing that a sanitizer intercepts, since their allocator reads the clock. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (skipped_s && clock == CLOCK_MONOTONIC)
        now->tv_sec += *skipped_s;
    return result;
}
