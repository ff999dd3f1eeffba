/* The reader of tables, on generated text. */
#include "unit.h"

#include "input/delimited.h"

#define PICK(seed, choices) (choices)[random_below(seed, ARRAY_LEN(choices))]

/* The rows, with '/' after each cell and a line end after each row; NULL if the text is refused. */
static char *read_rows(const char *text, const struct layout_options *options)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(strbuf_free) struct strbuf rows = {0};
    AUTO(delimited_close)
    struct delimited *table = delimited_open(text, strlen(text), options, &err);
    for (const struct csv *row; table && (row = delimited_next(table, &err));) {
        for (size_t i = 0; i < row->count; i++)
            strbuf_printf(&rows, "%s/", row->cells[i]);
        strbuf_putc(&rows, '\n');
    }
    assert_true(table || err.what);
    return err.what ? NULL : strbuf_take(&rows);
}

/* Appends rows that have a name, a number and a file. */
static void add_body(uint64_t *seed, char delimiter, struct strbuf *text, struct strbuf *want)
{
    static const char *const names[] = {"liver", "S1", "S2", "wt_a", "7", "control"};
    static const char *const numbers[] = {"1", "20", "0.5", "1e-9", "2024"};
    for (uint64_t n = 1 + random_below(seed, 4); n; n--) {
        const char *name = PICK(seed, names), *number = PICK(seed, numbers);
        strbuf_printf(text, "%s%c%s%ca.fq\n", name, delimiter, number, delimiter);
        strbuf_printf(want, "%s/%s/a.fq/\n", name, number);
    }
}

TEST(a_table_gives_its_rows_alone_or_is_refused)
{
    static const char *const above[] = {"",
                                        "",
                                        "Mice\n",
                                        "My mice\n\n",
                                        "# one, two\n",
                                        "#by hand\n",
                                        "Loading a, b\n",
                                        "Project X|March|2024\n",
                                        "[Header]\n[Data]\n"};
    static const char *const headers[] = {"sample|dose|reads\n",
                                          "#animal|mg|scan\n",
                                          "# a|b|c\n",
                                          "animal|mg|scan\n",
                                          "id|x1|R1\n#q2:types|numeric|path\n",
                                          ""};
    static const char delimiters[] = {',', '\t', ';', ' '};
    uint64_t seed = 1;
    size_t accepted = 0;
    for (int round = 0; round < 4000; round++) {
        AUTO(strbuf_free) struct strbuf text = {0};
        AUTO(strbuf_free) struct strbuf want = {0};
        char delimiter = PICK(&seed, delimiters);
        const char *title = PICK(&seed, above), *header = PICK(&seed, headers);
        /* Such a title is a header to anyone: as wide as the rows, or one word above phrases. */
        if (!*header && (strchr(title, '|') || (delimiter == ' ' && str_equal(title, "Mice\n"))))
            continue;
        strbuf_printf(&text, "%s%s", title, header);
        for (char *bar; (bar = strchr(strbuf_text(&text), '|'));)
            *bar = delimiter;
        add_body(&seed, delimiter, &text, &want);
        struct layout_options options = {.flag = "--flag", .promised = round % 2 ? ',' : '\0'};
        AUTO(str_free) char *got = read_rows(text.data, &options);
        if (got && !str_equal(got, want.data))
            fail_msg("%s\nwas read (as output: %d) as\n%s", text.data, round % 2, got);
        accepted += got != NULL;
    }
    assert_true(accepted > 2000);
}

TEST(any_text_is_read_or_refused_with_a_cause)
{
    static const char *const pieces[] = {
        "\n", "\n", "\n", "\r",   ",",  ",",          "\t",     ";",       "|",
        " ",  " ",  "\"", "#",    "# ", "# Fields: ", "[Data]", "sep=",    "id",
        "a",  "b",  "1",  "a.fq", "-",  "---",        "int",    "\xc2\xa0"};
    static const char *const columns[] = {NULL, NULL, "a", "a,b"};
    static const char promised[] = {'\0', ',', '\t'};
    uint64_t seed = 2;
    size_t accepted = 0;
    for (int round = 0; round < 20000; round++) {
        AUTO(strbuf_free) struct strbuf text = {0};
        for (uint64_t n = random_below(&seed, 20); n; n--)
            strbuf_puts(&text, PICK(&seed, pieces));
        struct layout_options options = {PICK(&seed, columns), "--flag", PICK(&seed, promised)};
        AUTO(str_free) char *got = read_rows(strbuf_text(&text), &options);
        accepted += got != NULL;
    }
    assert_true(accepted > 2000);
}

TESTS(cmocka_unit_test(a_table_gives_its_rows_alone_or_is_refused),
      cmocka_unit_test(any_text_is_read_or_refused_with_a_cause))
