#include "policy/route.h"

#include <math.h>

/* A tier is judged in this order, so a shortfall is named by the first part that rules out every
 * tier that is left. vram comes after these, because only it can spill. */
static const enum resource order[] = {RESOURCE_NODES, RESOURCE_GPUS, RESOURCE_CPUS,
                                      RESOURCE_RANKS, RESOURCE_MEM,  RESOURCE_TIME};

static int64_t after_reserve(int64_t size, int64_t reserve)
{
    return size > 0 ? MAX(size - reserve, 0) : INT64_MAX;
}

/* The most of one resource that a task may ask of a tier. */
static int64_t room(const struct tier *tier, struct reserve reserve, enum resource which)
{
    switch (which) {
    case RESOURCE_MEM:
        return after_reserve(tier->mem_bytes, reserve.mem_bytes);
    case RESOURCE_TIME:
        return after_reserve(tier->max_time_s, reserve.time_s);
    case RESOURCE_CPUS:
        return after_reserve(tier->cpus, 0);
    case RESOURCE_VRAM:
        return tier->gpus ? after_reserve(tier->vram_bytes, 0) : 0;
    case RESOURCE_NODES:
        return after_reserve(tier->max_nodes, 0);
    default:
        return tier->gpus;
    }
}

/* The same, for a part whose room depends on the rest of the request too. */
static int64_t room_for(const struct tier *tier, struct reserve reserve,
                        const struct request *request, enum resource which)
{
    if (which != RESOURCE_RANKS)
        return room(tier, reserve, which);
    return tier->cpus ? (int64_t)(tier->cpus / MAX(request->cpus, 1)) * request_nodes(request)
                      : INT64_MAX;
}

/* Keeps the tiers with room for `amount`, and notes which had the most. False if none is left. */
static bool keep_holding(const struct routing *routing, const struct request *request,
                         enum resource which, int64_t amount, struct route *route)
{
    size_t kept = 0;
    route->most = 0;
    for (size_t i = 0; i < route->tier_count; i++) {
        uint8_t at = route->tiers[i];
        const struct tier *tier = &routing->site->tiers[at];
        bool wants_gpu = which == RESOURCE_GPUS && !amount && tier->least.gpus;
        int64_t has = wants_gpu ? -1 : room_for(tier, routing->reserve, request, which);
        if (i == 0 || has > route->most) {
            route->most = has;
            route->nearest = at;
        }
        if (has >= amount)
            route->tiers[kept++] = at;
    }
    route->tier_count = kept;
    route->short_of = which;
    return kept > 0;
}

/* Starts from every tier, and keeps those that hold each part of the request but vram and one. */
static bool keep_holding_rest(const struct routing *routing, const struct request *request,
                              enum resource but, struct route *route)
{
    *route = (struct route){.price = NAN};
    for (size_t i = 0; i < MIN(routing->site->tier_count, SITE_MAX_TIERS); i++)
        if (!routing->closed || !routing->closed[i])
            route->tiers[route->tier_count++] = (uint8_t)i;
    for (size_t i = 0; i < ARRAY_LEN(order); i++)
        if (order[i] != but &&
            !keep_holding(routing, request, order[i], request_get(request, order[i]), route))
            return false;
    return true;
}

int64_t route_spill_bytes(const struct routing *routing, const struct request *request)
{
    return routing->may_spill ? MAX(request->mem_bytes - routing->margin_bytes, 0) : 0;
}

static bool keep_gpus(const struct routing *routing, const struct request *request,
                      struct route *route)
{
    int64_t need = request->vram_bytes, cap = routing->max_vram_bytes;
    keep_holding(routing, request, RESOURCE_VRAM, 0, route);
    int64_t gpu_bytes = route->most, usable = cap > 0 ? MIN(gpu_bytes, cap) : gpu_bytes;
    int64_t spill = gpu_bytes ? route_spill_bytes(routing, request) : 0;
    if (need - spill <= usable) {
        route->spills = need > usable;
        return keep_holding(routing, request, RESOURCE_VRAM, MIN(need, usable), route);
    }
    route->tier_count = 0;
    route->most = usable + spill;
    route->over_cap = usable < gpu_bytes;
    route->tier_vram_bytes = gpu_bytes == INT64_MAX ? 0 : gpu_bytes;
    return false;
}

/* Whether the tier's smallest job would hold cores, GPUs or nodes that the request leaves idle. */
static bool is_too_small_for(const struct tier *tier, const struct request *request)
{
    return tier->min_nodes > request_nodes(request) ||
           request_node_cpus(request) < tier->least.cpus || request->gpus < tier->least.gpus;
}

/* Negative if a is to be taken instead of b, 0 if they are as good. */
static int preference(const struct tier *a, const struct tier *b, const struct request *request)
{
    if (!request->gpus && !a->gpus != !b->gpus)
        return a->gpus ? 1 : -1;
    if (request->vram_bytes && !a->vram_bytes != !b->vram_bytes)
        return a->vram_bytes ? -1 : 1; /* a card that is known to hold it */
    if (request->gpus && !request->vram_bytes && a->display != b->display)
        return a->display ? 1 : -1;
    double a_price = isnan(a->price) ? INFINITY : a->price;
    double b_price = isnan(b->price) ? INFINITY : b->price;
    if (a_price != b_price)
        return a_price > b_price ? 1 : -1;
    return is_too_small_for(a, request) - is_too_small_for(b, request);
}

