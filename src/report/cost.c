#include "report/cost.h"

#include <math.h>

#include "base/show.h"
#include "plan/spending.h"
#include "policy/route.h"

static const struct site *site_of(const struct ledger *ledger)
{
    return ledger->latest ? &ledger->latest->site : NULL;
}

struct spending cost_spent(const struct ledger *ledger, struct shard shard)
{
    struct budget budget = {.shard = shard};
    spending_charge_all(&budget, ledger, site_of(ledger));
    return budget.spent;
}

static void add_attempt(struct cost *cost, const struct attempt *attempt, const struct site *site,
                        bool useful)
{
    struct spending spent = budget_of_attempt(attempt, site);
    double *reserved = spent.amount;
    double peak_gib_hours = MAX(attempt->usage.elapsed_s, 0) / 3600.0 *
                            (double)MAX(attempt->usage.peak_mem_bytes, 0) / (double)GIB;
    if (!attempt->request.mem_bytes)
        reserved[BUDGET_GIB_HOURS] = peak_gib_hours;
    double used[BUDGET_COUNT] = {
        /* What was not measured is not called idle. */
        [BUDGET_CORE_HOURS] = attempt->usage.cpu_s < 0 ? INFINITY : attempt->usage.cpu_s / 3600.0,
        [BUDGET_GIB_HOURS] = attempt->usage.peak_mem_bytes < 0 ? INFINITY : peak_gib_hours,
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

static const struct tier *find_dearest(const struct site *site)
{
    const struct tier *dearest = NULL;
    for (size_t i = 0; site && i < site->tier_count; i++)
        if (site->tiers[i].price > (dearest ? dearest->price : 0))
            dearest = &site->tiers[i];
    return dearest;
}

/* A scheduler that is left to itself may put any task on the dearest node. */
static void compare_tiers(struct cost *cost, const struct attempt *attempt, const struct site *site)
{
    const struct tier *own = cost->dearest ? site_find_tier(site, attempt->tier) : NULL;
    struct site only = {.tiers = (struct tier *)cost->dearest, .tier_count = 1};
    struct route route;
    if (!own || isnan(own->price) ||
        !route_find(&(struct routing){.site = &only}, &attempt->request, &route))
        return;
    double hours = MAX(attempt->usage.elapsed_s, 0) / 3600.0;
    cost->routed_price += hours * route_price(own, &attempt->request, (struct reserve){0});
    cost->dearest_price += hours * route.price;
}

/* Whether a checkpoint carried the attempt's work into the next one, so that it was not lost. */
static bool handed_on(const struct attempt *next)
{
    return next->notes && next->notes->resumed_from;
}

/* What jobs held beyond the requests of their attempts is idle too. */
static void add_jobs(struct cost *cost, const struct ledger *ledger)
{
    struct budget jobs = {0};
    struct spending within = {0};
    spending_charge_jobs(&jobs, ledger);
    for (size_t i = 0; ledger->job_count && i < ledger->count; i++) {
        for (const struct attempt *a = ledger_at(ledger, i)->last; a; a = a->previous) {
            if (!a->origin->is_charged_whole)
                continue;
            struct spending spent = budget_of_attempt(a, site_of(ledger));
            spending_add(&within, &spent);
        }
    }
    for (int kind = 0; kind < BUDGET_COUNT; kind++)
        cost->idle.amount[kind] += MAX(jobs.spent.amount[kind] - within.amount[kind], 0);
}

struct cost cost_of(const struct view *view)
{
    struct cost cost = {.dearest = find_dearest(site_of(view->ledger))};
    double once_hours = 0;
    for (size_t i = 0; i < view->tasks.count; i++) {
        struct task_view task_view = view_task(view, i);
        bool useful = task_view.status == STATUS_OK, needed = task_view.last != NULL;
        for (const struct attempt *a = task_view.history ? task_view.history->last : NULL; a;
             a = a->previous) {
            if (a->status != STATUS_RUNNING && !a->is_follower) {
                add_attempt(&cost, a, site_of(view->ledger), useful);
                compare_tiers(&cost, a, site_of(view->ledger));
                once_hours +=
                    needed ? MAX(a->usage.elapsed_s, 0) / 3600.0 * request_nodes(&a->request) : 0;
                cost.flat_bytes = MAX(cost.flat_bytes, needed ? a->request.mem_bytes : 0);
            }
            needed &= handed_on(a);
            useful &= needed;
        }
    }
    add_jobs(&cost, view->ledger);
    cost.flat_gib_hours = once_hours * (double)cost.flat_bytes / (double)GIB;
    return cost;
}

double cost_reserved(const struct cost *cost, enum budget_kind kind)
{
    return cost->used.amount[kind] + cost->idle.amount[kind] + cost->lost.amount[kind];
}
