/* pressure: whether memory is so short around the pool that a task must go. Pure. */
#pragma once

#include "host/machine.h"

struct pressure_facts {
    int64_t available_bytes;          /* as machine_available_bytes */
    int64_t available_at_start_bytes; /* before any task ran */
    int64_t pool_bytes;               /* what the tasks use */
    size_t live, unlimited;           /* tasks, and those of them with no memory limit */
};

struct pressure_verdict {
    bool is_short;
    double recheck_s;
};

struct pressure_verdict pressure_judge(const struct machine *machine,
                                       const struct pressure_facts *facts);
