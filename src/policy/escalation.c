#include "policy/escalation.h"

#include <math.h>

#include "base/show.h"
#include "formula/units.h"

static const double DEFAULT_GROW = 1.5;
/* A program needs what it holds already as well as the allocation that failed. */
static const double ROOM_ABOVE_NEED = 1.125;

const struct attempt *escalation_counted(const struct history *history,
                                         const struct attempt *attempt)
{
    return attempt && attempt->n > history->redo_after ? attempt : NULL;
}

const struct attempt_notes *escalation_notes(const struct attempt *attempt)
{
    static const struct attempt_notes none = {.confidence = CONFIDENCE_CERTAIN};
    return attempt->notes ? attempt->notes : &none;
}

int64_t escalation_cap(const struct caps *caps, enum resource which)
{
    const int64_t by_resource[RESOURCE_COUNT] = {
        [RESOURCE_MEM] = caps->mem_bytes,
        [RESOURCE_TIME] = caps->time_s,
        [RESOURCE_VRAM] = caps->vram_bytes,
    };
    return MAX(by_resource[which], 0);
}

int64_t escalation_step(const struct spec *spec, enum resource which, int64_t failed, int64_t need,
                        int64_t learned)
{
    double step = (double)failed * (spec->grow > 0 ? spec->grow : DEFAULT_GROW);
    if (learned > failed && spec->grow <= 0)
        step = (double)learned;
    if ((double)need >= step)
        step = (double)need * ROOM_ABOVE_NEED;
    int64_t unit = which == RESOURCE_TIME ? 1 : MIB;
    int64_t units = (int64_t)ceil(units_snap(fmin(step, UNITS_MAX) / (double)unit));
    return MAX(units, failed / unit + 1) * unit;
}

struct routing escalation_routing(const struct recovery *recovery, const struct sizing *sizing)
{
    return (struct routing){
        .site = recovery->site,
        .reserve = {recovery->reserve.mem_bytes, recovery->reserve.time_s},
        .may_spill = sizing && sizing->routing.may_spill,
        .margin_bytes = sizing ? sizing->routing.margin_bytes : 0,
        .max_vram_bytes = escalation_cap(recovery->caps, RESOURCE_VRAM),
    };
}

struct spending escalation_worst(const struct routing *routing, const struct request *request)
{
    struct route route;
    route_find(routing, request, &route);
    struct request job = *request;
    job.mem_bytes += job.mem_bytes ? routing->reserve.mem_bytes : 0;
    job.time_s += job.time_s ? routing->reserve.time_s : 0;
    return budget_worst(&job, route.price);
}

/* The most VRAM that a tier is known to offer the request. A tier that does not say how large its
 * cards are is no place to go for a larger one. */
static int64_t largest_known_gpu(const struct routing *routing, const struct request *request)
{
    int64_t largest = 0;
    for (size_t i = 0; i < routing->site->tier_count; i++) {
        struct site one = {.tiers = &routing->site->tiers[i], .tier_count = 1};
        struct routing there = {.site = &one, .reserve = routing->reserve};
        int64_t gpu_bytes = route_largest(&there, request, RESOURCE_VRAM);
        if (gpu_bytes != INT64_MAX)
            largest = MAX(largest, gpu_bytes);
    }
    return largest;
}

static int64_t gpu_bytes_of(const struct routing *routing, const struct attempt *attempt)
{
    for (size_t i = 0; attempt->tier && i < routing->site->tier_count; i++)
        if (str_equal(routing->site->tiers[i].name, attempt->tier))
            return routing->site->tiers[i].vram_bytes;
    struct route route;
    route_find(routing, attempt->request, &route);
    return route.tier_vram_bytes;
}

struct escalation_device escalation_device(const struct routing *routing,
                                           const struct attempt *attempt)
{
    const struct attempt_notes *notes = escalation_notes(attempt);
    int64_t asked = attempt->request->vram_bytes;
    struct escalation_device device = {
        .had = notes->device_bytes,
        .gpu_bytes = gpu_bytes_of(routing, attempt),
        .largest = largest_known_gpu(routing, attempt->request),
    };
    /* A whole card holds a little less than its tier says, and that is no room to grow into. */
    if (!notes->device_shared && device.had != asked)
        device.had = MAX(device.had, device.gpu_bytes);
    if (!device.had)
        device.had = notes->device_shared || !device.gpu_bytes ? asked : device.gpu_bytes;
    return device;
}
