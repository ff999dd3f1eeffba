#include "unit.h"

#include "input/result.h"
#include "report/value.h"

static char *reread(enum collect format, const char *text)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(result_close) struct result *result = result_open(format, NULL, text, strlen(text), &err);
    if (!result)
        return str_dup(err.what);
    struct strbuf out = {0};
    bool is_list = result_is_list(result);
    strbuf_puts(&out, is_list ? "[" : "");
    for (struct json_span row; result_next(result, &row);) {
        strbuf_puts(&out, out.length > 1 ? "," : "");
        while (value_add_json(&out, &row, NULL))
            continue;
    }
    strbuf_puts(&out, is_list ? "]" : "");
    return strbuf_take(&out);
}

TEST(values_are_unchanged_and_valid)
{
    static const struct {
        enum collect format;
        const char *text, *want;
    } cases[] = {
        {COLLECT_JSON, " {\"b\": 1.50, \"a\": [1E5, -0, -0.0]}\n",
         "{\"b\":1.50,\"a\":[1E5,-0,-0.0]}"},
        {COLLECT_JSON, "[123456789012345678901234567890,-9223372036854775809,1e999]",
         "[123456789012345678901234567890,-9223372036854775809,1e999]"},
        {COLLECT_JSON, "{\"a\\\"12345678901234567890\":\"12345678901234567890\"}",
         "{\"a\\\"12345678901234567890\":\"12345678901234567890\"}"},
        {COLLECT_JSON, "18446744073709551616", "18446744073709551616"},
        {COLLECT_JSON, "[NaN,Infinity,-Infinity,null,true]", "[null,null,null,null,true]"},
        {COLLECT_JSON, "\xef\xbb\xbf{\"a\":1}\r\n\r\n{\n\"a\":2}", "[{\"a\":1},{\"a\":2}]"},
        {COLLECT_JSON, "\"\\\\x41 \\u0000 \\u00e9\"", "\"\\\\x41 \\u0000 \xc3\xa9\""},
        {COLLECT_JSON, "{\"\xff\":\"\xfe\"}", "{\"\\\\xff\":\"\\\\xfe\"}"},
        {COLLECT_JSON, "{\"a\":{},\"b\":[],\"c\":[{},[]]}", "{\"a\":{},\"b\":[],\"c\":[{},[]]}"},
        {COLLECT_JSON, "null", "null"},
        {COLLECT_JSON, "[1., .5, -.25e1, 00.10, 2.e3]", "[1,0.5,-0.25e1,0.10,2e3]"},
        {COLLECT_JSON, "\"a\tb \\/ \\ud800\"", "\"a\\tb / \xef\xbf\xbd\""},
        {COLLECT_JSON, "[\"\\ud836\\udc00\", \"caf\\udce9\", \"\\\\udce9\"]",
         "[\"\xf0\x9d\xa0\x80\",\"caf\\\\xe9\",\"\\\\udce9\"]"},
        {COLLECT_CSV, "a, b,c\r\n007, 1.10,\"x,\"\"y\"\r\n",
         "{\"a\":\"007\",\"b\":1.10,\"c\":\"x,\\\"y\"}"},
        {COLLECT_CSV, "a,a,\n1,2,3\n", "{\"a\":1,\"a_2\":2,\"column3\":3}"},
        {COLLECT_CSV, "\"a\";\"b\"\r\n1,5;2\r\n", "{\"a\":\"1,5\",\"b\":2}"},
        {COLLECT_CSV, "a;b,c\n1;2,3\n", "{\"a;b\":\"1;2\",\"c\":3}"},
        {COLLECT_CSV, "query,hit\n", "[]"},
        {COLLECT_TSV, "n\tm\n1\t\n99999999999999999999\tz",
         "[{\"n\":1,\"m\":\"\"},{\"n\":99999999999999999999,\"m\":\"z\"}]"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(str_free) char *got = reread(cases[i].format, cases[i].text);
        assert_string_equal(got, cases[i].want);
    }
}

TEST(a_bad_result_is_explained)
{
    static const struct {
        enum collect format;
        const char *text, *want;
    } cases[] = {
        {COLLECT_JSON, " \n", "the result is empty"},
        {COLLECT_JSON, "{\"a\":1}\nDone in 3 s\n", "other text at line 2: Done in 3 s"},
        {COLLECT_JSON, "{\"a\": [1, 2", "nothing closes the value that starts at line 1"},
        {COLLECT_JSON, "\n{\"a\": oops}", "in the value at line 2"},
        {COLLECT_JSON, "3 atoms\n", "no object at line 1: 3 atoms"},
        {COLLECT_JSON, "}", "other text"},
        {COLLECT_JSON, "[007]", "a value is expected"},
        {COLLECT_JSON, "[1,]", "a value is expected"},
        {COLLECT_JSON, "{'a': 1}", "a key in double quotes is expected"},
        {COLLECT_JSON, "[\"C:\\data\"]", "a backslash begins no escape"},
        {COLLECT_CSV, "a,b\n1,2\n3\n", "the header has 2 columns, line 3 has 1"},
        {COLLECT_CSV, "1,2\n", "needs a header"},
        {COLLECT_TSV, "no such file\n", "needs a header"},
        {COLLECT_CSV, "a\n\"open\n", "the result is not CSV: "},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(str_free) char *got = reread(cases[i].format, cases[i].text);
        if (!strstr(got, cases[i].want))
            fail_msg("%s: got %s", cases[i].text, got);
    }
}

TEST(errors_become_one_line)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    strbuf_puts(&text, "{\"errors\":{\"rdf\":\"no\\ncell\",\"fine\":null,\"code\":3}}");
    struct error err = {0};
    AUTO(str_free) char *errors = NULL;
    assert_true(result_check(COLLECT_JSON, NULL, "", text.data, text.length, &errors, &err));
    assert_string_equal(errors, "rdf: no cell; code: 3");
}

/* Whatever is accepted is written as JSON that reads back as itself. */
TEST(rewriting_is_stable)
{
    static const char *const pieces[] = {"{",
                                         "}",
                                         "[",
                                         "]",
                                         "\"",
                                         "\"k\":",
                                         ",",
                                         "1",
                                         "-",
                                         "0",
                                         ".",
                                         "e",
                                         "\\",
                                         "NaN",
                                         " ",
                                         "\xff",
                                         "12345678901234567890"};
    uint64_t seed = 1;
    size_t accepted = 0;
    for (int round = 0; round < 20000; round++) {
        AUTO(strbuf_free) struct strbuf text = {0};
        for (uint64_t n = 1 + random_below(&seed, 6); n; n--)
            strbuf_puts(&text, pieces[random_below(&seed, ARRAY_LEN(pieces))]);
        AUTO(str_free) char *first = reread(COLLECT_JSON, text.data);
        if (str_starts(first, "the result"))
            continue;
        AUTO(str_free) char *second = reread(COLLECT_JSON, first);
        assert_string_equal(first, second);
        accepted++;
    }
    assert_true(accepted > 500);
}

TESTS(cmocka_unit_test(values_are_unchanged_and_valid), cmocka_unit_test(a_bad_result_is_explained),
      cmocka_unit_test(errors_become_one_line), cmocka_unit_test(rewriting_is_stable))
