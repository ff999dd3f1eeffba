/* gpu_env: the variables by which GPU runtimes and frameworks learn what a task was given.
 * Each function adds to the grant's `env`. */
#pragma once

#include "model/gpu.h"

void gpu_env_show_devices(struct gpu_assignment *grant, bool is_amd);
/* Asks each to keep to the grant's share, except where the user has told it something else. */
void gpu_env_confine(struct gpu_assignment *grant);
