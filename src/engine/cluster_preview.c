/* What would be submitted, as text, for `plan --script`. */
#include "base/show.h"
#include "base/text.h"
#include "engine/cluster.h"
#include "engine/controller.h"
#include "scheduler/placement.h"

static void preview_array(struct strbuf *out, const struct plan *plan,
                          const struct shipment *shipment, const struct submit *submit,
                          const struct route *route)
{
    AUTO(order_parts_free) struct order_parts parts = {0};
    AUTO(placement_free) struct placement placement = {0};
    AUTO(strvec_free) struct strvec argv = {0};
    struct placement_query query = order_placement_query(plan, route, &submit->request);
    placement_make(&query, &placement);
    order_make(&parts, plan, shipment, shipment->runner, submit);
    parts.order.placement = &placement;
    AUTO(strbuf_free) struct strbuf input = {0};
    scheduler_find(plan->def->spec->on)->render(&parts.order, &argv, &input);
    AUTO(str_free) char *line = text_command_line(&argv);
    strbuf_printf(out, "%s <<'END_OF_JOB'\n%sEND_OF_JOB\n", line, strbuf_text(&input));
}

/* With a site file, a plan can be made where there is no scheduler to ask. */
static size_t largest_array(const struct spec *spec)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(site_free) struct site inventory = {0};
    AUTO(site_limits_free) struct site_limits limits = {0};
    struct scheduler scheduler;
    if (scheduler_open(&scheduler, spec->on, &ignored))
        scheduler.ops->describe(&scheduler, spec, &inventory, &limits, &ignored);
    size_t size = site_limits_array_size(&limits);
    return limits.queued_jobs ? MIN(size, limits.queued_jobs) : size;
}

bool cluster_preview(const struct plan *plan, struct strbuf *out, struct error *err)
{
    const struct worklist *work = &plan->work;
    const struct header *latest = plan->ledger->latest;
    AUTO(shipment_free) struct shipment shipment = {0};
    AUTO(ptr_free) struct parcel *parcels = xcalloc(work->count + 1, sizeof *parcels);
    struct route route;
    size_t count = 0, class_count;
    if (!shipment_make(&shipment, plan, latest ? latest->run_number + 1 : 1, NULL, err))
        return false;
    for (const struct planned *item = work->items; item < work->items + work->count; item++) {
        if (!item->feasible && plan->def->spec->infeasible != INFEASIBLE_RUN)
            continue;
        if (!order_route(plan, item->task, &item->request, &route, err))
            return false;
        parcels[count++] = (struct parcel){item->request, pack_route_key(&route), item->task, NULL};
    }
    AUTO(ptr_free) struct request_class *classes = pack_classify(parcels, count, &class_count);
    size_t most_jobs = largest_array(plan->def->spec);
    uint32_t first = 1;
    for (const struct request_class *class = classes; class < classes + class_count; class ++) {
        const struct parcel *sample = &parcels[class->first];
        if (!order_route(plan, sample->order, &sample->request, &route, err))
            return false;
        struct pack_query query = {plan->def->spec,
                                   class->request,
                                   plan->def->reserve,
                                   -1,
                                   count,
                                   plan->def->caps.jobs,
                                   order_max_time_s(plan, &route)};
        size_t size = MIN(pack_size(&query), class->count);
        size_t jobs = (class->count + size - 1) / size;
        AUTO(str_free) char *name = order_name(plan->def->spec->name, shipment.runner, first);
        struct submit submit = {.first = first,
                                .count = (uint32_t)MIN(jobs, most_jobs),
                                .throttle = (uint32_t)MAX(plan->def->caps.jobs, 0),
                                .name = name,
                                .request = pack_request(&query, size)};
        strbuf_printf(out, "%s# %s task%s in %s job%s%s\n", first > 1 ? "\n" : "",
                      show_count((int64_t) class->count).text, plural((int64_t) class->count),
                      show_count((int64_t)jobs).text, plural((int64_t)jobs),
                      jobs > most_jobs ? ", as several arrays like this first one" : "");
        preview_array(out, plan, &shipment, &submit, &route);
        first += (uint32_t)jobs;
    }
    return true;
}
