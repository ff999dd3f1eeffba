/* gpu: the devices that snug may hand out, and what is on them.
 *
 * NVIDIA's are found through NVML, else nvidia-smi; where there are none, AMD's through sysfs.
 * A card that is split by MIG is listed as its slices. Only what CUDA_VISIBLE_DEVICES and its kin
 * leave is listed, in their order. */
#pragma once

#include "host/gpu_list.h"
#include "model/gpu.h"

/* The first call in a process can take seconds, while NVIDIA's driver wakes. Lists at most
 * MAX_GPUS. */
void gpu_find(struct gpu_list *gpus);
/* One reading for each device. May wait for the driver; any thread may call it. */
struct gpu_reading *gpu_read(const struct gpu_list *gpus);
void gpu_free_readings(const struct gpu_list *gpus,
                       struct gpu_reading *readings); /* accepts NULL */

/* Whether AMD's compute driver is loaded. One system call. */
bool gpu_may_be_amd(void);
/* Whether this process is outside any pid namespace, and so shares the drivers' pids. */
bool gpu_share_our_pids(void);
