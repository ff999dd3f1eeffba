#include "runner/environment.h"

#include <inttypes.h>

#include "base/file.h"
#include "host/gpu.h"
#include "scheduler/scheduler.h"

static const char *const thread_variables[] = {
    "OMP_NUM_THREADS",     "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",   "BLIS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS", "NUMBA_NUM_THREADS",    "JULIA_NUM_THREADS", "RAYON_NUM_THREADS",
};

/* PBS, and an outer snug, set thread counts to the cores of the whole job. That is not the
 * user's wish for each task. */
static bool set_by_user(const char *name)
{
    const char *value = getenv(name);
    return value && *value && !str_equal(value, getenv("SNUG_CPUS")) &&
           !str_equal(value, scheduler_enclosing_job().thread_count);
}

void surroundings_read(struct surroundings *around, const struct strvec *command)
{
    for (size_t i = 0; i < ARRAY_LEN(thread_variables); i++)
        if (!set_by_user(thread_variables[i]))
            strvec_push(&around->thread_names, thread_variables[i]);
    AUTO(str_free) char *installed = path_find_program("singularity", NULL);
    AUTO(str_free) char *line = strvec_join(command, " ");
    around->singularity = installed || strstr(line, "singularity");
    around->amd = gpus_may_be_amd();
}

void surroundings_free(struct surroundings *around)
{
    strvec_free(&around->thread_names);
}

/* 0 removes the variable, so that a value from an outer snug cannot pass for ours. */
static void set_amount(struct pairs *env, const char *name, int64_t amount)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, amount);
    pairs_set(env, name, amount ? text : NULL);
}

void environment_add_task(struct pairs *env, const struct template_values *values,
                          int64_t gpu_memory_bytes)
{
    pairs_set(env, "SNUG_ID", values->task->id);
    set_amount(env, "SNUG_ATTEMPT", values->attempt);
    set_amount(env, "SNUG_MEM", values->request.mem_bytes);
    set_amount(env, "SNUG_TIME", values->request.time_s);
    set_amount(env, "SNUG_CPUS", values->request.cpus);
    set_amount(env, "SNUG_GPU_MEMORY", gpu_memory_bytes);
}

static void add_changes(struct pairs *env, const struct strvec *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        const char *change = changes->items[i], *equals = strchrnul(change, '=');
        AUTO(str_free) char *name = str_ndup(change, (size_t)(equals - change));
        pairs_set(env, name, *equals ? equals + 1 : NULL);
    }
}

static void add_unified_memory(struct pairs *env, double spill_fraction)
{
    AUTO(str_free) char *fraction = str_printf("%.3f", spill_fraction);
    pairs_set(env, "TF_FORCE_UNIFIED_MEMORY", "true");
    pairs_set(env, "XLA_PYTHON_CLIENT_PREALLOCATE", "false");
    pairs_set(env, "XLA_CLIENT_MEM_FRACTION", fraction);
}

void environment_add_process(struct pairs *env, const struct surroundings *around,
                             const struct request *request, const struct grant *grant,
                             double spill_fraction)
{
    AUTO(str_free) char *threads = str_printf("%d", request->cpus);
    for (size_t i = 0; i < around->thread_names.count; i++)
        pairs_set(env, around->thread_names.items[i], threads);
    if (!request->gpus)
        pairs_set(env, "CUDA_VISIBLE_DEVICES", "");
    if (!request->gpus && around->amd)
        pairs_set(env, "ROCR_VISIBLE_DEVICES", "");
    if (grant)
        add_changes(env, &grant->env);
    if (spill_fraction > 0)
        add_unified_memory(env, spill_fraction);
}

static void list_one(struct strvec *changes, const char *prefix, const struct pair *variable)
{
    size_t length = strlen(prefix) + strlen(variable->name);
    char *change = xmalloc(length + (variable->value ? strlen(variable->value) : 0) + 2);
    char *end = stpcpy(stpcpy(change, prefix), variable->name);
    if (variable->value)
        stpcpy(stpcpy(end, "="), variable->value);
    strvec_take(changes, change);
}

/* With both of its names set, JAX uses the CPU. Only --env sets the older one, so that wins. */
static const char *surplus_fraction(const struct pairs *env)
{
    static const char older[] = "XLA_PYTHON_CLIENT_MEM_FRACTION",
                      newer[] = "XLA_CLIENT_MEM_FRACTION";
    return pairs_get(env, older) ? newer : pairs_get(env, newer) ? older : NULL;
}

void environment_list(const struct pairs *env, const struct surroundings *around,
                      struct strvec *changes)
{
    const char *unwanted = surplus_fraction(env);
    if (unwanted)
        strvec_push(changes, unwanted);
    for (size_t i = 0; i < env->count; i++) {
        const struct pair *variable = &env->items[i];
        if (str_equal(variable->name, unwanted))
            continue;
        list_one(changes, "", variable);
        /* The host's PATH would replace the container's own. */
        if (str_equal(variable->name, "PATH") || str_starts(variable->name, "APPTAINER") ||
            str_starts(variable->name, "SINGULARITY"))
            continue;
        list_one(changes, "APPTAINERENV_", variable);
        if (around->singularity)
            list_one(changes, "SINGULARITYENV_", variable);
    }
}
