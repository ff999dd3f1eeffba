#include "unit.h"

#include "allocation/provision.h"
#include "base/show.h"

static const struct tier plain = {.cpus = 64, .mem_bytes = 256 * GIB};
static const struct tier whole = {.cpus = 64, .mem_bytes = 256 * GIB, .whole_node = true};
static const struct tier at_least_8 = {.cpus = 64, .mem_bytes = 256 * GIB, .least.cpus = 8};
static const struct tier per_core = {.cpus = 64, .mem_bytes = 256 * GIB, .mem_per_cpu_bytes = GIB};
static const struct tier gpu_node = {
    .cpus = 64, .mem_bytes = 256 * GIB, .gpus = 4, .vram_bytes = 80 * GIB};
static const struct reserve reserve = {64 * MIB, 60};

static struct demand demand_of(size_t tasks, double each_s)
{
    return (struct demand){.largest = {.mem_bytes = GIB, .time_s = 3600, .cpus = 1},
                           .mean_bytes = GIB,
                           .tasks = tasks,
                           .run_tasks = tasks,
                           .each_s = each_s};
}

TEST(jobs_are_sized_by_the_work_and_the_site)
{
    static const struct {
        const char *why;
        const struct tier *tier;
        size_t tasks;
        double each_s;
        struct spec spec;
        int64_t vram_bytes;
        size_t jobs, slots;
        int32_t cpus;
        int64_t window_s;
    } cases[] = {
        /* clang-format off */
        {"a few tasks",           &plain,      16,    -1,   {0},                       0,        16,  0,  1,  0},
        {"nothing is known",      &plain,      5000,  -1,   {0},                       0,        4,   4,  4,  600},
        {"little work",           &plain,      200,   1,    {0},                       0,        2,   4,  4,  120},
        {"much work",             &plain,      99999, 60,   {0},                       0,        64,  32, 32, 3600},
        {"long tasks",            &plain,      900,   200,  {0},                       0,        900, 0,  1,  0},
        {"--pack 1",              &whole,      50,    1,    {.pack_tasks = 1},         0,        50,  0,  1,  0},
        {"--pack N",              &plain,      120,   1,    {.pack_tasks = 40},        0,        3,   4,  4,  27},
        {"--pack TIME",           &plain,      120,   -1,   {.pack_s = 900},           0,        4,   4,  4,  900},
        {"--allocation",          &plain,      3,     -1,   {.allocation.cpus = 10},   0,        1,   10, 10, 600},
        {"too small a fixed one", &plain,      99,    1,    {.allocation.time_s = 99}, 0,        99,  0,  1,  0},
        {"whole nodes",           &whole,      128,   2000, {0},                       0,        2,   64, 64, 3000},
        {"a smallest job",        &at_least_8, 8,     -1,   {0},                       0,        1,   8,  8,  600},
        {"cores for the memory",  &per_core,   5000,  -1,   {0},                       0,        4,   5,  5,  600},
        {"a shared card",         &gpu_node,      7,     -1,   {0},                       10 * GIB, 1,   7,  7,  600},
        /* clang-format on */
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct demand demand = demand_of(cases[i].tasks, cases[i].each_s);
        demand.largest.vram_bytes = cases[i].vram_bytes;
        demand.largest.gpus = cases[i].vram_bytes > 0;
        struct provision_rules rules = {&cases[i].spec, cases[i].tier, reserve, .max_jobs = 10000,
                                        .max_slots = SIZE_MAX};
        struct provision made = provision_make(&demand, &rules);
        if (made.jobs != cases[i].jobs || made.slots != cases[i].slots ||
            made.request.cpus != cases[i].cpus || made.request.gpus != demand.largest.gpus ||
            made.request.time_s != 3660 + cases[i].window_s)
            fail_msg("%s: %zu jobs of %u slots, %d cores and %lld s", cases[i].why, made.jobs,
                     made.slots, made.request.cpus, (long long)made.request.time_s);
    }
}

TEST(a_shared_job_holds_its_largest_task_and_keeps_to_the_limits)
{
    const struct tier *tiers[] = {&plain, &whole, &at_least_8, &per_core};
    uint64_t seed = 14;
    for (int i = 0; i < 5000; i++) {
        struct spec spec = {.pack_tasks = random_below(&seed, 4) ? 0 : 9};
        struct demand demand =
            demand_of(1 + random_below(&seed, 3000), (double)random_below(&seed, 300) - 30);
        demand.largest.cpus = 1 + (int32_t)random_below(&seed, 20);
        demand.largest.mem_bytes = (int64_t)(1 + random_below(&seed, 60000)) * MIB;
        demand.mean_bytes = demand.largest.mem_bytes / (int64_t)(1 + random_below(&seed, 4));
        struct provision_rules rules = {&spec,
                                        tiers[random_below(&seed, 4)],
                                        reserve,
                                        4000,
                                        1 + random_below(&seed, 99),
                                        1 + random_below(&seed, 99),
                                        (unsigned)random_below(&seed, 3)};
        struct provision made = provision_make(&demand, &rules);
        assert_in_range(made.jobs, 1, rules.max_jobs);
        assert_in_range(made.request.cpus, demand.largest.cpus, rules.tier->cpus);
        assert_in_range(made.request.mem_bytes, demand.largest.mem_bytes + reserve.mem_bytes,
                        rules.tier->mem_bytes);
        assert_in_range(made.request.time_s, 3660, rules.max_time_s);
        assert_in_range(made.slots * (made.is_fed ? made.jobs : 1), 0, rules.max_slots);
    }
}

