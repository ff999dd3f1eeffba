#include "host/machine.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include "base/show.h"
#include "os/cgroup.h"
#include "os/file.h"
#include "os/proc.h"
#include "scheduler/scheduler.h"

enum { MAX_CPUS = 8192 };

struct lowest {
    int64_t value;
    const char *source;
};

static void lower_to(struct lowest *amount, int64_t value, const char *source)
{
    if (value > 0 && value < amount->value)
        *amount = (struct lowest){value, source};
}

static const char *limit_source(const struct enclosing_job *job)
{
    return job->ops ? job->ops->job_title : "the container or cgroup around snug";
}

static struct lowest find_cpus(const struct enclosing_job *job)
{
    struct lowest cpus = {MAX(sysconf(_SC_NPROCESSORS_ONLN), 1), "this machine"};
    lower_to(&cpus, job->cpus, limit_source(job));

    cpu_set_t allowed[MAX_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof allowed, allowed) == 0)
        lower_to(&cpus, CPU_COUNT_S(sizeof allowed, allowed), "the cores that snug is bound to");

    AUTO(cgroup_chain_free) struct cgroup_chain chain = cgroup_find("cpu");
    for (size_t i = 0; i < chain.dirs.count; i++)
        lower_to(&cpus, cgroup_cpu_quota(chain.dirs.items[i], chain.v2), limit_source(job));
    return cpus;
}

static int64_t physical_bytes(void)
{
    return (int64_t)sysconf(_SC_PHYS_PAGES) * getpagesize();
}

static struct lowest find_memory(const struct enclosing_job *job)
{
    struct lowest memory = {physical_bytes(), "this machine"};
    bool job_has_cgroup = false;
    AUTO(cgroup_chain_free) struct cgroup_chain chain = cgroup_find("memory");
    for (size_t i = 0; i < chain.dirs.count; i++) {
        int64_t limit = cgroup_mem_limit_bytes(chain.dirs.items[i], chain.v2);
        lower_to(&memory, limit, limit_source(job));
        job_has_cgroup |= limit > 0 && job->ops && job->ops->is_job_cgroup &&
                          job->ops->is_job_cgroup(chain.dirs.items[i]);
    }
    /* The variables come second, since a job inherits those of the job that submitted it. */
    if (!job_has_cgroup)
        lower_to(&memory, job->mem_bytes, limit_source(job));
    return memory;
}

void machine_read(struct machine *machine)
{
    struct enclosing_job job = scheduler_sized_job();
    struct lowest cpus = find_cpus(&job), memory = find_memory(&job);
    int64_t total = memory.value / MIB * MIB;
    int64_t reserve = MIN(MAX(total / 32, MIN(32 * MIB, total / 8)), GIB);
    *machine = (struct machine){
        .cpus = cpus.value,
        .total_bytes = total,
        .mem_bytes = (total - reserve) / MIB * MIB,
        .cpus_source = cpus.source,
        .mem_source = memory.source,
    };
}

struct machine_memory {
    int meminfo_fd, kills_fd;
    bool v2;
    struct limited {
        int64_t limit_bytes;
        int usage_fd, stat_fd;
    } * limited; /* each enclosing cgroup that has a limit */
    size_t limited_count;
    bool counts_own_kills;
};

static int open_in(const char *dir, const char *name)
{
    AUTO(str_free) char *path = path_join(dir, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

struct machine_memory *machine_memory_open(void)
{
    AUTO(cgroup_chain_free) struct cgroup_chain chain = cgroup_find("memory");
    struct machine_memory *memory = xcalloc(1, sizeof *memory);
    memory->v2 = chain.v2;
    memory->meminfo_fd = open_in("/proc", "meminfo");
    memory->kills_fd = -1;
    for (size_t i = 0; i < chain.dirs.count; i++) {
        const char *dir = chain.dirs.items[i];
        if (memory->kills_fd < 0)
            memory->kills_fd = open_in(dir, chain.v2 ? "memory.events" : "memory.oom_control");
        int64_t limit = cgroup_mem_limit_bytes(dir, chain.v2);
        if (limit > 0 && limit < physical_bytes())
            *ARRAY_PUSH(memory->limited, memory->limited_count) = (struct limited){
                .limit_bytes = limit,
                .usage_fd = open_in(dir, chain.v2 ? "memory.current" : "memory.usage_in_bytes"),
                .stat_fd = open_in(dir, "memory.stat"),
            };
    }
    memory->counts_own_kills = memory->kills_fd >= 0;
    if (!memory->counts_own_kills)
        memory->kills_fd = open_in("/proc", "vmstat");
    return memory;
}

static int64_t cgroup_available_bytes(const struct limited *cgroup, bool v2)
{
    char text[PROC_TEXT_BYTES];
    proc_read_fd(cgroup->usage_fd, text);
    int64_t used = strtoll(text, NULL, 10);
    proc_read_fd(cgroup->stat_fd, text);
    used -= proc_field(text, v2 ? "inactive_file" : "total_inactive_file", 0);
    used -= proc_field(text, v2 ? "active_file" : "total_active_file", 0);
    used -= proc_field(text, "slab_reclaimable", 0);
    /* v1 does not say how much of its kernel memory could be reclaimed, so it counts none. */
    if (!v2)
        used = MIN(used, proc_field(text, "total_rss", used) + proc_field(text, "total_shmem", 0));
    return cgroup->limit_bytes - MAX(used, 0);
}

int64_t machine_memory_available_bytes(const struct machine_memory *memory)
{
    char text[PROC_TEXT_BYTES];
    proc_read_fd(memory->meminfo_fd, text);
    int64_t least = proc_field(text, "MemAvailable", INT64_MAX);
    for (size_t i = 0; i < memory->limited_count; i++) {
        int64_t available = cgroup_available_bytes(&memory->limited[i], memory->v2);
        least = MIN(least, available);
    }
    return MAX(least, 0);
}

int64_t machine_memory_oom_kills(const struct machine_memory *memory)
{
    char text[PROC_TEXT_BYTES];
    proc_read_fd(memory->kills_fd, text);
    return proc_field(text, "oom_kill", 0);
}

bool machine_memory_is_confined(const struct machine_memory *memory)
{
    return memory->limited_count > 0;
}

bool machine_memory_counts_own_kills(const struct machine_memory *memory)
{
    return memory->counts_own_kills;
}

void machine_memory_close(struct machine_memory *memory)
{
    if (!memory)
        return;
    for (size_t i = 0; i < memory->limited_count; i++) {
        fd_close(&memory->limited[i].usage_fd);
        fd_close(&memory->limited[i].stat_fd);
    }
    fd_close(&memory->meminfo_fd);
    fd_close(&memory->kills_fd);
    free(memory->limited);
    free(memory);
}

int64_t machine_available_bytes(void)
{
    struct machine_memory *memory = machine_memory_open();
    int64_t available = machine_memory_available_bytes(memory);
    machine_memory_close(memory);
    return available;
}
