/* runtimes: the variables by which thread pools, the JVM, Go and MPI launchers learn a task's cores
 * and memory. Whatever the user has told them stands. */
#pragma once

#include "base/str.h"

struct runtime_limits {
    int32_t cpus;
    bool cpus_given;       /* by the user, not by default */
    int64_t mem_bytes;     /* 0: no limit */
    int64_t ceiling_bytes; /* how far that may be raised while the process runs, or 0 */
    int32_t ranks;         /* of an MPI task, whose other limits here are one rank's; else 0 */
    bool shares_host;      /* other tasks run on the same cores */
    bool leaves_jvm;       /* a script would read the JVM's notice of its options */
};

/* Adds to `env`, which already holds the user's --env. `sets_omp` says that the command or one of
 * its scripts sets OMP_NUM_THREADS itself. */
void runtimes_tell(struct pairs *env, const struct runtime_limits *limits, bool sets_omp);

/* Whether a change to the environment, NAME=VALUE, is one that follows the memory limit. */
bool runtimes_follows_memory(const char *change);
