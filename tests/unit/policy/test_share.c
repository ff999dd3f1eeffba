#include "unit.h"

#include "base/show.h"
#include "policy/share.h"

TEST(the_smallest_gpu_with_room_is_chosen)
{
    static const struct {
        const char *why;
        struct gpu_states gpus;
        struct gpu_request want;
        enum share_availability outlook;
        uint64_t picked;
        int64_t bytes;
    } cases[] = {
#define GPU(gib, ...) {.total_bytes = (gib)*GIB, __VA_ARGS__}
#define BUSY(gib) .granted_bytes = (gib)*GIB, .tasks = 1
#define ONE(gib)                                                                                   \
    {                                                                                              \
        .count = 1, .bytes = (gib)*GIB                                                             \
    }
        {"the smallest card", {{GPU(40), GPU(16, BUSY(4))}, 2}, ONE(8), SHARE_NOW, 2, 8 * GIB},
        {"an idle one", {{GPU(16, BUSY(4)), GPU(16)}, 2}, ONE(8), SHARE_NOW, 2, 8 * GIB},
        {"the tightest", {{GPU(16, BUSY(4)), GPU(16, BUSY(8))}, 2}, ONE(8), SHARE_NOW, 2, 8 * GIB},
        {"the driver's part", {{GPU(16, .others_bytes = GIB)}, 1}, ONE(16), SHARE_NOW, 1, 15 * GIB},
        {"ours", {{GPU(8), GPU(16, BUSY(9))}, 2}, ONE(9), SHARE_AFTER_OURS, 2, 0},
        {"others'", {{GPU(16, .others_bytes = 9 * GIB)}, 1}, ONE(8), SHARE_AFTER_OTHERS, 0, 0},
        {"too large", {{GPU(16), GPU(40, .faulty = true)}, 2}, ONE(17), SHARE_NEVER, 0, 0},
        {"two slices",
         {{GPU(5, .slice = true), GPU(5, .slice = true)}, 2},
         {.count = 2},
         SHARE_NEVER,
         0,
         0},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct gpu_share share;
        enum share_availability outlook = share_choose(&cases[i].gpus, &cases[i].want, &share);
        if (outlook != cases[i].outlook || share.gpus != cases[i].picked ||
            share.bytes != cases[i].bytes)
            fail_msg("%s: outlook %d, cards %d", cases[i].why, outlook, (int)share.gpus);
    }
}

enum { MAX_LIVE = 256, LONGEST_STEPS = 10 };

struct world {
    uint64_t seed;
    struct gpu_states gpus;
    struct gpu_share live[MAX_LIVE];
    int ends_at[MAX_LIVE];
    size_t live_count;
    int now;
};

static struct gpu_request random_want(struct world *world)
{
    return (struct gpu_request){.count = random_below(&world->seed, 4) ? 1 : 2,
                                .bytes = (int64_t)random_below(&world->seed, 12) * GIB,
                                .min_free_percent = 50};
}

static bool try_start(struct world *world, const struct gpu_request *want,
                      const struct gpu_request *ahead)
{
    struct gpu_states rest = world->gpus;
    struct gpu_share share;
    if (ahead)
        share_set_aside(&rest, ahead);
    if (share_choose(&rest, want, &share) != SHARE_NOW)
        return false;
    assert_int_equal(__builtin_popcountll(share.gpus), want->count);
    gpu_states_add(&world->gpus, &share, 1);
    for (size_t i = 0; i < world->gpus.count; i++) {
        const struct gpu_state *gpu = &world->gpus.items[i];
        assert_true(gpu->granted_bytes + gpu->others_bytes <= gpu->total_bytes);
        assert_true(!gpu->taken || gpu->tasks == 1);
    }
    world->live[world->live_count] = share;
    world->ends_at[world->live_count++] =
        world->now + 1 + (int)random_below(&world->seed, LONGEST_STEPS);
    return true;
}

static void step(struct world *world)
{
    world->now++;
    for (size_t i = world->live_count; i-- > 0;) {
        if (world->ends_at[i] > world->now)
            continue;
        gpu_states_add(&world->gpus, &world->live[i], -1);
        world->live[i] = world->live[--world->live_count];
        world->ends_at[i] = world->ends_at[world->live_count];
    }
}

/* An endless stream of other requests tries to pass the first in line. */
TEST(no_gpu_is_overfilled_and_no_request_starves)
{
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct world world = {.seed = seed};
        world.gpus.count = 2 + random_below(&world.seed, 4);
        for (size_t i = 0; i < world.gpus.count; i++)
            world.gpus.items[i] = (struct gpu_state){
                .total_bytes = (16 + 8 * (int64_t)random_below(&world.seed, 2)) * GIB,
                .others_bytes = (int64_t)random_below(&world.seed, 4) * GIB};
        for (int n = 0; n < 50; n++) {
            struct gpu_request first = random_want(&world);
            for (int since = world.now; !try_start(&world, &first, NULL); step(&world)) {
                assert_in_range(world.now - since, 0, 4 * LONGEST_STEPS);
                for (int passers = 0; passers < 8; passers++) {
                    struct gpu_request other = random_want(&world);
                    try_start(&world, &other, &first);
                }
            }
        }
    }
}

TESTS(cmocka_unit_test(the_smallest_gpu_with_room_is_chosen),
      cmocka_unit_test(no_gpu_is_overfilled_and_no_request_starves))
