#include "report/cost.h"

#include <math.h>

#include "base/clock.h"
#include "base/show.h"
#include "plan/spending.h"
#include "policy/route.h"

static const struct site *site_of(const struct ledger *ledger)
{
    return ledger_latest(ledger) ? &ledger_latest(ledger)->site : NULL;
}

struct spending cost_spent(const struct ledger *ledger, struct shard shard)
{
    struct budget budget = {.shard = shard};
    spending_charge_all(&budget, ledger, site_of(ledger));
    return budget.spent;
}

double cost_elapsed_s(const struct attempt *attempt)
{
    if (!attempt->unended && attempt->usage.elapsed_s >= 0)
        return attempt->usage.elapsed_s;
    double until_s = attempt->status == STATUS_RUNNING ? clock_wall_s() : attempt->origin->heard_s;
    return attempt->started_s > 0 ? fmax(until_s - attempt->started_s, 0) : 0;
}

static struct spending reserved_by(const struct attempt *attempt, const struct site *site)
{
    if (!attempt->unended && attempt->usage.elapsed_s >= 0)
        return budget_of_attempt(attempt, site);
    return budget_spending(attempt->request, route_site_price(site, attempt->request),
                           cost_elapsed_s(attempt));
}

static void add_attempt(struct cost *cost, const struct attempt *attempt, struct spending spent,
                        enum cost_part part)
{
    double *reserved = spent.amount;
    double peak_gib_hours = cost_elapsed_s(attempt) / 3600.0 *
                            (double)MAX(attempt->usage.peak_mem_bytes, 0) / (double)GIB;
    if (!attempt->request->mem_bytes)
        reserved[BUDGET_GIB_HOURS] = peak_gib_hours;
    double used[BUDGET_COUNT] = {
        /* What was not measured is not called idle. */
        [BUDGET_CORE_HOURS] = attempt->usage.cpu_s < 0 ? INFINITY : attempt->usage.cpu_s / 3600.0,
        [BUDGET_GIB_HOURS] = attempt->usage.peak_mem_bytes < 0 ? INFINITY : peak_gib_hours,
        [BUDGET_GPU_HOURS] = reserved[BUDGET_GPU_HOURS],
        [BUDGET_COST] = reserved[BUDGET_COST],
    };
    for (int kind = 0; kind < BUDGET_COUNT; kind++) {
        double unused = part == COST_USED ? MAX(reserved[kind] - used[kind], 0) : 0;
        cost->parts[part].amount[kind] += reserved[kind] - unused;
        cost->parts[COST_UNUSED].amount[kind] += unused;
    }
    cost->attempts++;
    cost->attempts_of[part]++;
    cost->interrupted += part == COST_LOST && attempt->status == STATUS_INTERRUPTED;
    cost->unlimited += !attempt->request->mem_bytes;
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
        !route_find(&(struct routing){.site = &only}, attempt->request, &route))
        return;
    double hours = MAX(attempt->usage.elapsed_s, 0) / 3600.0;
    cost->routed_price += hours * route_price(own, attempt->request, (struct reserve){0});
    cost->dearest_price += hours * route.price;
}

/* Whether a checkpoint carried the attempt's work into the next one, so that it was not lost. */
static bool handed_on(const struct attempt *next)
{
    return next && next->notes && next->notes->resumed_from;
}

/* `next` is the attempt after it, or NULL, and `part_of_next` that one's part. */
static enum cost_part part_of(const struct attempt *attempt, enum status task_status,
                              const struct attempt *next, enum cost_part part_of_next)
{
    if (attempt->status == STATUS_RUNNING && !next)
        return COST_RUNNING;
    if (attempt->status == STATUS_OK)
        return !next && task_status == STATUS_OK ? COST_USED : COST_REPLACED;
    return handed_on(next) ? part_of_next : COST_LOST;
}

/* What is summed on the way to a cost. */
struct cost_sums {
    struct spending in_jobs, in_jobs_since_redo;
    double once_s;
};

