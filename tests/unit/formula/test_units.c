#include "formula/units.h"

#include "base/show.h"
#include "unit.h"

typedef bool reader(const char *, int64_t *, struct error *);

TEST(every_spelling_is_read)
{
    static const struct {
        reader *read;
        const char *text;
        int64_t want;
    } cases[] = {
        {units_size, "4G", 4 * GIB},
        {units_size, "4g", 4 * GIB},
        {units_size, "4GB", 4 * GIB},
        {units_size, "4gb", 4 * GIB},
        {units_size, "4GiB", 4 * GIB},
        {units_size, "4Gi", 4 * GIB},
        {units_size, " 4 GiB ", 4 * GIB},
        {units_size, "500m", 500 * MIB},
        {units_size, "1.5T", 1536 * GIB},
        {units_size, ".5K", 512},
        {units_size, "1e9B", 1000000000},
        {units_size, "0.1K", 103},
        {units_size, "0", 0},
        {units_size, "None", 0},
        {units_time, "90s", 90},
        {units_time, "30min", 1800},
        {units_time, "30m", 1800},
        {units_time, "2h", 7200},
        {units_time, "1d", 86400},
        {units_time, "1h30min", 5400},
        {units_time, "1h 30m 5s", 5405},
        {units_time, "1m30s", 90},
        {units_time, "2 hours", 7200},
        {units_time, "1.1h", 3960},
        {units_time, "01:30:00", 5400},
        {units_time, "100:00:00", 360000},
        {units_time, "2-00:00:00", 172800},
        {units_time, "1-12:30", 131400},
        {units_time, "500ms", 1},
        {units_time, "none", 0},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(error_clear) struct error err = {0};
        int64_t got = -1;
        if (!cases[i].read(cases[i].text, &got, &err) || got != cases[i].want)
            fail_msg("%s: got %lld, %s", cases[i].text, (long long)got, err.what ? err.what : "");
    }
}

TEST(what_is_ambiguous_or_wrong_is_refused)
{
    static const struct {
        reader *read;
        const char *text, *says[2];
    } cases[] = {
        {units_size, "4000", {"4000M", "4000B"}},
        {units_time, "60", {"60s", "60min"}},
        {units_time, "10:00", {"10min", "10h"}},
        {units_time, "1:30", {"90s", "90min"}},
        {units_size, "10min", {"not a size", "500M"}},
        {units_time, "30M", {"not a time", "30min"}},
        {units_time, "1h30", {"not a time", "1h30min"}},
        {units_time, "30min1h", {"not a time", "1h30min"}},
        {units_size, "4X", {"unknown unit 'X'", "K, M, G"}},
        {units_size, "0x10", {"unknown unit 'x'", "K, M, G"}},
        {units_size, "-1G", {"not a size", "none"}},
        {units_size, "1,5G", {"not a size", "1.5G"}},
        {units_size, "", {"not a size", "none"}},
        {units_size, "0G", {"zero", "none"}},
        {units_size, "1e99G", {"too large", "size"}},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(error_clear) struct error err = {0};
        int64_t got;
        if (cases[i].read(cases[i].text, &got, &err))
            fail_msg("%s was accepted", cases[i].text);
        AUTO(str_free) char *said = str_printf("%s %s", err.what, err.hint ? err.hint : "");
        if (!strstr(said, cases[i].says[0]) || !strstr(said, cases[i].says[1]))
            fail_msg("%s: %s", cases[i].text, said);
    }
}

TESTS(cmocka_unit_test(every_spelling_is_read),
      cmocka_unit_test(what_is_ambiguous_or_wrong_is_refused))
