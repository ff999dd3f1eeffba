#include "unit.h"

#include "base/show.h"
#include "policy/stretch.h"

TEST(a_task_waits_for_memory_only_while_that_is_safe_and_cheaper_than_a_retry)
{
    static const struct {
        const char *why;
        int64_t in_use_mib, free_mib;
        bool others_run;
        double paused_s, worked_s, spare_s;
        bool pauses;
    } cases[] = {
        /* clang-format off */
        {"the job is full",                  410, 0,   true,  0,   1,   100, true},
        {"there is room for a step",         410, 99,  true,  0,   1,   100, false},
        {"a step would take the last of it", 410, 70,  true,  0,   1,   100, true},
        {"nobody will give any back",        410, 0,   false, 0,   1,   100, false},
        {"it holds what others may use",     440, 0,   true,  0,   1,   100, false},
        {"it holds only what is free",       440, 40,  true,  0,   1,   100, true},
        {"others have used up the reserve",  410, -30, true,  0,   1,   100, false},
        {"a retry has become cheaper",       410, 0,   true,  31,  1,   100, false},
        {"much work would be lost",          410, 0,   true,  500, 600, 100, true},
        {"the job's end would cut it off",   410, 0,   true,  0,   1,   0,   false},
        /* clang-format on */
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct pause_case task = {.limit_bytes = 400 * MIB,
                                  .in_use_bytes = cases[i].in_use_mib * MIB,
                                  .wanted_bytes = 800 * MIB,
                                  .free_bytes = cases[i].free_mib * MIB,
                                  .reserve_bytes = 64 * MIB,
                                  .others_run = cases[i].others_run,
                                  .paused_s = cases[i].paused_s,
                                  .worked_s = cases[i].worked_s,
                                  .spare_s = cases[i].spare_s};
        if (stretch_should_pause(&task) != cases[i].pauses)
            fail_msg("%s", cases[i].why);
    }
}

TESTS(cmocka_unit_test(a_task_waits_for_memory_only_while_that_is_safe_and_cheaper_than_a_retry))
