/* registry: the schedulers that snug knows. NAME stands for NAME_ops, in the folder NAME/.
 * Where several are installed, the first is assumed. */
#pragma once

#define SCHEDULERS(X) X(slurm) X(pbs) X(kubernetes)

/* The values of --on, as "local|slurm|pbs". */
#define SCHEDULER_CHOICES "local" SCHEDULERS(SCHEDULER_CHOICE)
#define SCHEDULER_CHOICE(name) "|" #name
