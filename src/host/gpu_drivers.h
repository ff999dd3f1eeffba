/* gpu_drivers: the three ways to find devices. */
#pragma once

#include "host/gpu_list.h"

/* Each adds every device that this process may use, and sets `driver` if it got an answer, or
 * perhaps `problem` if not. */
void gpu_nvml_find(struct gpu_list *gpus);
void gpu_smi_find(struct gpu_list *gpus);
void gpu_amd_find(struct gpu_list *gpus, const char *class_dir); /* /sys/class */
