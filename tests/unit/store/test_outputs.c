#include "store_bench.h"

#include "store/outputs.h"

static void check_names(const struct ledger *ledger, const struct strvec *ids, struct pairs *given)
{
    for (size_t i = 0; i < ids->count; i++) {
        AUTO(place_free) struct place place = outputs_place(ledger, ids->items[i], 1);
        AUTO(str_free) char *name = path_join(place.task, "");
        assert_false(str_starts(name, "../") || strstr(name, "/../"));
        for (const struct pair *other = given->items; other < given->items + given->count; other++)
            if (str_equal(other->name, ids->items[i]))
                assert_string_equal(other->value, name);
            else if (str_starts(other->value, name) || str_starts(name, other->value))
                fail_msg("'%s' and '%s' nest", other->name, ids->items[i]);
        pairs_set(given, ids->items[i], name);
    }
}

TEST(directories_never_nest_and_never_change)
{
    static const char *const parts[] = {"a", "a", "a", "b", "b", "1", "a%2Fb", "a%00", "..", ""};
    for (uint64_t round = 0, seed = 3; round < 25; round++) {
        BENCH(b);
        AUTO(pairs_free) struct pairs given = {0};
        for (int run = 0; run < 4; run++) {
            AUTO(strbuf_free) struct strbuf text = {0};
            AUTO(strvec_free) struct strvec ids = {0};
            for (int part = 0; part < 14; part++)
                strbuf_printf(&text, "%s%c", parts[random_below(&seed, ARRAY_LEN(parts))],
                              " /"[random_below(&seed, 2)]);
            claim(&b, text.data);
            strvec_split(&ids, text.data, ' ');
            check_names(b.ledger, &ids, &given);
        }
    }
}

static void succeed_unpublished(struct bench *b, uint32_t n, const char *file)
{
    AUTO(place_free) struct place place = outputs_place(b->ledger, "d/a", n);
    AUTO(str_free) char *path = str_printf("attempts/d/a/%u/out/%s", n, file);
    struct event start = start_of("d/a", n);
    start.start.has_out = true;
    assert_true(outputs_prepare(&place, true, &b->err));
    append(b, start);
    put_file(b, path, "x", 1);
    assert_true(outputs_sync(&place, &b->err));
    append(b, end_of("d/a", n, STATUS_OK));
}

TEST(a_later_run_finishes_the_rename)
{
    BENCH(b);
    claim(&b, "d/a");
    succeed_unpublished(&b, 1, "old");
    claim(&b, "d/a");
    assert_true(outputs_recover(b.ledger, (struct shard){0}, &b.err));
    assert_true(exists(&b, "out/d/a/old"));
    succeed_unpublished(&b, 2, "new");
    claim(&b, "d/a");
    assert_true(outputs_recover(b.ledger, (struct shard){0}, &b.err));
    assert_true(exists(&b, "out/d/a/new"));
    assert_false(exists(&b, "out/d/a/old") || exists(&b, "attempts/d/a"));
}

TEST(an_attempt_that_was_followed_cannot_publish)
{
    BENCH(b);
    claim(&b, "a");
    AUTO(place_free) struct place lost = outputs_place(b.ledger, "a", 1);
    AUTO(place_free) struct place next = outputs_place(b.ledger, "a", 2);
    put_file(&b, "attempts/a/1/out/half", "x", 1);
    assert_true(outputs_prepare(&next, true, &b.err));
    put_file(&b, "attempts/a/1/out/rest", "x", 1);
    assert_false(outputs_publish(&lost, &b.err));
    assert_true(exists(&b, "attempts/a/1/partial/half") && !exists(&b, "out/a"));
}

TESTS(cmocka_unit_test(directories_never_nest_and_never_change),
      cmocka_unit_test(a_later_run_finishes_the_rename),
      cmocka_unit_test(an_attempt_that_was_followed_cannot_publish))