static void add_to_flat(struct cost *cost, struct cost_sums *sums, const struct attempt *attempt)
{
    const struct request *request = attempt->request;
    struct request *flat = &cost->flat_request;
    sums->once_s += cost_elapsed_s(attempt) * request_nodes(request);
    flat->mem_bytes = MAX(flat->mem_bytes, request->mem_bytes);
    flat->vram_bytes = MAX(flat->vram_bytes, request->vram_bytes);
    flat->time_s = MAX(flat->time_s, request->time_s);
    flat->cpus = MAX(flat->cpus, request->cpus * request_node_ranks(request));
    flat->gpus = MAX(flat->gpus, request->gpus);
}

static void add_task(struct cost *cost, struct cost_sums *sums, const struct task_view *task_view,
                     const struct site *site)
{
    const struct history *history = task_view->history;
    enum cost_part part = COST_LOST;
    bool needed = true, redone = false;
    for (const struct attempt *a = history ? history->last : NULL, *next = NULL; a;
         next = a, a = a->previous) {
        part = part_of(a, task_view->status, next, part);
        needed &= !next || handed_on(next);
        redone |= a->n <= history->redo_after || part == COST_REPLACED;
        if (a->is_follower)
            continue;
        struct spending spent = reserved_by(a, site);
        add_attempt(cost, a, spent, part);
        compare_tiers(cost, a, site);
        if (a->origin->is_charged_whole)
            spending_add(&sums->in_jobs, &spent);
        if (redone)
            continue;
        spending_add(a->origin->is_charged_whole ? &sums->in_jobs_since_redo : &cost->since_redo,
                     &spent);
        if (needed)
            add_to_flat(cost, sums, a);
        cost->batches += !next && attempt_batch(a).count;
        cost->batched_tasks += next ? 0 : attempt_batch(a).count;
    }
}

/* Attempts share the idle part of the jobs in proportion to their requests. */
static void add_jobs(struct cost *cost, const struct cost_sums *sums, const struct ledger *ledger)
{
    struct budget jobs = {0};
    spending_charge_jobs(&jobs, ledger);
    cost->job_total = jobs.spent;
    for (size_t i = 0; i < ledger_job_count(ledger); i++) {
        const struct job *job = ledger_job_at(ledger, i);
        cost->jobs += job->writer.origin.is_charged_whole && job->writer.header &&
                      job_index(job) % submit_agents(&job->submission->submit) == 0;
    }
    for (int kind = 0; kind < BUDGET_COUNT; kind++) {
        double within = sums->in_jobs.amount[kind];
        double whole = cost->job_total.amount[kind] = MAX(jobs.spent.amount[kind], within);
        cost->parts[COST_UNASSIGNED].amount[kind] = whole - within;
        if (within > 0)
            cost->since_redo.amount[kind] += sums->in_jobs_since_redo.amount[kind] * whole / within;
    }
}

struct cost cost_of(const struct view *view)
{
    struct cost cost = {.dearest = find_dearest(site_of(view->ledger))};
    struct cost_sums sums = {0};
    const struct site *site = site_of(view->ledger);
    for (size_t i = 0; i < view->tasks.count; i++) {
        struct task_view task_view = view_task(view, i);
        add_task(&cost, &sums, &task_view, site);
    }
    add_jobs(&cost, &sums, view->ledger);
    cost.flat = budget_spending(&cost.flat_request, route_site_price(site, &cost.flat_request),
                                sums.once_s);
    return cost;
}

void cost_add(struct cost *sum, const struct cost *more)
{
    for (int part = 0; part < COST_PART_COUNT; part++) {
        spending_add(&sum->parts[part], &more->parts[part]);
        sum->attempts_of[part] += more->attempts_of[part];
    }
    spending_add(&sum->job_total, &more->job_total);
    sum->attempts += more->attempts;
    sum->interrupted += more->interrupted;
    sum->unlimited += more->unlimited;
    sum->jobs += more->jobs;
    sum->batches += more->batches;
    sum->batched_tasks += more->batched_tasks;
    sum->largest_peak_bytes = MAX(sum->largest_peak_bytes, more->largest_peak_bytes);
}

double cost_reserved(const struct cost *cost, enum budget_kind kind)
{
    double total = 0;
    for (int part = 0; part < COST_PART_COUNT; part++)
        total += cost->parts[part].amount[kind];
    return total;
}
