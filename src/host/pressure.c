#include "host/pressure.h"

#include "base/show.h"

#define SHORTEST_GAP_S 0.01
#define LONGEST_GAP_S 0.25
#define TOUCH_BYTES_PER_S 13e9

/* Tasks within their limits leave the reserve free, so they are stopped only when others have
 * taken it. Tasks without limits can be growing at full speed, and need room to be stopped in. */
static int64_t floor_bytes(const struct machine *machine, const struct pressure_facts *facts)
{
    int64_t reserve = machine->total_bytes - machine->mem_bytes;
    if (!facts->unlimited || facts->live == 1)
        return reserve / 2;
    return MAX(reserve, MIN(machine->total_bytes / 6, 256 * MIB));
}

struct pressure_verdict pressure_judge(const struct machine *machine,
                                       const struct pressure_facts *facts)
{
    /* The second term is for a job whose limit only its scheduler knows how to measure. */
    int64_t available = MIN(facts->available_bytes, machine->total_bytes - facts->pool_bytes);
    int64_t least = floor_bytes(machine, facts);

    /* Stopping a task helps only if tasks are what took the memory. Their own figures lag. */
    int64_t taken = MAX(facts->pool_bytes, facts->available_at_start_bytes - available);
    bool helps =
        facts->live > 1 ? taken > least / 4 : facts->unlimited && facts->pool_bytes > least;

    double cores = (double)MIN(facts->unlimited, (size_t)machine->cpus);
    double gap_s =
        cores ? (double)(available - least) / (TOUCH_BYTES_PER_S * cores) : LONGEST_GAP_S;
    return (struct pressure_verdict){
        .is_short = available < least && helps,
        .recheck_s = MIN(MAX(gap_s, SHORTEST_GAP_S), LONGEST_GAP_S),
    };
}
