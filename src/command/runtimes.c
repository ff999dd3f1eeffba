#include "command/runtimes.h"

#include <inttypes.h>

#include "base/show.h"
#include "host/jvm.h"
#include "scheduler/scheduler.h"

/* The share of a memory limit that a heap may take. The rest is for code, stacks and buffers. */
#define GO_HEAP_SHARE 0.9
#define JVM_HEAP_SHARE 0.8
#define JVM_OWN_BYTES (48 * MIB)

static const char OMP[] = "OMP_NUM_THREADS", JVM[] = "JAVA_TOOL_OPTIONS", GO_MEM[] = "GOMEMLIMIT";

static const struct {
    const char *name;
    bool follows_omp; /* where it is not set, the library reads OMP_NUM_THREADS */
} thread_counts[] = {
    {OMP, false},
    {"OPENBLAS_NUM_THREADS", true},
    {"MKL_NUM_THREADS", true},
    {"BLIS_NUM_THREADS", true},
    {"NUMEXPR_NUM_THREADS", true},
    {"NUMBA_NUM_THREADS", false},
    {"JULIA_NUM_THREADS", false},
    {"RAYON_NUM_THREADS", false},
    {"POLARS_MAX_THREADS", false},
    {"GOMAXPROCS", false},
};

/* PBS, and an outer snug, set thread counts to the cores of the whole job. That is not the
 * user's wish for each task. */
/* The user's own value of a variable in snug's environment, without what an outer snug or the
 * scheduler put there; or NULL. */
static const char *inherited(const char *name)
{
    const char *value = getenv(name);
    const char *mark = value ? strstr(value, JVM_OPTIONS_END) : NULL;
    if (mark)
        value = mark + strlen(JVM_OPTIONS_END) + (mark[strlen(JVM_OPTIONS_END)] == ' ');
    if (!value || !*value || str_equal(value, getenv("SNUG_CPUS")) ||
        str_equal(value, scheduler_enclosing_job().thread_count) ||
        (str_equal(name, GO_MEM) && getenv("SNUG_MEM")))
        return NULL;
    return value;
}

static const char *from_user(const struct pairs *env, const char *name)
{
    return pairs_get(env, name) ?: inherited(name);
}

static void tell_threads(struct pairs *env, int32_t cpus, bool sets_omp)
{
    AUTO(str_free) char *own = str_printf("%d", cpus);
    AUTO(str_free) char *omp = str_dup(from_user(env, OMP));
    const char *as_omp = omp ? omp : own;
    for (size_t i = 0; i < ARRAY_LEN(thread_counts); i++) {
        const char *name = thread_counts[i].name;
        if (!from_user(env, name))
            pairs_set(env, name, !thread_counts[i].follows_omp ? own : sets_omp ? NULL : as_omp);
    }
}

/* The JVM cannot raise its largest heap once it runs, so that comes from the ceiling. It starts
 * with a heap that fits the present limit, and collects garbage before it takes more. These are
 * shares and not -Xmx, so that any of the user's own settings overrules them. */
static void add_heap_options(struct strbuf *options, int64_t limit_bytes, int64_t max_bytes)
{
    double most = (double)max_bytes;
    double heap_percent = 100 * MAX(JVM_HEAP_SHARE - JVM_OWN_BYTES / most, 0.25);
    double first_percent = 100 * MIN((double)limit_bytes / 4 / most, 1.0 / 64);
    /* Despite its name, MinRAMPercentage gives the largest heap where memory is small. */
    strbuf_printf(options,
                  " -XX:MaxRAM=%" PRId64 " -XX:MaxRAMPercentage=%.1f -XX:MinRAMPercentage=%.1f"
                  " -XX:InitialRAMPercentage=%.4f",
                  max_bytes, heap_percent, heap_percent, first_percent);
}

/* The user's options come last, and so win. Releases that lack one of ours must still start. */
static void tell_jvm(struct pairs *env, const struct runtime_limits *limits, int64_t max_bytes)
{
    const char *theirs = from_user(env, JVM);
    if (limits->leaves_jvm || (theirs && !*theirs) || !(max_bytes || limits->cpus_given))
        return;
    AUTO(strbuf_free) struct strbuf options = {0};
    strbuf_printf(&options, "-XX:+IgnoreUnrecognizedVMOptions -XX:ActiveProcessorCount=%d",
                  limits->cpus);
    if (max_bytes)
        add_heap_options(&options, limits->mem_bytes, max_bytes);
    strbuf_printf(&options, JVM_OPTIONS_END "%s%s", theirs ? " " : "", theirs ? theirs : "");
    pairs_set(env, JVM, options.data);
}

/* Go collects harder as it nears this figure, and passes it if it must. */
static void tell_go(struct pairs *env, int64_t max_bytes)
{
    if (!max_bytes || from_user(env, GO_MEM))
        return;
    AUTO(str_free) char *bytes = str_printf("%.0f", GO_HEAP_SHARE * (double)max_bytes);
    pairs_set(env, GO_MEM, bytes);
}

static void set_default(struct pairs *env, const char *name, const char *value)
{
    if (!pairs_get(env, name) && !getenv(name))
        pairs_set(env, name, value);
}

static void tell_mpi(struct pairs *env, const struct runtime_limits *limits)
{
    AUTO(str_free) char *cpus = str_printf("%d", limits->cpus);
    AUTO(str_free) char *ranks = str_printf("%d", limits->ranks);
    /* Since 22.05, srun does not take a rank's cores from the job. */
    pairs_set(env, "SRUN_CPUS_PER_TASK", cpus);
    /* Open MPI would bind each rank to one core, and every task's ranks to the same ones. */
    if (limits->cpus > 1 || limits->shares_host)
        set_default(env, "OMPI_MCA_hwloc_base_binding_policy", "none");
    if (limits->shares_host) /* or mpirun starts a rank for each core of the host */
        set_default(env, "OMPI_MCA_orte_set_default_slots", ranks);
}

void runtimes_tell(struct pairs *env, const struct runtime_limits *limits, bool sets_omp)
{
    int64_t max_bytes = limits->mem_bytes ? MAX(limits->mem_bytes, limits->ceiling_bytes) : 0;
    tell_threads(env, limits->cpus, sets_omp);
    tell_jvm(env, limits, max_bytes);
    tell_go(env, max_bytes);
    if (limits->ranks)
        tell_mpi(env, limits);
}

bool runtimes_follows_memory(const char *change)
{
    return strstr(change, JVM_OPTIONS_END) || strstr(change, "GOMEMLIMIT=");
}
