#include "store/liveness.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "os/safe_path.h"

enum { SMALL_FILE_BYTES = 8192, START_TIME_FIELD = 22 };

static char *read_small(const char *path)
{
    AUTO(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO(strbuf_free) struct strbuf text = {0};
    return fd >= 0 && fd_read_all(fd, &text, SMALL_FILE_BYTES) ? strbuf_take(&text) : NULL;
}

/* 0 if it cannot be read, and -1 for a process that has ended but is not yet reaped. */
static int64_t read_start_ticks(const char *path)
{
    AUTO(str_free) char *text = read_small(path);
    const char *at = text ? strrchr(text, ')') : NULL;
    if (at && (str_starts(at, ") Z") || str_starts(at, ") X")))
        return -1;
    for (int field = 2; at && field < START_TIME_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoll(at, NULL, 10) : 0;
}

/* /proc may be that of another PID namespace, where the same numbers are other processes. */
static bool proc_is_ours(void)
{
    char link[24] = "";
    return readlink("/proc/self", link, sizeof link - 1) > 0 && strtol(link, NULL, 10) == getpid();
}

struct process liveness_self(struct arena *arena)
{
    struct process self = {.pid = getpid(), .start_ticks = read_start_ticks("/proc/self/stat")};
    struct utsname names;
    struct stat st;
    AUTO(str_free) char *boot = read_small("/proc/sys/kernel/random/boot_id");
    AUTO(str_free) char *machine = read_small("/etc/machine-id");
    if (uname(&names) == 0)
        self.host = arena_dup(arena, names.nodename);
    if (boot)
        self.boot = arena_dup(arena, str_trim(boot));
    if (machine && *str_trim(machine)) { /* machine-id(5) asks that it is not shown */
        AUTO(str_free)
        char *hash = str_printf("%016" PRIx64, (uint64_t)XXH64(machine, strlen(machine), 0));
        self.machine = arena_dup(arena, hash);
    }
    if (stat("/proc/self/ns/pid", &st) == 0)
        self.pid_namespace = (int64_t)st.st_ino;
    return self;
}

/* UNKNOWN unless `self` can see the other's processes, or is the same machine after a restart. */
static enum liveness process_liveness(const struct process *self, const struct process *other)
{
    if (!self->boot || !other->boot)
        return LIVENESS_UNKNOWN;
    if (!str_equal(self->boot, other->boot)) {
        bool restarted = self->machine && str_equal(self->machine, other->machine) &&
                         str_equal(self->host, other->host);
        return restarted ? LIVENESS_OVER : LIVENESS_UNKNOWN;
    }
    if (self->pid_namespace != other->pid_namespace || other->pid <= 0 || other->pid > INT_MAX)
        return LIVENESS_UNKNOWN;
    if (kill((pid_t)other->pid, 0) != 0 && errno == ESRCH)
        return LIVENESS_OVER;
    AUTO(str_free) char *path = str_printf("/proc/%" PRId64 "/stat", other->pid);
    int64_t ticks = other->pid == self->pid ? self->start_ticks
                    : proc_is_ours()        ? read_start_ticks(path)
                                            : 0;
    if (!ticks)
        return LIVENESS_UNKNOWN;
    return ticks == other->start_ticks ? LIVENESS_LIVE : LIVENESS_OVER;
}

bool liveness_holds_file(const struct process *process, const struct process *self, int fd)
{
    if (process_liveness(self, process) != LIVENESS_LIVE)
        return false;
    AUTO(str_free) char *path = str_printf("/proc/%" PRId64 "/fd", process->pid);
    AUTO(fd_close) int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO(strvec_free) struct strvec names = {0};
    struct stat file, held;
    if (dir < 0 || fstat(fd, &file) != 0 || !safe_list(dir, &names))
        return false;
    for (size_t i = 0; i < names.count; i++)
        if (fstatat(dir, names.items[i], &held, 0) == 0 && file_is_same(&held, &file))
            return true;
    return false;
}

/* A job outlives a runner that was killed inside it, and one that is requeued keeps its id. So a
 * live job vouches only for a writer that was heard of lately, and never for one in our own job. */
static enum liveness ask_scheduler(const struct writer *writer, const char *own_job_id,
                                   const struct job_liveness *jobs)
{
    const struct header *header = writer->header;
    if (!jobs || !jobs->ask || header->inside == ON_LOCAL || !header->job_id ||
        str_equal(header->job_id, own_job_id))
        return LIVENESS_UNKNOWN;
    struct job_ref job = {header->inside, header->job_id, NO_INDEX, header->job_cluster,
                          header->job_user};
    enum liveness answer = jobs->ask(jobs->context, &job);
    bool is_silent = !header->job && clock_wall_s() - writer->heard_s > SILENCE_S;
    return answer == LIVENESS_LIVE && is_silent ? LIVENESS_UNKNOWN : answer;
}

enum liveness liveness_of(const struct writer *writer, const struct process *self,
                          const char *own_job_id, const struct job_liveness *jobs)
{
    enum liveness liveness = process_liveness(self, &writer->header->process);
    return liveness == LIVENESS_UNKNOWN ? ask_scheduler(writer, own_job_id, jobs) : liveness;
}
