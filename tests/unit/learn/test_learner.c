#include "unit.h"

#include "base/show.h"
#include "learn/learner.h"

/* After 200 tasks with peaks evenly between the two, in MiB, of which x tells nothing. */
static struct prediction pooled_advice(uint64_t least, uint64_t most)
{
    AUTO(learner_free) struct learner *learner = learner_new(&learn_defaults);
    uint64_t seed = 3;
    for (size_t i = 0; i < 200; i++) {
        uint64_t bytes = least * MIB + random_below(&seed, (most - least) * 1024) * KIB;
        learner_add(learner, sample_of(1, (double)bytes, 3), i);
    }
    return learner_least_waste(
        learner,
        &(struct learner_query){.x = 1, .preset = 32 * MIB, .stretches = true, .is_pooled = true});
}

TEST(a_pooled_limit_starts_low_where_peaks_differ_and_its_end_is_foreseen)
{
    struct prediction advice = pooled_advice(100, 900);
    assert_in_range(advice.request / MIB, 100, 200);
    assert_in_range(advice.final.mean / MIB, 460, 570);
    assert_in_range(advice.final.deviation / MIB, 200, 270);
    assert_in_range(advice.final.error / MIB, 10, 45);
    assert_in_range(advice.final.high / MIB, 820, 930);
}

TEST(a_pooled_limit_holds_most_tasks_where_peaks_are_alike)
{
    struct prediction advice = pooled_advice(1000, 1010);
    assert_in_range(advice.request / MIB, 1008, 1020);
    assert_in_range(advice.final.mean / MIB, 1008, 1025);
}

TESTS(cmocka_unit_test(a_pooled_limit_starts_low_where_peaks_differ_and_its_end_is_foreseen),
      cmocka_unit_test(a_pooled_limit_holds_most_tasks_where_peaks_are_alike))
