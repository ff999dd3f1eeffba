#include "host/gpu.h"

#include <unistd.h>

#include "host/gpu_drivers.h"
#include "os/file.h"
#include "os/proc.h"

#define FIRST_PID_NAMESPACE 0xEFFFFFFCU /* its inode, a constant of the kernel's */

/* Whether numbers are safe to hand out. CUDA does not count a card that is lost or split as NVML
 * does; and where snug was itself given UUIDs, numbers may not be meant to be relied on. */
static bool numbers_hold(const struct gpu_list *gpus, const char *visible)
{
    for (size_t i = 0; i < gpus->count; i++)
        if (gpus->items[i].lost)
            return false;
    return !visible || !strstr(visible, "GPU-");
}

/* The MPS server is the one process on an exclusive card, and lets its clients share it. */
static bool mps_is_running(void)
{
    const char *dir = getenv("CUDA_MPS_PIPE_DIRECTORY");
    AUTO(str_free) char *control = path_join(dir && *dir ? dir : "/tmp/nvidia-mps", "control");
    return access(control, F_OK) == 0;
}

static void finish_nvidia(struct gpu_list *gpus, const char *visible)
{
    gpus->by_number = numbers_hold(gpus, visible);
    for (size_t i = 0; i < gpus->count; i++) {
        struct gpu_device *gpu = &gpus->items[i];
        gpu->exclusive = gpu->exclusive && !mps_is_running();
        /* nvidia-smi and older drivers do not say that these are NUMA nodes. */
        gpu->sum_users |=
            strstr(gpu->name, "GH200") || strstr(gpu->name, "GB200") || strstr(gpu->name, "GB300");
    }
    gpu_list_keep_visible(gpus, visible);
}

void gpu_find(struct gpu_list *gpus)
{
    *gpus = (struct gpu_list){0};
    gpu_nvml_find(gpus);
    if (!gpus->driver)
        gpu_smi_find(gpus);
    const char *cuda = getenv("CUDA_VISIBLE_DEVICES"), *hip = getenv("HIP_VISIBLE_DEVICES");
    if (gpus->count) {
        finish_nvidia(gpus, cuda);
    } else {
        char *problem = STEAL(gpus->problem);
        gpu_list_free(gpus);
        gpus->problem = problem;
        gpu_amd_find(gpus, "/sys/class");
        gpu_list_keep_visible_amd(gpus, getenv("ROCR_VISIBLE_DEVICES"), hip ? hip : cuda);
    }
    gpu_list_keep_usable(gpus);
}

static int64_t left_by_users(const struct gpu_device *gpu, const struct gpu_reading *reading)
{
    int64_t left_bytes = gpu->total_bytes;
    for (size_t i = 0; i < reading->user_count; i++) {
        if (reading->users[i].bytes < 0)
            return reading->free_bytes;
        left_bytes -= reading->users[i].bytes;
    }
    return reading->has_users && gpu->total_bytes ? MAX(left_bytes, 0) : -1;
}

struct gpu_reading *gpu_read(const struct gpu_list *gpus)
{
    struct gpu_reading *readings = xcalloc(gpus->count, sizeof *readings);
    for (size_t i = 0; i < gpus->count; i++)
        readings[i].free_bytes = -1;
    if (gpus->count)
        gpus->driver->read(gpus, readings);
    for (size_t i = 0; i < gpus->count; i++)
        if (gpus->items[i].sum_users)
            readings[i].free_bytes = left_by_users(&gpus->items[i], &readings[i]);
    return readings;
}

void gpu_free_readings(const struct gpu_list *gpus, struct gpu_reading *readings)
{
    for (size_t i = 0; readings && i < gpus->count; i++)
        free(readings[i].users);
    free(readings);
}

bool gpu_may_be_amd(void)
{
    return access("/sys/class/kfd", F_OK) == 0;
}

bool gpu_share_our_pids(void)
{
    uint64_t inode = proc_pid_namespace();
    return !inode || inode == FIRST_PID_NAMESPACE;
}
