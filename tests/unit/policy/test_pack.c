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
    AUTO(ptr_free) struct request_class *classes = pack_classify(items, COUNT, &count);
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

TEST(packs_are_sized_by_what_is_known)
{
    static const struct {
        const char *why;
        int64_t pack_tasks, pack_s, width;
        double typical_s;
        size_t want;
        int64_t want_time_s;
    } cases[] = {
        {"nothing has ended", 0, 0, 0, -1, 1, 660},
        {"long tasks", 0, 0, 0, 90, 1, 660},
        {"short tasks, spread", 0, 0, 0, 1, 32, 660 + 31 * 3},
        {"spread over -j", 0, 0, 10, 1, 100, 660 + 99 * 3},
        {"no job far beyond five minutes", 0, 0, 10, 30, 10, 660 + 9 * 90},
        {"--pack N gets every limit", 3, 0, 0, 1, 3, 1860},
        {"but no more than the tier allows", 50, 0, 0, -1, 50, 7200},
        {"--pack TIME, by the limit", 0, 1800, 0, -1, 3, 1860},
        {"--pack TIME, by what was seen", 0, 1800, 0, 100, 18, 660 + 17 * 300},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct spec spec = {.pack_tasks = cases[i].pack_tasks, .pack_s = cases[i].pack_s};
        struct pack_query query = {.spec = &spec,
                                   .request = {.mem_bytes = GIB, .time_s = 600, .cpus = 1},
                                   .reserve = pack_reserve("slurm"),
                                   .typical_s = cases[i].typical_s,
                                   .waiting = 1000,
                                   .width = cases[i].width,
                                   .max_time_s = 7200};
        size_t size = pack_size(&query);
        struct request job = pack_request(&query, size);
        if (size != cases[i].want || job.time_s != cases[i].want_time_s)
            fail_msg("%s: %zu tasks in %lld s", cases[i].why, size, (long long)job.time_s);
        assert_int_equal(job.mem_bytes, GIB + query.reserve.mem_bytes);
    }
}

TESTS(cmocka_unit_test(a_class_is_at_most_12_percent_above_each_of_its_tasks),
      cmocka_unit_test(packs_are_sized_by_what_is_known))
