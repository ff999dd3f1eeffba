#include "command/environment.h"

#include <inttypes.h>

#include "host/gpu.h"
#include "os/file.h"

void surroundings_read(struct surroundings *around, const char *program_text)
{
    AUTO(str_free) char *installed = path_find_program("singularity", NULL);
    const char *omp = strstr(program_text, "OMP_NUM_THREADS");
    /* In a shell, $OMP_NUM_THREADS only reads it. */
    while (omp && omp > program_text && strchr("${", omp[-1]))
        omp = strstr(omp + 1, "OMP_NUM_THREADS");
    *around = (struct surroundings){
        .sets_omp = omp != NULL,
        .sets_newer_jax =
            strstr(program_text, JAX_NEWER_FRACTION) && !strstr(program_text, JAX_OLDER_FRACTION),
        .singularity = installed || strstr(program_text, "singularity"),
        .no_eval = strstr(program_text, "--no-eval") || strstr(program_text, "--compat ") ||
                   strstr(program_text, "_NO_EVAL=") || getenv("APPTAINER_NO_EVAL") ||
                   getenv("APPTAINER_COMPAT"),
        .amd = gpu_may_be_amd(),
    };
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
    pairs_set(env, JAX_OLDER_FRACTION, fraction);
    pairs_set(env, JAX_NEWER_FRACTION, "");
}

/* Setting one of JAX's two names empties the other. Emptying one moves its value to the other. */
void environment_add_user(struct pairs *env, const char *name, const char *value)
{
    const char *other = str_equal(name, JAX_OLDER_FRACTION)   ? JAX_NEWER_FRACTION
                        : str_equal(name, JAX_NEWER_FRACTION) ? JAX_OLDER_FRACTION
                                                              : NULL;
    const char *before = other ? pairs_get(env, name) : NULL;
    if (other && (*value || (before && *before)))
        pairs_set(env, other, *value ? "" : before);
    pairs_set(env, name, value);
}

void environment_add_process(struct pairs *env, const struct surroundings *around,
                             const struct request *request, const struct gpu_assignment *assigned,
                             double spill_fraction)
{
    if (!request->gpus)
        pairs_set(env, "CUDA_VISIBLE_DEVICES", "");
    if (!request->gpus && around->amd) {
        pairs_set(env, "ROCR_VISIBLE_DEVICES", "");
        pairs_set(env, "HIP_VISIBLE_DEVICES", "");
    }
    if (assigned)
        add_changes(env, &assigned->env);
    if (spill_fraction > 0)
        add_unified_memory(env, spill_fraction);
    if (around->sets_newer_jax && pairs_get(env, JAX_NEWER_FRACTION))
        environment_add_user(env, JAX_OLDER_FRACTION, "");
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

/* Apptainer puts each value in double quotes, escaping only those, and has a shell evaluate it.
 * Told not to, it would keep our backslashes, so there the plain variable has to do. */
static char *container_value(const char *value, bool no_eval)
{
    static const char special[] = "$`\\";
    if (!value || !strpbrk(value, special))
        return str_dup(value);
    if (no_eval)
        return NULL;
    struct strbuf escaped = {0};
    for (const char *at = value; *at; at++) {
        if (strchr(special, *at))
            strbuf_putc(&escaped, '\\');
        strbuf_putc(&escaped, *at);
        /* Its shell drops an escaped backslash before another escape. This expands to nothing. */
        if (*at == '\\' && at[1] && strchr("$`\\\"", at[1]))
            strbuf_puts(&escaped, "${PATH+}");
    }
    return strbuf_take(&escaped);
}

void environment_list(const struct pairs *env, const struct surroundings *around,
                      struct strvec *changes)
{
    for (size_t i = 0; i < env->count; i++) {
        const struct pair *variable = &env->items[i];
        list_one(changes, "", variable);
        /* The host's PATH would replace the container's own. */
        if (around->wrapped || str_equal(variable->name, "PATH") ||
            str_starts(variable->name, "APPTAINER") || str_starts(variable->name, "SINGULARITY"))
            continue;
        AUTO(str_free) char *value = container_value(variable->value, around->no_eval);
        const struct pair copy = {variable->name, value};
        list_one(changes, "APPTAINERENV_", &copy);
        if (around->singularity)
            list_one(changes, "SINGULARITYENV_", &copy);
    }
}
