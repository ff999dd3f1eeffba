#include "host/gpu.h"

#include <unistd.h>

#include "host/gpu_drivers.h"
#include "os/proc.h"

#define FIRST_PID_NAMESPACE 0xEFFFFFFCU /* its inode, a constant of the kernel's */

void gpu_find(struct gpu_list *gpus)
{
    *gpus = (struct gpu_list){0};
    gpu_nvml_find(gpus);
    if (!gpus->driver)
        gpu_smi_find(gpus);
    const char *cuda = getenv("CUDA_VISIBLE_DEVICES"), *hip = getenv("HIP_VISIBLE_DEVICES");
    if (gpus->count) {
        gpu_list_keep_visible(gpus, cuda);
    } else {
        char *problem = STEAL(gpus->problem);
        gpu_list_free(gpus);
        gpus->problem = problem;
        gpu_amd_find(gpus, "/sys/class");
        gpu_list_keep_visible_amd(gpus, getenv("ROCR_VISIBLE_DEVICES"), hip ? hip : cuda);
    }
    gpu_list_keep_usable(gpus);
}

struct gpu_reading *gpu_read(const struct gpu_list *gpus)
{
    struct gpu_reading *readings = xcalloc(gpus->count, sizeof *readings);
    for (size_t i = 0; i < gpus->count; i++)
        readings[i].free_bytes = -1;
    if (gpus->count)
        gpus->driver->read(gpus, readings);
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
