#include "unit.h"

#include "base/emit.h"
#include "base/json.h"
#include "base/map.h"
#include "base/show.h"
#include "base/text.h"

TEST(any_bytes_survive_json)
{
    static const char alphabet[] = "\\x41\"\n\0\xff\xc3\xa9\xed\xa0\x80{[";
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        char bytes[12];
        size_t length = random_below(&seed, sizeof bytes);
        for (size_t i = 0; i < length; i++)
            bytes[i] = alphabet[random_below(&seed, sizeof alphabet - 1)];
        AUTO(strbuf_free) struct strbuf line = {0}, back = {0};
        AUTO(error_clear) struct error err = {0};
        AUTO(json_free) struct json *root = NULL;
        emit_bytes(&line, NULL, bytes, length);
        assert_true(json_parse(line.data, line.length, &root, &err));
        json_add_bytes(&back, root);
        assert_int_equal(back.length, length);
        assert_memory_equal(strbuf_text(&back), bytes, length);
    }
}

TEST(numbers_are_written_briefly)
{
    AUTO(strbuf_free) struct strbuf out = {0};
    emit_list(&out, NULL);
    emit_double(&out, NULL, 0.0504, 3);
    emit_double(&out, NULL, -12, 3);
    emit_double(&out, NULL, 0, 3);
    emit_int(&out, NULL, INT64_MIN);
    emit_limit(&out, NULL, 0);
    emit_list_end(&out);
    assert_string_equal(out.data, "[0.05,-12,0,-9223372036854775808,null]");
}

TEST(control_characters_never_reach_a_terminal)
{
    AUTO(str_free) char *shown = text_printable("a\x1b[2J\xc2\x9b\xc3\xa9\n");
    assert_string_equal(shown, "a\\x1b[2J\\xc2\\x9b\xc3\xa9\\x0a");
}

TEST(amounts_read_well)
{
    assert_string_equal(show_count(1200345).text, "1,200,345");
    assert_string_equal(show_bytes(1536 * MIB).text, "1.5 GiB");
    assert_string_equal(show_seconds(303).text, "5 min 3 s");
    assert_string_equal(show_size_flag(1536 * MIB).text, "1536M");
    assert_string_equal(show_time_flag(5400).text, "90min");
}

TEST(the_nearest_name_is_a_likely_slip)
{
    struct nearest slip = {.typed = "szie"}, stranger = {.typed = "banana"};
    nearest_offer(&slip, "lines");
    nearest_offer(&slip, "size");
    nearest_offer(&stranger, "size");
    assert_string_equal(slip.best, "size");
    assert_null(stranger.best);
}

TEST(a_map_keeps_the_first_value)
{
    AUTO(strvec_free) struct strvec keys = {0};
    AUTO(map_free) struct map map = {0};
    for (uint32_t i = 0; i < 1000; i++) {
        strvec_take(&keys, str_printf("%u", i));
        assert_int_equal(map_add(&map, keys.items[i], i), i);
    }
    assert_int_equal(map_add(&map, "77", 5), 77);
    assert_int_equal(map_get(&map, "1000"), MAP_MISSING);
}

TESTS(cmocka_unit_test(any_bytes_survive_json), cmocka_unit_test(numbers_are_written_briefly),
      cmocka_unit_test(control_characters_never_reach_a_terminal),
      cmocka_unit_test(amounts_read_well), cmocka_unit_test(the_nearest_name_is_a_likely_slip),
      cmocka_unit_test(a_map_keeps_the_first_value))
