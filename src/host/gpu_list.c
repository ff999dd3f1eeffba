/* Reads CUDA_VISIBLE_DEVICES and its kin as the vendors' runtimes do. */
#include "host/gpu_drivers.h"

#include <strings.h>

static bool begins(const char *id, const char *prefix)
{
    return id && strncasecmp(id, prefix, strlen(prefix)) == 0;
}

static bool names_slice(const char *entry, const struct gpu *gpu)
{
    if (!gpu->card_id)
        return false;
    AUTO(str_free) char *old = str_printf("MIG-%s/%d/%d", gpu->card_id, gpu->instance, gpu->part);
    return begins(gpu->id, entry) || strcasecmp(old, entry) == 0;
}

/* An entry that names a card names all its slices. */
static bool names(const char *entry, const struct gpu *gpu)
{
    int64_t number;
    if (str_to_int(entry, &number))
        return number == gpu->number;
    if (str_starts(entry, "MIG-"))
        return names_slice(entry, gpu);
    return str_starts(entry, "GPU-") && begins(gpu->card_id ? gpu->card_id : gpu->id, entry);
}

/* A prefix that two devices share names neither. */
static bool is_valid(const char *entry, const struct gpus *gpus)
{
    const struct gpu *first = NULL;
    for (size_t i = 0; i < gpus->count; i++) {
        const struct gpu *gpu = &gpus->items[i];
        if (!names(entry, gpu))
            continue;
        if (first && (first->number != gpu->number || str_starts(entry, "MIG-")))
            return false;
        first = gpu;
    }
    return first != NULL;
}

void gpus_keep_visible(struct gpus *gpus, const char *list)
{
    if (!list)
        return;
    AUTO(strvec_free) struct strvec entries = {0};
    strvec_split(&entries, list, ',');
    size_t kept = 0;
    for (size_t e = 0; e < entries.count; e++) {
        const char *entry = str_trim(entries.items[e]);
        if (!is_valid(entry, gpus))
            break;
        for (size_t i = kept; i < gpus->count; i++) {
            struct gpu gpu = gpus->items[i];
            if (!names(entry, &gpu))
                continue;
            memmove(&gpus->items[kept + 1], &gpus->items[kept], (i - kept) * sizeof gpu);
            gpus->items[kept++] = gpu;
        }
    }
    while (gpus->count > kept)
        gpu_free(&gpus->items[--gpus->count]);
}

void gpus_keep_visible_amd(struct gpus *gpus, const char *rocr, const char *hip)
{
    gpus_keep_visible(gpus, rocr);
    if (str_equal(rocr, hip))
        return; /* a scheduler that sets both alike means the same devices */
    for (size_t i = 0; i < gpus->count; i++)
        gpus->items[i].number = (int)i;
    gpus_keep_visible(gpus, hip);
}
