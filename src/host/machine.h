/* machine: the cores and memory that snug has: those of this host, or of the container or batch
 * job around it, whichever is least. */
#pragma once

#include "base/alloc.h"

/* The sources are static text for messages: "this machine", "the Slurm job". */
struct machine {
    int32_t cpus; /* at least 1 */
    /* The most that one task may ask for: judge feasibility by this. */
    int64_t total_bytes;
    /* What tasks running together may ask for: the total less a reserve for snug itself and for
     * overshoot between two looks. A task between the two figures runs alone. */
    int64_t mem_bytes;
    const char *cpus_source, *mem_source;
};

void machine_read(struct machine *machine);

/* What could be touched now without swapping or a kill, page cache counting as free. It costs
 * about 0.2 ms; a machine_memory that is kept open costs a tenth of that. */
int64_t machine_available_bytes(void);

struct machine_memory;

struct machine_memory *machine_memory_open(void);
int64_t machine_memory_available_bytes(const struct machine_memory *memory);
/* A count that rises when the kernel kills a process for memory in snug's cgroup. */
int64_t machine_memory_oom_kills(const struct machine_memory *memory);
bool machine_memory_is_confined(const struct machine_memory *memory); /* by a cgroup's limit */
/* False where the count of kills is the whole machine's. */
bool machine_memory_counts_own_kills(const struct machine_memory *memory);
void machine_memory_close(struct machine_memory *memory); /* accepts NULL */