/* Of 300 MiB on average, from a first limit of 50. */
static struct demand growing_demand(double each_s, int64_t deviation_mib)
{
    struct demand demand = demand_of(5000, each_s);
    demand.largest.mem_bytes = 50 * MIB;
    demand.mean_bytes = 300 * MIB;
    demand.growth_bytes = 250 * MIB;
    demand.deviation_bytes = deviation_mib * MIB;
    demand.running_jobs = 4;
    return demand;
}

TEST(tasks_that_differ_pool_their_memory_in_wider_jobs)
{
    static const struct tier small = {.cpus = 4, .mem_bytes = 256 * GIB};
    static const struct {
        const char *why;
        const struct tier *tier;
        double each_s;
        int64_t deviation_mib, high_mib;
        uint32_t slots;
        int64_t mem_mib; /* less the reserve */
    } cases[] = {
        /* clang-format off */
        {"alike",                     &plain, 0.3, 20,  340,  4,  4 * 300 + 20},
        {"different",                 &plain, 0.3, 136, 500,  9,  9 * 300 + 204},
        {"very different",            &plain, 0.3, 400, 900,  16, 16 * 300 + 800},
        {"on small nodes",            &small, 0.3, 136, 500,  4,  4 * 300 + 136},
        {"too long to retry cheaply", &small, 90,  100, 500,  4,  4 * 300 + 160},
        {"some need more than that",  &small, 0.3, 400, 2000, 4,  2000},
        /* clang-format on */
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct demand demand = growing_demand(cases[i].each_s, cases[i].deviation_mib);
        demand.high_bytes = cases[i].high_mib * MIB;
        struct provision_rules rules = {&(struct spec){0}, cases[i].tier, reserve, .max_jobs = 100,
                                        .max_slots = SIZE_MAX};
        struct provision made = provision_make(&demand, &rules);
        int64_t mem_mib = (made.request.mem_bytes - reserve.mem_bytes) / MIB;
        if (made.slots != cases[i].slots || mem_mib != cases[i].mem_mib)
            fail_msg("%s: %u slots and %lld MiB", cases[i].why, made.slots, (long long)mem_mib);
    }
}

TEST(a_job_is_of_the_wrong_size_only_beyond_the_error_of_the_mean)
{
    struct provision_rules rules = {&(struct spec){0}, &plain, .reserve = reserve};
    struct demand demand = growing_demand(3, 0);
    demand.error_bytes = 50 * MIB;
    static const int64_t has_and_needed_mib[][2] = {
        {532, 1064}, {1064, 1064}, {1400, 1400}, {2928, 1464}};
    for (size_t i = 0; i < ARRAY_LEN(has_and_needed_mib); i++) {
        const int64_t *mib = has_and_needed_mib[i];
        struct submit job = {.request = {.mem_bytes = mib[0] * MIB, .cpus = 4}, .slots = 4};
        assert_int_equal(provision_needed_share(&job, &demand, &rules) * (double)mib[0], mib[1]);
    }
}

TEST(a_job_of_the_wrong_size_is_replaced_once_that_pays)
{
    static const struct {
        const char *why;
        struct replacement job; /* share, age_s, left_s, each_s, queued_s, ... */
        bool replaced;
    } cases[] = {
        /* clang-format off */
        {"the right size",                   {0.95, 9000, 9000, 10, 0,   true,  false}, false},
        {"a little loose, and young",        {0.85, 60,   9000, 10, 5,   true,  false}, false},
        {"a little loose for long",          {0.85, 200,  9000, 10, 5,   true,  false}, true},
        {"a little loose, in a slow queue",  {0.85, 200,  9000, 10, 100, true,  false}, false},
        {"a little loose, near the end",     {0.85, 200,  60,   10, 5,   true,  false}, false},
        {"loose",                            {0.7,  10,   9000, 10, 5,   true,  false}, true},
        {"tight",                            {1.5,  10,   9000, 10, 5,   true,  false}, true},
        {"a little tight",                   {1.2,  200,  9000, 10, 5,   true,  false}, false},
        {"the same, for tasks that grow",    {1.2,  200,  9000, 10, 5,   true,  true},  true},
        {"far too tight, in a slow queue",   {2,    10,   9000, 10, 100, true,  false}, true},
        {"loose, and only just begun",       {0.5,  1,    9000, 10, 5,   true,  false}, false},
        {"done before another would start",  {0.5,  60,   100,  10, 200, true,  false}, false},
        {"sized for the cap",                {0.1,  10,   100,  10, 200, true,  false}, true},
        {"the same, with one turn left",     {0.1,  10,   10,   10, 200, false, false}, false},
        /* clang-format on */
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (provision_should_replace(&cases[i].job) != cases[i].replaced)
            fail_msg("%s", cases[i].why);
}

TESTS(cmocka_unit_test(a_job_of_the_wrong_size_is_replaced_once_that_pays),
      cmocka_unit_test(tasks_that_differ_pool_their_memory_in_wider_jobs),
      cmocka_unit_test(a_job_is_of_the_wrong_size_only_beyond_the_error_of_the_mean),
      cmocka_unit_test(jobs_are_sized_by_the_work_and_the_site),
      cmocka_unit_test(a_shared_job_holds_its_largest_task_and_keeps_to_the_limits))
