/* What the files of host/gpu share. */
#pragma once

#include "host/gpu.h"

/* Each adds every device that this process may use, and sets `driver` if it got an answer, or
 * perhaps `problem` if not. */
void gpu_nvml_find(struct gpus *gpus);
void gpu_smi_find(struct gpus *gpus);
void gpu_amd_find(struct gpus *gpus, const char *class_dir); /* /sys/class */

/* Keeps the devices that a value of CUDA_VISIBLE_DEVICES, or of one of its kin, names, in that
 * order. NULL keeps all. */
void gpus_keep_visible(struct gpus *gpus, const char *list);
/* For AMD: `hip` counts within what `rocr` leaves. Either may be NULL. */
void gpus_keep_visible_amd(struct gpus *gpus, const char *rocr, const char *hip);

struct gpu *gpus_add(struct gpus *gpus, int number, const char *id, const char *name);
void gpu_free(struct gpu *gpu);
