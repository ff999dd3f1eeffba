#include "unit.h"

#include "base/show.h"
#include "report/progress.h"

static const struct progress sample = {
    .campaign = "analyse-3fa9",
    .total = 50000,
    .counts = {[STATUS_PENDING] = 24968,
               [STATUS_RUNNING] = 32,
               [STATUS_OK] = 24990,
               [STATUS_OUT_OF_MEMORY] = 7,
               [STATUS_ERROR] = 3},
    .mem_in_use_bytes = 12 * GIB,
};

static char *format(const struct progress *progress, size_t columns, bool colour)
{
    struct strbuf out = {0};
    progress_format(&out, progress, 4000, columns, colour);
    return strbuf_take(&out);
}

TEST(the_plain_line_has_everything_but_the_bar)
{
    AUTO(str_free) char *line = format(&sample, 0, false);
    assert_string_equal(line, "analyse-3fa9:  25,000/50,000  24,990 ok, 7 out_of_memory, 3 error, "
                              "32 running  12 GiB in use  1 h 10 min left");
}

static void remove_colour(char *line)
{
    for (char *code; (code = strchr(line, '\033'));) {
        const char *rest = strchr(code, 'm') + 1;
        memmove(code, rest, strlen(rest) + 1);
    }
}

TEST(the_line_fits_every_width_and_colour_takes_no_room)
{
    struct progress waiting = sample;
    waiting.waiting_for = "waiting for room on the disk that holds\033 snug-run";
    for (size_t columns = 1; columns < 200; columns++) {
        for (int held = 0; held < 2; held++) {
            AUTO(str_free) char *plain = format(held ? &waiting : &sample, columns, false);
            AUTO(str_free) char *tinted = format(held ? &waiting : &sample, columns, true);
            remove_colour(tinted);
            assert_string_equal(plain, tinted);
            assert_in_range(strlen(plain), 0, columns);
        }
    }
}

TESTS(cmocka_unit_test(the_plain_line_has_everything_but_the_bar),
      cmocka_unit_test(the_line_fits_every_width_and_colour_takes_no_room))
