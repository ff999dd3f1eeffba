#include "host/gpu_list.h"

#include <strings.h>

#include "base/show.h"

/* A card is taken for a display adapter if it is this small, and another is so many times larger.
 */
#define MAX_DISPLAY_BYTES (8 * GIB)
enum { DISPLAY_RATIO = 4 };

struct gpu_device *gpu_list_add(struct gpu_list *gpus, int number, const char *id, const char *name)
{
    struct gpu_device *gpu = ARRAY_PUSH(gpus->items, gpus->count);
    *gpu = (struct gpu_device){
        .id = str_dup(id), .name = str_dup(name), .number = number, .instance = -1, .part = -1};
    return gpu;
}

static void gpu_free(struct gpu_device *gpu)
{
    free(gpu->id);
    free(gpu->name);
    free(gpu->parent_id);
    free(gpu->dir);
    *gpu = (struct gpu_device){0};
}

void gpu_list_free(struct gpu_list *gpus)
{
    for (size_t i = 0; i < gpus->count; i++)
        gpu_free(&gpus->items[i]);
    free(gpus->items);
    free(gpus->state);
    free(gpus->problem);
    *gpus = (struct gpu_list){0};
}

/* Whether it is a further compute instance of a GPU instance: each reports all of that memory. */
static bool repeats_memory(const struct gpu_device *gpu, const struct gpu_device *kept,
                           size_t kept_count)
{
    for (size_t i = 0; gpu->instance >= 0 && i < kept_count; i++)
        if (kept[i].number == gpu->number && kept[i].instance == gpu->instance)
            return true;
    return false;
}

void gpu_list_keep_usable(struct gpu_list *gpus)
{
    size_t kept = 0;
    for (size_t i = 0; i < gpus->count; i++) {
        struct gpu_device *gpu = &gpus->items[i];
        if (gpu->lost || gpu->prohibited || kept == MAX_GPUS ||
            repeats_memory(gpu, gpus->items, kept))
            gpu_free(gpu);
        else
            gpus->items[kept++] = *gpu;
    }
    gpus->count = kept;
}

void gpu_list_describe(const struct gpu_list *gpus, struct gpu_states *states)
{
    int64_t largest_bytes = 0;
    for (size_t i = 0; i < gpus->count; i++)
        largest_bytes = MAX(largest_bytes, gpus->items[i].total_bytes);
    states->count = gpus->count;
    for (size_t i = 0; i < gpus->count; i++) {
        const struct gpu_device *gpu = &gpus->items[i];
        bool is_small = gpu->total_bytes && gpu->total_bytes <= MAX_DISPLAY_BYTES &&
                        gpu->total_bytes * DISPLAY_RATIO <= largest_bytes;
        states->items[i] = (struct gpu_state){.total_bytes = gpu->total_bytes / MIB * MIB,
                                              .slice = gpu->parent_id != NULL,
                                              .exclusive = gpu->exclusive,
                                              .display = is_small && !gpu->parent_id};
    }
}

static bool begins(const char *id, const char *prefix)
{
    return id && strncasecmp(id, prefix, strlen(prefix)) == 0;
}

static bool names_slice(const char *entry, const struct gpu_device *gpu)
{
    if (!gpu->parent_id)
        return false;
    AUTO(str_free) char *old = str_printf("MIG-%s/%d/%d", gpu->parent_id, gpu->instance, gpu->part);
    return begins(gpu->id, entry) || strcasecmp(old, entry) == 0;
}

/* Whether an entry of the list of visible devices names this one. An entry that names a card names
 * all its slices. */
static bool names(const char *entry, const struct gpu_device *gpu)
{
    int64_t number;
    if (str_to_int(entry, &number))
        return number == gpu->number;
    if (str_starts(entry, "MIG-"))
        return names_slice(entry, gpu);
    return str_starts(entry, "GPU-") && begins(gpu->parent_id ? gpu->parent_id : gpu->id, entry);
}

/* Whether the entry names one card or slice. A prefix that two devices share names neither. */
static bool is_valid(const char *entry, const struct gpu_list *gpus)
{
    const struct gpu_device *first = NULL;
    for (size_t i = 0; i < gpus->count; i++) {
        const struct gpu_device *gpu = &gpus->items[i];
        if (!names(entry, gpu))
            continue;
        if (first && (first->number != gpu->number || str_starts(entry, "MIG-")))
            return false;
        first = gpu;
    }
    return first != NULL;
}

void gpu_list_keep_visible(struct gpu_list *gpus, const char *list)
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
            struct gpu_device gpu = gpus->items[i];
            if (!names(entry, &gpu))
                continue;
            memmove(&gpus->items[kept + 1], &gpus->items[kept], (i - kept) * sizeof gpu);
            gpus->items[kept++] = gpu;
        }
    }
    while (gpus->count > kept)
        gpu_free(&gpus->items[--gpus->count]);
}

void gpu_list_keep_visible_amd(struct gpu_list *gpus, const char *rocr, const char *hip)
{
    gpu_list_keep_visible(gpus, rocr);
    if (str_equal(rocr, hip))
        return; /* a scheduler that sets both alike means the same devices */
    for (size_t i = 0; i < gpus->count; i++)
        gpus->items[i].number = (int)i;
    gpu_list_keep_visible(gpus, hip);
}
