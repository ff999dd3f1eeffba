#include "store/liveness.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "os/proc.h"
#include "store/journal_reader.h"

/* 0 if it cannot be read, and -1 for a process that has ended but is not yet reaped. */
static int64_t read_start_ticks(const char *path)
{
    char text[PROC_TEXT_BYTES];
    struct proc_stat stat;
    if (!proc_read_at(AT_FDCWD, path, text) || !proc_parse_stat(text, &stat))
        return 0;
    return stat.state == 'Z' || stat.state == 'X' ? -1 : stat.born_ticks;
}

struct process liveness_self(struct arena *arena)
{
    struct process self = {.pid = getpid(), .start_ticks = read_start_ticks("/proc/self/stat")};
    struct utsname names;
    char boot[PROC_TEXT_BYTES], machine[PROC_TEXT_BYTES];
    if (uname(&names) == 0)
        self.host = arena_dup(arena, names.nodename);
    if (proc_read_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot))
        self.boot = arena_dup(arena, str_trim(boot));
    if (proc_read_at(AT_FDCWD, "/etc/machine-id", machine) &&
        *str_trim(machine)) { /* machine-id(5) asks that it is not shown */
        AUTO(str_free)
        char *hash = str_printf("%016" PRIx64, (uint64_t)XXH64(machine, strlen(machine), 0));
        self.machine = arena_dup(arena, hash);
    }
    self.pid_namespace = (int64_t)proc_pid_namespace();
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
                    : proc_shows_our_pids() ? read_start_ticks(path)
                                            : 0;
    if (!ticks)
        return LIVENESS_UNKNOWN;
    return ticks == other->start_ticks ? LIVENESS_LIVE : LIVENESS_OVER;
}

bool liveness_holds_file(const struct process *process, const struct process *self, int fd)
{
    return process_liveness(self, process) == LIVENESS_LIVE &&
           proc_holds_file((pid_t)process->pid, fd);
}

/* The writer's liveness by that of the job around it. A job outlives a coordinator that was killed
 * inside it, and one that is requeued keeps its id. So a live job vouches only for a writer that
 * was heard of lately, and never for one in our own job. */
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
    /* A coordinator whose header is damaged owns no shard that we know of, so it counts as over. If
     * it lives, it stops when it finds a successor. */
    if (!writer->header)
        return !writer->job && journal_reader_offset(writer->reader) ? LIVENESS_OVER
                                                                     : LIVENESS_UNKNOWN;
    enum liveness liveness = process_liveness(self, &writer->header->process);
    return liveness == LIVENESS_UNKNOWN ? ask_scheduler(writer, own_job_id, jobs) : liveness;
}

bool liveness_unbegun_is_gone(struct job *job, const char *cluster, const struct job_liveness *jobs,
                              const char **why_pending)
{
    const struct submission *record = job->submission;
    double now_s = clock_now_s();
    int32_t index = submit_elements(&record->submit) > 1 ? (int32_t)job_element(job) : NO_INDEX;
    struct job_ref ref = {record->submit.on, record->job_id, index, .cluster = cluster};
    bool missing = jobs->ask(jobs->context, &ref) == LIVENESS_OVER;
    *why_pending = jobs->why_pending(jobs->context, &ref);
    job->missing_s = !missing ? 0 : job->missing_s > 0 ? job->missing_s : now_s;
    return missing && now_s - job->missing_s >= jobs->patience_s;
}
