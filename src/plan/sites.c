#include "plan/sites.h"

#include <math.h>

#include "base/show.h"
#include "host/gpu.h"
#include "host/machine.h"
#include "policy/share.h"
#include "scheduler/placement.h"
#include "scheduler/registry.h"
#include "settings/site_file.h"

static void find_gpus(struct gpu_states *states)
{
    AUTO(gpu_list_free) struct gpu_list gpus = {0};
    gpu_find(&gpus);
    gpu_list_describe(&gpus, states);
    if (!gpus.problem || gpus.count)
        return;
    AUTO(error_clear) struct error warning = {0};
    error_write_what(&warning, "no GPU can be used: %s", gpus.problem);
    error_print_as(&warning, "warning", stderr);
}

static bool describe(const struct spec *spec, bool with_gpus, struct site *site, struct error *err)
{
    if (spec->on != ON_LOCAL)
        return scheduler_site(spec, site, err);
    struct machine machine;
    machine_read(&machine);
    site->source = str_dup(machine.mem_source);
    *ARRAY_PUSH(site->tiers, site->tier_count) =
        (struct tier){.name = str_dup("local"),
                      .cpus = machine.cpus,
                      .max_nodes = 1,
                      .mem_bytes = machine.total_bytes / MIB * MIB,
                      .price = NAN};
    struct gpu_states states = {0};
    if (with_gpus)
        find_gpus(&states);
    share_add_tiers(&states, site);
    return true;
}

bool sites_describe(const struct spec *spec, struct site *site, struct error *err)
{
    return describe(spec, true, site, err);
}

bool sites_find(const struct spec *spec, bool with_gpus, struct site *site, struct error *err)
{
    AUTO(str_free) char *path = site_file_find(spec->site);
    if (!path)
        return describe(spec, with_gpus, site, err);
    return site_file_read(path, site, err) &&
           (spec->on == ON_LOCAL || placement_prepare_site(spec, with_gpus, site, err));
}

static bool check_gpus(const struct worklist *plan, const struct planned *item,
                       const struct gpu_states *states, struct error *err)
{
    const struct request *request = &item->request;
    const char *id = plan->tasks->items[item->task].id;
    int64_t largest_bytes = share_largest_bytes(states, request->gpus);
    if (largest_bytes < 0)
        error_write_what(err, "'%s' asks for %d GPUs, more than one task can have here", id,
                         request->gpus);
    else if (largest_bytes && request->vram_bytes > largest_bytes && !plan->spec->spill.text)
        error_write_what(err, "'%s' asks for %s of GPU memory, and the most here is %s", id,
                         show_bytes(request->vram_bytes).text, show_bytes(largest_bytes).text);
    else
        return true;
    error_note(err, "it fits a tier of %s, but this run is local", plan->site->source);
    error_note(err, "nothing was started");
    error_hint(err, "add " SCHEDULER_FLAGS ", ask for less, or try anyway with --infeasible run");
    return false;
}

bool sites_check_gpus(const struct worklist *plan, struct error *err)
{
    struct gpu_states states = {0};
    for (size_t i = 0; i < plan->count && plan->spec->infeasible != INFEASIBLE_RUN; i++) {
        if (!plan->items[i].feasible || !plan->items[i].request.gpus)
            continue;
        if (!states.count)
            find_gpus(&states);
        if (!states.count)
            break;
        if (!check_gpus(plan, &plan->items[i], &states, err))
            return false;
    }
    return true;
}
