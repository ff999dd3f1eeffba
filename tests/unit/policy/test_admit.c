#include "unit.h"

#include <math.h>

#include "base/show.h"
#include "policy/stretch.h"

static const struct load job = {.tasks = 4, .cpus = 4, .mem_bytes = 1600 * MIB};

TEST(tasks_that_grow_start_one_after_another_unless_there_is_ample_room)
{
    static const struct {
        const char *why;
        int64_t grown_mib, free_mib;
        double elapsed_s, gap_s;
    } cases[] = {
        /* clang-format off */
        {"none grows",                0,    0,    8,    0},
        {"ample room",                50,   800,  8,    0},
        {"room for a few",            300,  800,  8,    1},
        {"long tasks",                300,  800,  8000, 10},
        {"no room to grow",           100,  90,   8,    INFINITY},
        {"half a slot is enough",     1000, 200,  8,    1},
        /* clang-format on */
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct growths growths = {0};
        growths_add(&growths, cases[i].grown_mib * MIB, cases[i].elapsed_s);
        double gap_s = growths_gap_s(&growths, &job, cases[i].free_mib * MIB);
        if (gap_s != cases[i].gap_s)
            fail_msg("%s: %g s", cases[i].why, gap_s);
    }
}

TEST(one_task_that_grew_is_soon_forgotten)
{
    struct growths growths = {0};
    growths_add(&growths, GIB, 8);
    for (int i = 0; i < 32; i++)
        growths_add(&growths, 0, 8);
    assert_true(growths_gap_s(&growths, &job, 400 * MIB) == 0);
}

TEST(a_step_in_a_job_is_small_beside_the_task_or_its_slot)
{
    assert_int_equal(stretch_step_in_job(640 * MIB, &job), 660 * MIB);
    assert_int_equal(stretch_step_in_job(100 * MIB, &job), 100 * MIB + 400 * MIB / 32);
    assert_int_equal(stretch_step_in_job(10 * MIB, &job), 15 * MIB);
}

TESTS(cmocka_unit_test(tasks_that_grow_start_one_after_another_unless_there_is_ample_room),
      cmocka_unit_test(one_task_that_grew_is_soon_forgotten),
      cmocka_unit_test(a_step_in_a_job_is_small_beside_the_task_or_its_slot))
