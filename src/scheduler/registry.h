/* registry: the schedulers that snug knows. NAME stands for NAME_ops, in the folder NAME/.
 * Where several are installed, the first is assumed. */
#pragma once

#define SCHEDULERS(X, BETWEEN)                                                                     \
    X(slurm) BETWEEN X(pbs)                                                                        \
    BETWEEN X(kubernetes)

/* The values of --on, as "local|slurm|pbs". */
#define SCHEDULER_CHOICES "local|" SCHEDULERS(SCHEDULER_NAME, "|")
/* For hints, as "--on slurm or --on pbs". */
#define SCHEDULER_FLAGS "--on " SCHEDULERS(SCHEDULER_NAME, " or --on ")
#define SCHEDULER_NAME(name) #name
