#include "host/gpu_drivers.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/show.h"

#define FIRST_PID_NAMESPACE 0xEFFFFFFCU /* its inode, a constant of the kernel's */

struct gpu *gpus_add(struct gpus *gpus, int number, const char *id, const char *name)
{
    struct gpu *gpu = ARRAY_PUSH(gpus->items, gpus->count);
    *gpu = (struct gpu){
        .id = str_dup(id), .name = str_dup(name), .number = number, .instance = -1, .part = -1};
    return gpu;
}

void gpu_free(struct gpu *gpu)
{
    free(gpu->id);
    free(gpu->name);
    free(gpu->card_id);
    free(gpu->dir);
    *gpu = (struct gpu){0};
}

static void forget_devices(struct gpus *gpus)
{
    for (size_t i = 0; i < gpus->count; i++)
        gpu_free(&gpus->items[i]);
    free(gpus->items);
    free(gpus->state);
    *gpus = (struct gpus){.problem = gpus->problem};
}

/* The compute instances of one GPU instance each report all of its memory. */
static bool repeats_memory(const struct gpu *gpu, const struct gpu *kept, size_t kept_count)
{
    for (size_t i = 0; gpu->instance >= 0 && i < kept_count; i++)
        if (kept[i].number == gpu->number && kept[i].instance == gpu->instance)
            return true;
    return false;
}

static void keep_usable(struct gpus *gpus)
{
    size_t kept = 0;
    for (size_t i = 0; i < gpus->count; i++) {
        struct gpu *gpu = &gpus->items[i];
        if (gpu->lost || kept == CARDS_MOST || repeats_memory(gpu, gpus->items, kept))
            gpu_free(gpu);
        else
            gpus->items[kept++] = *gpu;
    }
    gpus->count = kept;
}

void gpus_find(struct gpus *gpus)
{
    *gpus = (struct gpus){0};
    gpu_nvml_find(gpus);
    if (!gpus->driver)
        gpu_smi_find(gpus);
    const char *cuda = getenv("CUDA_VISIBLE_DEVICES"), *hip = getenv("HIP_VISIBLE_DEVICES");
    if (gpus->count) {
        gpus_keep_visible(gpus, cuda);
    } else {
        forget_devices(gpus);
        gpu_amd_find(gpus, "/sys/class");
        gpus_keep_visible_amd(gpus, getenv("ROCR_VISIBLE_DEVICES"), hip ? hip : cuda);
    }
    keep_usable(gpus);
}

void gpus_as_cards(const struct gpus *gpus, struct cards *cards)
{
    cards->count = gpus->count;
    for (size_t i = 0; i < gpus->count; i++)
        cards->items[i] = (struct card){.total_bytes = gpus->items[i].total_bytes / MIB * MIB,
                                        .slice = gpus->items[i].card_id != NULL};
}

struct gpu_reading *gpus_read(const struct gpus *gpus)
{
    struct gpu_reading *readings = xcalloc(gpus->count, sizeof *readings);
    for (size_t i = 0; i < gpus->count; i++)
        readings[i].free_bytes = -1;
    if (gpus->count)
        gpus->driver->read(gpus, readings);
    return readings;
}

void gpus_free_readings(const struct gpus *gpus, struct gpu_reading *readings)
{
    for (size_t i = 0; readings && i < gpus->count; i++)
        free(readings[i].users);
    free(readings);
}

void gpus_free(struct gpus *gpus)
{
    forget_devices(gpus);
    str_set(&gpus->problem, NULL);
}

bool gpus_may_be_amd(void)
{
    return access("/sys/class/kfd", F_OK) == 0;
}

bool gpus_share_our_pids(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) != 0 || status.st_ino == FIRST_PID_NAMESPACE;
}
