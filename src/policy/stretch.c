#include "policy/stretch.h"

#include "base/show.h"
#include "formula/units.h"
#include "model/evidence.h"
#include "policy/escalation.h"

enum { MIN_PATIENCE_S = 30 }; /* about what a new attempt costs in the queue */

static int64_t ceiling(const struct recovery *recovery, const struct request *limits,
                       enum resource which)
{
    int64_t limit = request_get(limits, which), cap = escalation_cap(recovery->caps, which);
    if (recovery->spec->no_stretch || !limit || cap <= limit)
        return limit;
    struct routing routing = escalation_routing(recovery, NULL);
    struct request without_device = *limits; /* it has its card, whether or not it spills */
    without_device.vram_bytes = 0;
    int64_t most = route_largest(&routing, &without_device, which);
    return MAX(limit, MIN(cap, most));
}

struct request stretch_ceilings(const struct recovery *recovery, const struct request *limits)
{
    struct request ceilings = *limits;
    ceilings.mem_bytes = ceiling(recovery, limits, RESOURCE_MEM);
    ceilings.time_s = ceiling(recovery, limits, RESOURCE_TIME);
    return ceilings;
}

static bool is_covered(const struct recovery *recovery, const struct request *from,
                       const struct request *to)
{
    if (!recovery->budget)
        return true;
    struct routing routing = escalation_routing(recovery, NULL);
    struct spending held = escalation_worst(&routing, from),
                    wanted = escalation_worst(&routing, to);
    struct budget budget = *recovery->budget;
    budget_release(&budget, &held);
    return budget_allows(&budget, &wanted) == BUDGET_YES;
}

bool stretch_decide(const struct recovery *recovery, const struct stretch_case *task,
                    struct request *limits)
{
    enum resource which = task->resource;
    if (which == RESOURCE_TIME && evidence_is_stall(task->idle_s, task->elapsed_s))
        return false;
    int64_t limit = request_get(&task->limits, which);
    int64_t in_use = which == RESOURCE_MEM ? task->in_use_bytes : 0;
    int64_t next = escalation_step(recovery->spec, which, limit, in_use, task->learned);
    int64_t most = ceiling(recovery, &task->limits, which);
    next = MIN(next, most);
    /* Part of a step is worth having: the other way is to lose the work done. */
    if (next - limit > task->room)
        next = limit + (which == RESOURCE_MEM ? task->room / MIB * MIB : task->room);
    if (next <= MAX(limit, in_use))
        return false;
    struct request stretched = task->limits;
    request_set(&stretched, which, next);
    if (!is_covered(recovery, &task->limits, &stretched))
        return false;
    *limits = stretched;
    return true;
}

int64_t stretch_step_in_job(int64_t in_use_bytes, const struct load *capacity)
{
    enum { PARTS = 32 };
    int64_t slot_bytes = capacity->mem_bytes / capacity->tasks;
    return in_use_bytes + MIN(MAX(in_use_bytes, slot_bytes) / PARTS, in_use_bytes / 2);
}

bool stretch_should_pause(const struct pause_case *task)
{
    int64_t step_bytes = MIN(task->wanted_bytes, task->in_use_bytes + task->in_use_bytes / 8);
    /* A task is seen only once it is above its limit, so some memory is kept free for that. */
    int64_t room_bytes = task->free_bytes - task->reserve_bytes / 2;
    return task->others_run && step_bytes - task->limit_bytes > room_bytes &&
           task->in_use_bytes - task->limit_bytes <= task->free_bytes + task->reserve_bytes / 4 &&
           task->paused_s < MAX(task->worked_s, MIN_PATIENCE_S) && task->spare_s > 0;
}

struct request stretch_most(const struct request *request, const struct caps *caps,
                            const struct strvec *flags)
{
    AUTO(error_clear) struct error ignored = {0};
    int64_t mem_bytes = caps->mem_bytes, time_s = caps->time_s;
    for (size_t i = 0; i + 1 < flags->count; i++)
        if (str_equal(flags->items[i], "--max-mem"))
            units_size(flags->items[i + 1], &mem_bytes, &ignored);
        else if (str_equal(flags->items[i], "--max-time"))
            units_time(flags->items[i + 1], &time_s, &ignored);
    struct request most = *request;
    most.mem_bytes = most.mem_bytes ? MAX(most.mem_bytes, mem_bytes) : 0;
    most.time_s = most.time_s ? MAX(most.time_s, time_s) : 0;
    return most;
}
