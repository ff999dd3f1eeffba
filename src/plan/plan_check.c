/* Refuses a plan that cannot work, before anything is spent on it. */
#include <math.h>

#include "base/show.h"
#include "command/program.h"
#include "host/machine.h"
#include "plan/gather_check.h"
#include "plan/plan.h"
#include "policy/budget.h"
#include "scheduler/registry.h"

/* Refuses a local request for more memory than this machine has. A site file may describe larger
 * nodes than the one that we are on. */
static bool check_fits_here(const struct plan *plan, const struct planned *item,
                            int64_t total_bytes, struct error *err)
{
    if (item->request.mem_bytes <= total_bytes || plan->def->spec->infeasible == INFEASIBLE_RUN)
        return true;
    error_note(err, "it fits a tier of %s, but this run is local", plan->def->site->source);
    error_note(err, "nothing was started");
    error_hint(err, "add " SCHEDULER_FLAGS ", lower --mem, or try anyway with --infeasible run");
    return error_set(err, "'%s' asks for %s of memory, and there are %s here",
                     plan->def->tasks.items[item->task].id,
                     show_bytes(item->request.mem_bytes).text, show_bytes(total_bytes).text);
}

bool plan_check_budget(const struct plan *plan, const struct planned *item, const struct caps *caps,
                       struct error *err)
{
    AUTO(sizing_free) struct sizing sizing = {.route.price = NAN};
    struct sizer_query query = sizer_query_of(&plan->work, item, &plan->def->facts);
    if (caps->budget.amount[BUDGET_COST] > 0 &&
        !sizer_evaluate(plan->def->sizer, &query, &sizing, err))
        return false;
    return budget_check(caps, &item->request, sizing.route.price, err);
}

static bool has_infeasible_batch(const struct worklist *work)
{
    for (size_t i = 0; i < work->count; i++)
        if (work->items[i].is_combined && !work->items[i].feasible)
            return true;
    return false;
}

bool plan_check(const struct plan *plan, bool here, struct error *err)
{
    const struct spec *spec = plan->def->spec;
    const struct worklist *work = &plan->work;
    if (work->infeasible_count && spec->infeasible == INFEASIBLE_REFUSE) {
        sizer_refuse(plan->def->sizer, work, &plan->def->facts, err);
        if (has_infeasible_batch(work))
            error_hint(err, "lower --batch: each batch counts as one task here, with the sum of "
                            "its members' times");
        return false;
    }
    if (plan->def->gather && !gather_check(plan->def, plan->ledger, plan->upstream, work, err))
        return false;
    struct machine machine = {.total_bytes = INT64_MAX};
    if (here && work->count)
        machine_read(&machine);
    for (size_t i = 0; i < work->count; i++) {
        const struct planned *item = &work->items[i];
        if (i && item->feasible == item[-1].feasible &&
            request_equal(&item->request, &item[-1].request))
            continue;
        if (!command_check_request(plan->def->command, &item->request, err) ||
            (item->feasible && !(check_fits_here(plan, item, machine.total_bytes, err) &&
                                 plan_check_budget(plan, item, &plan->def->caps, err))))
            return false;
    }
    return !(here || plan->def->container) || !work->count ||
           program_check(spec, plan->def->container, command_program(plan->def->command), err);
}
