#include "base/csv.h"
#include "unit.h"

/* Each record as "LINE:cell|cell ", then the error if there is one. */
static char *read_all(const char *text, size_t length)
{
    AUTO(csv_free) struct csv csv = {.text = text, .length = length, .delimiter = ','};
    AUTO(error_clear) struct error err = {0};
    struct strbuf out = {0};
    while (csv_next(&csv, &err)) {
        strbuf_printf(&out, "%u:", csv.line);
        for (size_t i = 0; i < csv.count; i++)
            strbuf_printf(&out, "%s%c", csv.cells[i], i + 1 < csv.count ? '|' : ' ');
    }
    strbuf_puts(&out, csv.failed ? err.what : "");
    return strbuf_take(&out);
}

TEST(records_are_split_into_cells)
{
    static const struct {
        const char *why, *text, *want;
    } cases[] = {
        {"nothing", "", ""},
        {"every line end", "a\nb\r\nc\rd", "1:a 2:b 3:c 4:d "},
        {"empty cells and lines", "\n,a,\n\n,", "2:|a| 4:| "},
        {"a mark", "\xef\xbb\xbf\"a\"", "1:a "},
        {"lines in a cell", "\"a\r\nb\",c\nd", "1:a\nb|c 3:d "},
        {"quotes as text", "5\" x,\"a\" b", "1:5\" x|\"a\" b "},
        {"an open quote", "a\n\"b\nc", "1:a a quoted cell on line 2 is not closed"},
        {"closed by a later row", "\"a\n\"b\"", "a quoted cell on line 1 is not closed"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(str_free) char *got = read_all(cases[i].text, strlen(cases[i].text));
        if (!str_equal(got, cases[i].want))
            fail_msg("%s: got '%s'", cases[i].why, got);
    }
}

TEST(a_quoted_cell_reads_back)
{
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        AUTO(strbuf_free) struct strbuf cell = {0};
        AUTO(strbuf_free) struct strbuf quoted = {0};
        for (uint64_t left = random_below(&seed, 8); left; left--) {
            char letter = "a \",\n"[random_below(&seed, 5)];
            strbuf_putc(&cell, letter);
            strbuf_add(&quoted, (char[]){letter, letter}, letter == '"' ? 2 : 1);
        }
        AUTO(str_free) char *text = str_printf("\"%s\",z", strbuf_text(&quoted));
        AUTO(str_free) char *want = str_printf("1:%s|z ", strbuf_text(&cell));
        AUTO(str_free) char *got = read_all(text, strlen(text));
        assert_string_equal(got, want);
    }
}

TESTS(cmocka_unit_test(records_are_split_into_cells), cmocka_unit_test(a_quoted_cell_reads_back))
