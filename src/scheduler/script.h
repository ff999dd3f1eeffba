/* script: the job script and the submit command for an order. Both are pure text. */
#pragma once

#include "scheduler/scheduler.h"

/* How a job exits when it did none of its work. */
enum job_exit {
    JOB_EXIT_SECOND_COPY = 95, /* its pack was claimed or revoked already */
    JOB_EXIT_UNSEEN = 96,      /* the node cannot see the working or run directory */
    JOB_EXIT_SETUP = 97,       /* --setup failed */
    JOB_EXIT_UNFIT = 98,       /* snug could not start there, and its log says why */
};

/* Appends the script, which the submit command reads on standard input. */
void script_write(struct strbuf *out, enum backend kind, const struct order *order);
void script_submit_command(struct strvec *argv, enum backend kind, const struct order *order);
/* Where a job's own output goes. The caller frees it. */
char *script_log_path(const char *log_stem, uint32_t index);

/* The value of one of sbatch's options among the --submit-arg words, or NULL; borrowed. */
const char *script_slurm_option(const struct spec *spec, const char *name, char letter);
