#include "report/cost.h"

#include "base/show.h"
#include "policy/budget.h"

static void add_attempt(struct cost *cost, const struct attempt *attempt, bool useful)
{
    struct request request = attempt->request;
    int64_t peak_bytes = MAX(attempt->usage.peak_mem_bytes, 0);
    request.mem_bytes = request.mem_bytes ? request.mem_bytes : peak_bytes;
    struct spending spent = budget_spending(&request, 0, attempt->usage.elapsed_s);
    double *reserved = spent.amount;
    reserved[BUDGET_COST] = attempt->cost > 0 ? attempt->cost : 0;
    double used[BUDGET_COUNT] = {
        [BUDGET_CORE_HOURS] = MAX(attempt->usage.cpu_s, 0) / 3600.0,
        [BUDGET_GIB_HOURS] = attempt->usage.elapsed_s / 3600.0 * (double)peak_bytes / (double)GIB,
        [BUDGET_GPU_HOURS] = reserved[BUDGET_GPU_HOURS],
        [BUDGET_COST] = reserved[BUDGET_COST],
    };
    for (int kind = 0; kind < BUDGET_COUNT; kind++) {
        double part = useful ? MIN(used[kind], reserved[kind]) : 0;
        cost->used.amount[kind] += part;
        (useful ? &cost->idle : &cost->lost)->amount[kind] += reserved[kind] - part;
    }
    cost->attempts++;
    cost->lost_attempts += !useful;
    cost->unlimited += !attempt->request.mem_bytes;
    cost->largest_peak_bytes = MAX(cost->largest_peak_bytes, attempt->usage.peak_mem_bytes);
}

/* Work that a checkpoint carried into the next attempt was not lost. */
static bool handed_on(const struct attempt *next)
{
    return next->notes && next->notes->resumed_from;
}

struct cost cost_of(const struct view *view)
{
    struct cost cost = {0};
    double once_hours = 0;
    for (size_t i = 0; i < view->tasks.count; i++) {
        struct task_view task_view = view_task(view, i);
        bool useful = task_view.status == STATUS_OK, needed = task_view.last != NULL;
        for (const struct attempt *a = task_view.history ? task_view.history->last : NULL; a;
             a = a->previous) {
            if (a->usage.elapsed_s >= 0 && a->status != STATUS_RUNNING) {
                add_attempt(&cost, a, useful);
                once_hours += needed ? a->usage.elapsed_s / 3600.0 : 0;
                cost.flat_bytes = MAX(cost.flat_bytes, needed ? a->request.mem_bytes : 0);
            }
            needed &= handed_on(a);
            useful &= needed;
        }
    }
    cost.flat_gib_hours = once_hours * (double)cost.flat_bytes / (double)GIB;
    return cost;
}

double cost_reserved(const struct cost *cost, enum budget_kind kind)
{
    return cost->used.amount[kind] + cost->idle.amount[kind] + cost->lost.amount[kind];
}
