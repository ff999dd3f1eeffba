/* gpu_env: the variables by which GPU runtimes and frameworks learn what a task was given.
 * Each function adds to the assignment's `env`. docs/gpus.md has the versions that read them. */
#pragma once

#include "model/gpu.h"

/* With NULL for `numbers`, the devices are named by UUID. */
void gpu_env_show_nvidia(struct gpu_assignment *assignment, const struct strvec *numbers);
void gpu_env_show_amd(struct gpu_assignment *assignment);
/* Asks each framework to keep to the share, except where the user has told it something else. */
void gpu_env_confine(struct gpu_assignment *assignment);
