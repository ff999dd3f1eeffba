#include "agent/gpu_env.h"

#include <inttypes.h>
#include <math.h>

#include "base/show.h"

static void set(struct gpu_assignment *assignment, const char *name, const char *value)
{
    strvec_take(&assignment->env, str_printf("%s=%s", name, value));
}

/* Numbers are preferred, since vLLM stops at a UUID. */
void gpu_env_show_nvidia(struct gpu_assignment *assignment, const struct strvec *numbers)
{
    AUTO(str_free) char *list = strvec_join(numbers ? numbers : &assignment->devices, ",");
    set(assignment, "CUDA_VISIBLE_DEVICES", list);
    if (numbers)
        set(assignment, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
}

/* The other variables count within what ROCR_VISIBLE_DEVICES leaves. Ray refuses that one unless
 * HIP_VISIBLE_DEVICES is set too. */
void gpu_env_show_amd(struct gpu_assignment *assignment)
{
    AUTO(str_free) char *list = strvec_join(&assignment->devices, ",");
    AUTO(strbuf_free) struct strbuf all = {0};
    for (size_t i = 0; i < assignment->devices.count; i++)
        strbuf_printf(&all, "%s%zu", i ? "," : "", i);
    set(assignment, "ROCR_VISIBLE_DEVICES", list);
    set(assignment, "HIP_VISIBLE_DEVICES", strbuf_text(&all));
    strvec_push(&assignment->env, "CUDA_VISIBLE_DEVICES");
    strvec_push(&assignment->env, "GPU_DEVICE_ORDINAL");
}

/* The user's value of a variable, or NULL. What an outer snug set for its task does not count. */
static const char *from_user(const char *name)
{
    const char *value = getenv(name);
    return value && *value && !getenv("SNUG_GPU_MEMORY") ? value : NULL;
}

static void suggest(struct gpu_assignment *assignment, const char *name, const char *value)
{
    if (!from_user(name))
        set(assignment, name, value);
}

/* Unified memory is turned off, since ColabFold would turn it on, and JAX then takes a whole card
 * whatever the fraction. */
static void confine_jax(struct gpu_assignment *assignment, const char *fraction)
{
    bool keeps_newer = from_user(JAX_NEWER_FRACTION) && !from_user(JAX_OLDER_FRACTION);
    if (!keeps_newer)
        suggest(assignment, JAX_OLDER_FRACTION, fraction);
    set(assignment, keeps_newer ? JAX_OLDER_FRACTION : JAX_NEWER_FRACTION, "");
    suggest(assignment, "XLA_PYTHON_CLIENT_PREALLOCATE", "false");
    suggest(assignment, "TF_FORCE_UNIFIED_MEMORY", "false");
}

/* Never PYTORCH_CUDA_ALLOC_CONF: releases that lack this option read that, and fail on it. */
static void confine_torch(struct gpu_assignment *assignment, const char *fraction)
{
    static const char option[] = "per_process_memory_fraction";
    const char *theirs = from_user("PYTORCH_ALLOC_CONF");
    if (from_user("PYTORCH_CUDA_ALLOC_CONF") || (theirs && strstr(theirs, option)))
        return;
    AUTO(str_free)
    char *options =
        str_printf("%s%s%s:%s", theirs ? theirs : "", theirs ? "," : "", option, fraction);
    set(assignment, "PYTORCH_ALLOC_CONF", options);
}

void gpu_env_confine(struct gpu_assignment *assignment)
{
    double share = (double)assignment->share.bytes / (double)assignment->total_bytes;
    AUTO(str_free) char *fraction = str_printf("%.4f", fmax(floor(share * 1e4), 1) / 1e4);
    AUTO(str_free) char *mib = str_printf("%" PRId64, assignment->share.bytes / MIB);
    AUTO(str_free) char *bytes = str_printf("%" PRId64, assignment->share.bytes);
    AUTO(strbuf_free) struct strbuf each = {0};
    for (size_t i = 0; i < assignment->devices.count; i++)
        strbuf_printf(&each, "%s%zu=%sM", i ? "," : "", i, mib);
    confine_jax(assignment, fraction);
    confine_torch(assignment, fraction);
    suggest(assignment, "TF_FORCE_GPU_ALLOW_GROWTH", "true");
    suggest(assignment, "TF_PER_DEVICE_MEMORY_LIMIT_MB", mib);
    suggest(assignment, "CUPY_GPU_MEMORY_LIMIT", bytes);
    suggest(assignment, "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT", strbuf_text(&each));
}
