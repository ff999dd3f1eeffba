#include "coordinator/routing.h"

bool routing_find(const struct job_def *def, const struct task *task, const struct request *request,
                  struct route *route, struct error *err)
{
    struct routing routing = {
        .site = def->site, .reserve = def->reserve, .max_vram_bytes = MAX(def->caps.vram_bytes, 0)};
    if (def->spec->spill.text) {
        AUTO(sizing_free) struct sizing sizing = {0};
        struct sizer_query query = {
            .task = task, .facts = &def->facts, .request = request, .predict_device = true};
        if (!sizer_evaluate(def->sizer, &query, &sizing, err))
            return false;
        routing = sizing.routing;
    }
    if (!route_find(&routing, request, route))
        route->tiers[route->tier_count++] = route->nearest;
    return true;
}
