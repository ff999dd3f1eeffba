#include "policy/route.h"

#include <math.h>

#include "base/show.h"
#include "unit.h"

enum { ROUNDS = 20000, MAX_TIERS = 6 };

struct example {
    struct tier tiers[MAX_TIERS];
    struct site site;
    struct routing routing;
    struct request request;
};

/* Small numbers, so that ties and exact fits are common. */
static void draw(struct example *e, uint64_t *seed, bool may_spill)
{
    bool priced = random_below(seed, 2);
    e->site = (struct site){.tiers = e->tiers, .tier_count = 1 + random_below(seed, MAX_TIERS)};
    for (size_t i = 0; i < e->site.tier_count; i++) {
        struct tier *tier = &e->tiers[i];
        *tier = (struct tier){.cpus = 1 + random_below(seed, 8)};
        tier->mem_bytes = 2 + random_below(seed, 8);
        tier->max_time_s = 3 * random_below(seed, 4);
        tier->gpus = random_below(seed, 3);
        tier->vram_bytes = tier->gpus ? 1 + random_below(seed, 8) : 0;
        tier->price = priced ? (double)random_below(seed, 3) : NAN;
    }
    e->routing = (struct routing){.site = &e->site, .may_spill = may_spill};
    e->routing.reserve.mem_bytes = e->routing.reserve.time_s = random_below(seed, 2);
    e->routing.margin_bytes = random_below(seed, 4);
    e->routing.max_vram_bytes = 3 * random_below(seed, 3);
    e->request = (struct request){.cpus = 1 + random_below(seed, 6)};
    e->request.mem_bytes = 1 + random_below(seed, 7);
    e->request.time_s = 1 + random_below(seed, 7);
    e->request.gpus = random_below(seed, 3);
    e->request.vram_bytes = e->request.gpus ? random_below(seed, 10) : 0;
}

/* The rule as the manual states it, for one tier. */
static bool holds(const struct example *e, const struct tier *tier)
{
    const struct request *r = &e->request;
    const struct routing *how = &e->routing;
    int64_t gpu =
        how->max_vram_bytes ? MIN(tier->vram_bytes, how->max_vram_bytes) : tier->vram_bytes;
    int64_t spill = how->may_spill ? MAX(0, r->mem_bytes - how->margin_bytes) : 0;
    return r->cpus <= tier->cpus && r->gpus <= tier->gpus &&
           r->mem_bytes + how->reserve.mem_bytes <= tier->mem_bytes &&
           (!tier->max_time_s || r->time_s + how->reserve.time_s <= tier->max_time_s) &&
           r->vram_bytes <= gpu + spill;
}

TEST(a_request_is_routed_exactly_when_some_tier_holds_it)
{
    uint64_t seed = 1;
    int routed = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct example e;
        struct route route;
        draw(&e, &seed, round % 2);
        bool any = false;
        for (size_t i = 0; i < e.site.tier_count; i++)
            any |= holds(&e, &e.tiers[i]);
        assert_int_equal(route_find(&e.routing, &e.request, &route), any);
        for (size_t i = 0; i < route.tier_count; i++)
            assert_true(holds(&e, &e.tiers[route.tiers[i]]));
        if (!any)
            assert_true(route.most < request_get(&e.request, route.short_of));
        routed += any;
    }
    assert_in_range(routed, ROUNDS / 5, ROUNDS * 4 / 5);
}

static bool is_beaten(const struct example *e, const struct tier *tier)
{
    for (const struct tier *other = e->tiers; other < e->tiers + e->site.tier_count; other++) {
        bool gpu_decides = !e->request.gpus && !other->gpus != !tier->gpus;
        if (holds(e, other) && (gpu_decides ? !other->gpus : other->price < tier->price))
            return true;
    }
    return false;
}

TEST(the_tiers_are_all_the_cheapest_and_smallest_first)
{
    uint64_t seed = 2;
    for (int round = 0; round < ROUNDS; round++) {
        struct example e;
        struct route route;
        draw(&e, &seed, false);
        route_find(&e.routing, &e.request, &route);
        for (size_t i = 0; i < e.site.tier_count; i++)
            assert_int_equal(memchr(route.tiers, (int)i, route.tier_count) != NULL,
                             holds(&e, &e.tiers[i]) && !is_beaten(&e, &e.tiers[i]));
        for (size_t i = 1; i < route.tier_count; i++)
            assert_true(e.tiers[route.tiers[i - 1]].vram_bytes <=
                        e.tiers[route.tiers[i]].vram_bytes);
    }
}

TEST(a_larger_request_never_becomes_feasible)
{
    uint64_t seed = 3;
    for (int round = 0; round < ROUNDS; round++) {
        struct example e;
        struct route route;
        draw(&e, &seed, false);
        if (route_find(&e.routing, &e.request, &route))
            continue;
        enum resource which = (enum resource)random_below(&seed, RESOURCE_COUNT);
        request_set(&e.request, which,
                    request_get(&e.request, which) + 1 + (int64_t)random_below(&seed, 3));
        assert_false(route_find(&e.routing, &e.request, &route));
    }
}

TEST(the_largest_value_fits_and_one_more_does_not)
{
    uint64_t seed = 4;
    for (int round = 0; round < ROUNDS; round++) {
        struct example e;
        struct route route;
        draw(&e, &seed, round % 2);
        enum resource which = random_below(&seed, 2) ? RESOURCE_MEM : RESOURCE_TIME;
        if (!route_find(&e.routing, &e.request, &route))
            continue;
        int64_t largest = route_largest(&e.routing, &e.request, which);
        assert_true(largest >= request_get(&e.request, which));
        request_set(&e.request, which, MIN(largest, 1000));
        assert_true(route_find(&e.routing, &e.request, &route));
        request_set(&e.request, which, MIN(largest, 1000) + 1);
        assert_int_equal(route_find(&e.routing, &e.request, &route), largest == INT64_MAX);
    }
}

TEST(a_gpu_of_unknown_size_is_the_last_resort)
{
    struct tier tiers[] = {{.cpus = 8, .gpus = 1, .price = 1},
                           {.cpus = 8, .gpus = 1, .vram_bytes = 8 * GIB, .price = 2}};
    struct routing routing = {.site = &(struct site){.tiers = tiers, .tier_count = 2}};
    struct request request = {.cpus = 1, .gpus = 1, .vram_bytes = 8 * GIB};
    struct route route;
    assert_true(route_find(&routing, &request, &route));
    assert_int_equal(route.tiers[0], 1);
    request.vram_bytes++;
    assert_true(route_find(&routing, &request, &route));
    assert_int_equal(route.tiers[0], 0);
}

TESTS(cmocka_unit_test(a_request_is_routed_exactly_when_some_tier_holds_it),
      cmocka_unit_test(the_tiers_are_all_the_cheapest_and_smallest_first),
      cmocka_unit_test(a_larger_request_never_becomes_feasible),
      cmocka_unit_test(the_largest_value_fits_and_one_more_does_not),
      cmocka_unit_test(a_gpu_of_unknown_size_is_the_last_resort))
