/* environment: the variables that tell a task what it got. */
#pragma once

#include "base/str.h"
#include "command/template.h"
#include "model/gpu.h"

/* What stays the same for every task: learned once, from snug's own environment. */
struct surroundings {
    bool sets_omp;       /* the command or one of its scripts sets OMP_NUM_THREADS */
    bool sets_newer_jax; /* the command or one of its scripts names JAX_NEWER_FRACTION alone */
    bool no_eval;        /* Apptainer may have been told not to evaluate variables */
    bool singularity;    /* containers may be run by Apptainer's predecessor */
    bool wrapped;        /* command/container.h passes the variables on, so none is copied */
    bool amd;            /* there may be GPUs that have a variable of their own */
};

/* `program_text` is as command/program.h gives it. */
void surroundings_read(struct surroundings *around, const char *program_text);

/* Each of these sets variables in `env`, where a NULL value removes one. A later call wins. */

/* SNUG_ID and its kin, which differ from task to task. */
void environment_add_task(struct pairs *env, const struct template_values *values,
                          int64_t gpu_memory_bytes);
/* What a process reads once, as it starts: devices and unified memory. */
void environment_add_process(struct pairs *env, const struct surroundings *around,
                             const struct request *request, const struct gpu_assignment *assigned,
                             double spill_fraction);

/* One value of --env. */
void environment_add_user(struct pairs *env, const char *name, const char *value);

/* Appends `env` as changes for host/pool.h, with the copies that reach into a container. */
void environment_list(const struct pairs *env, const struct surroundings *around,
                      struct strvec *changes);