static bool is_smaller(const struct tier *a, const struct tier *b)
{
    const int64_t pairs[][2] = {{a->vram_bytes, b->vram_bytes},
                                {a->gpus, b->gpus},
                                {a->mem_bytes, b->mem_bytes},
                                {a->cpus, b->cpus}};
    for (size_t i = 0; i < ARRAY_LEN(pairs); i++)
        if (pairs[i][0] != pairs[i][1])
            return pairs[i][0] < pairs[i][1];
    return false;
}

static void keep_preferred(const struct tier *tiers, const struct request *request,
                           struct route *route)
{
    size_t kept = 1;
    for (size_t i = 1; i < route->tier_count; i++) {
        uint8_t at = route->tiers[i];
        int verdict = preference(&tiers[at], &tiers[route->tiers[0]], request);
        if (verdict > 0)
            continue;
        size_t place = verdict < 0 ? 0 : kept;
        kept = place + 1;
        for (; place && is_smaller(&tiers[at], &tiers[route->tiers[place - 1]]); place--)
            route->tiers[place] = route->tiers[place - 1];
        route->tiers[place] = at;
    }
    route->tier_count = kept;
}

static double share(int64_t asked, int64_t size)
{
    return size > 0 ? (double)asked / (double)size : 0;
}

double route_price(const struct tier *tier, const struct request *request, struct reserve reserve)
{
    int64_t mem_bytes = request->mem_bytes ? request->mem_bytes + reserve.mem_bytes : 0;
    double largest =
        fmax(share(request_node_cpus(request), tier->cpus), share(request->gpus, tier->gpus));
    return tier->price * request_nodes(request) * fmax(largest, share(mem_bytes, tier->mem_bytes));
}

bool route_find(const struct routing *routing, const struct request *request, struct route *route)
{
    if (!keep_holding_rest(routing, request, RESOURCE_VRAM, route) ||
        !keep_gpus(routing, request, route))
        return false;
    const struct tier *tiers = routing->site->tiers;
    keep_preferred(tiers, request, route);
    route->tier_vram_bytes = tiers[route->tiers[0]].vram_bytes;
    for (size_t i = 0; i < route->tier_count; i++)
        route->price =
            fmax(route->price, route_price(&tiers[route->tiers[i]], request, routing->reserve));
    return true;
}

/* What a part of the request must be cut to for the reserve to fit too; 0 if it fits as it is. */
static int64_t cut_to(const struct tier *tier, struct reserve reserve,
                      const struct request *request, enum resource which)
{
    int64_t has = room(tier, reserve, which);
    return has < request_get(request, which) ? has : 0;
}

bool route_make_room(const struct routing *routing, const struct request *request,
                     const struct route *route, struct request *most)
{
    struct routing bare = *routing;
    bare.reserve = (struct reserve){0};
    struct route whole;
    const struct tier *tiers = routing->site->tiers;
    if ((!routing->reserve.mem_bytes && !routing->reserve.time_s) ||
        !route_find(&bare, request, &whole) ||
        (route->tier_count &&
         preference(&tiers[route->tiers[0]], &tiers[whole.tiers[0]], request) <= 0))
        return false;
    /* Of the tiers that hold the request itself, the one that takes the fewest parts from it. */
    int fewest = 3;
    for (size_t i = 0; i < whole.tier_count; i++) {
        const struct tier *tier = &tiers[whole.tiers[i]];
        struct request cut = {.mem_bytes = cut_to(tier, routing->reserve, request, RESOURCE_MEM),
                              .time_s = cut_to(tier, routing->reserve, request, RESOURCE_TIME)};
        int parts = (cut.mem_bytes > 0) + (cut.time_s > 0);
        if (parts && parts < fewest) {
            fewest = parts;
            *most = cut;
        }
    }
    return fewest < 3;
}

int64_t route_largest(const struct routing *routing, const struct request *request,
                      enum resource which)
{
    struct route route;
    if (!keep_holding_rest(routing, request, which, &route))
        return 0;
    int64_t largest = 0;
    for (size_t i = 0; i < route.tier_count; i++) {
        const struct tier *tier = &routing->site->tiers[route.tiers[i]];
        int64_t has = room_for(tier, routing->reserve, request, which);
        struct request grown = *request;
        if (which == RESOURCE_MEM)
            grown.mem_bytes = has; /* which leaves more to spill into */
        if (which == RESOURCE_VRAM || request->vram_bytes - route_spill_bytes(routing, &grown) <=
                                          room(tier, routing->reserve, RESOURCE_VRAM))
            largest = MAX(largest, has);
    }
    return largest;
}

double route_site_price(const struct site *site, const struct request *request)
{
    struct route route;
    for (size_t i = 0; site && i < site->tier_count; i++)
        if (!isnan(site->tiers[i].price))
            return route_find(&(struct routing){.site = site}, request, &route) ? route.price : NAN;
    return NAN;
}
