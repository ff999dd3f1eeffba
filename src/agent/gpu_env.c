#include "agent/gpu_env.h"

#include <inttypes.h>
#include <math.h>

#include "base/show.h"

static void set(struct gpu_assignment *grant, const char *name, const char *value)
{
    strvec_take(&grant->env, str_printf("%s=%s", name, value));
}

/* AMD's other variables count within what the first leaves, so they have to go. */
void gpu_env_show_devices(struct gpu_assignment *grant, bool is_amd)
{
    AUTO(str_free) char *list = strvec_join(&grant->devices, ",");
    set(grant, is_amd ? "ROCR_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES", list);
    if (!is_amd)
        return;
    strvec_push(&grant->env, "HIP_VISIBLE_DEVICES");
    strvec_push(&grant->env, "CUDA_VISIBLE_DEVICES");
    strvec_push(&grant->env, "GPU_DEVICE_ORDINAL");
}

/* What an outer snug set for its own task is not the user's wish. */
static const char *from_user(const char *name)
{
    const char *value = getenv(name);
    return value && *value && !getenv("SNUG_GPU_MEMORY") ? value : NULL;
}

static void suggest(struct gpu_assignment *grant, const char *name, const char *value)
{
    if (!from_user(name))
        set(grant, name, value);
}

static void confine_jax(struct gpu_assignment *grant, const char *fraction)
{
    suggest(grant, "XLA_PYTHON_CLIENT_PREALLOCATE", "false");
    if (!from_user("XLA_PYTHON_CLIENT_MEM_FRACTION"))
        suggest(grant, "XLA_CLIENT_MEM_FRACTION", fraction);
}

/* Never PYTORCH_CUDA_ALLOC_CONF: releases that lack this option read that, and fail on it. */
static void confine_torch(struct gpu_assignment *grant, const char *fraction)
{
    static const char option[] = "per_process_memory_fraction";
    const char *theirs = from_user("PYTORCH_ALLOC_CONF");
    if (from_user("PYTORCH_CUDA_ALLOC_CONF") || (theirs && strstr(theirs, option)))
        return;
    AUTO(str_free)
    char *options =
        str_printf("%s%s%s:%s", theirs ? theirs : "", theirs ? "," : "", option, fraction);
    set(grant, "PYTORCH_ALLOC_CONF", options);
}

void gpu_env_confine(struct gpu_assignment *grant)
{
    double share = (double)grant->share.bytes / (double)grant->total_bytes;
    AUTO(str_free) char *fraction = str_printf("%.4f", fmax(floor(share * 1e4), 1) / 1e4);
    AUTO(str_free) char *mib = str_printf("%" PRId64, grant->share.bytes / MIB);
    AUTO(strbuf_free) struct strbuf each = {0};
    for (size_t i = 0; i < grant->devices.count; i++)
        strbuf_printf(&each, "%s%zu=%sM", i ? "," : "", i, mib);
    confine_jax(grant, fraction);
    confine_torch(grant, fraction);
    suggest(grant, "TF_FORCE_GPU_ALLOW_GROWTH", "true");
    suggest(grant, "TF_PER_DEVICE_MEMORY_LIMIT_MB", mib);
    suggest(grant, "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT", strbuf_text(&each));
}
