#include "unit.h"

#include "base/show.h"
#include "policy/pack.h"

TEST(a_class_is_at_most_12_percent_above_each_of_its_tasks)
{
    enum { COUNT = 5000 };
    uint64_t seed = 6;
    AUTO(ptr_free) struct pack_item *items = xcalloc(COUNT, sizeof *items);
    for (uint32_t i = 0; i < COUNT; i++)
        items[i] = (struct pack_item){
            .request = {.mem_bytes = (int64_t)(1024 + random_below(&seed, 7168)) * MIB,
                        .time_s = (int64_t)random_below(&seed, 2) * 3600,
                        .cpus = 1 + (int32_t)random_below(&seed, 2)},
            .order = i};
    size_t count, covered = 0;
    AUTO(ptr_free) struct request_class *classes = pack_classify(items, COUNT, 12, &count);
    assert_in_range(count, 1, 19 * 4); /* 1.12^19 > 8 */
    for (const struct request_class *class = classes; class < classes + count; class ++) {
        assert_int_equal(class->first, covered);
        for (size_t end = covered + class->count; covered < end; covered++) {
            const struct request *own = &items[covered].request;
            assert_in_range(class->request.mem_bytes, own->mem_bytes, own->mem_bytes * 112 / 100);
            assert_int_equal(class->request.time_s, own->time_s);
            assert_int_equal(class->request.cpus, own->cpus);
        }
    }
    assert_int_equal(covered, COUNT);
}

TESTS(cmocka_unit_test(a_class_is_at_most_12_percent_above_each_of_its_tasks))
