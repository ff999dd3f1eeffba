/* The language, through a sizer with one let, one task and a file system of two files. */
#include "formula/formula.h"

#include <math.h>

#include "policy/size.h"
#include "unit.h"

static char *columns[] = {"Atoms",    "heap", "wall", "model", "empty", "time",
                          "Box Size", "gap",  "seed", "flag",  "n (x)"};
static const char *const cells[] = {"12",   "8G", "2h",  "big",  "", "5",
                                    "-1.5", "NA", "007", "TRUE", "3"};

static bool measure(void *context, const char *path, struct measure what, double *value,
                    struct error *err)
{
    (void)context;
    static const double mate[] = {[MEASURE_SIZE] = 3 * MIB, 40, 10, 1500, 7};
    what.kind = measure_is_bytes(what.kind) ? MEASURE_SIZE : what.kind;
    *value = mate[what.kind] * (str_equal(path, "s_R1.fq") ? 2 : 1);
    return str_starts(path, "s_R") || error_set(err, "no file '%s'", path);
}

enum outcome { GIVES, REFUSED, FAILS }; /* refused with no task in sight, or fails for the task */

/* The value of the first let, or all that the error says. */
static enum outcome evaluate(const struct spec *spec, char **said)
{
    struct tier tier = {.name = "cpu", .cpus = 64, .price = NAN};
    struct site site = {.tiers = &tier, .tier_count = 1};
    struct task task = {.id = "s", .input = "s_R1.fq", .cells = cells};
    struct strvec names = {columns, ARRAY_LEN(columns)};
    struct facts facts = {.measure = measure};
    AUTO(error_clear) struct error err = {0};
    AUTO(sizing_free) struct sizing sizing = {0};
    struct sizer *sizer =
        sizer_open(&(struct sizer_setup){.spec = spec, .columns = &names, .site = &site}, &err);
    enum outcome outcome = sizer ? FAILS : REFUSED;
    if (sizer &&
        sizer_evaluate(sizer, &(struct sizer_query){.task = &task, .facts = &facts}, &sizing, &err))
        outcome = GIVES;
    *said = outcome == GIVES ? str_dup(sizing.values[0].text)
                             : str_printf("%s\n%s", err.what, err.hint ? err.hint : "");
    sizer_close(sizer);
    return outcome;
}

static void expect(const char *formula, enum outcome want, const char *text)
{
    AUTO(spec_free) struct spec spec = {0};
    AUTO(str_free) char *said = NULL;
    settings_set(&spec.lets, "x", formula, "--let");
    enum outcome got = evaluate(&spec, &said);
    if (got != want || !(want == GIVES ? str_equal(said, text) : strstr(said, text) != NULL))
        fail_msg("%.80s: outcome %d: %s", formula, got, said);
}

static void expect_all(const char *const cases[][2], size_t count, enum outcome want)
{
    for (size_t i = 0; i < count; i++)
        expect(cases[i][0], want, cases[i][1]);
}

TEST(formulas_give_their_values)
{
    static const char *const cases[][2] = {
        {"1 + 2 * 3 - 4 / 8", "6.5"},
        {"(1 + 2) * 3", "9"},
        {"10 - 3 - 2", "5"},
        {"2 ^ 3 ^ 2", "512"},
        {"-2 ^ 2", "-4"},
        {"2 ^ -1", "0.5"},
        {"- -3 + +1", "4"},
        {"1e6", "1000000"},
        {"1e20", "100000000000000000000"},
        {"0 * -1", "0"},
        {"0.1 + 0.2", "0.3"},
        {"1 < 2 and not 2 <= 1", "1"},
        {"1 or 0 and 0", "1"},
        {"2 >= 3 or 1 != 1", "0"},
        {"0.1 + 0.2 == 0.3", "1"},
        {"1P + 1B > 1P", "1"},
        {"size > 0", "1"},
        {"(size*3 + 2G) / 1M", "2066"},
        {"size^2 / 1M / 1M", "36"},
        {"sqrt(size * 6M)", "6291456"},
        {"(size^2)^(1/2) + 0", "6291456"},
        {"atoms^2 * 5K", "737280"},
        {"4 GiB / 1 gb", "4"},
        {"1h + size/1M * 10min", "7200"},
        {"size / (1M / 1s) + 1h30m", "5406"},
        {"2-00:00:00 - 01:30:00", "167400"},
        {"min(3, 1, 2) + max(4, 6, 5)", "7"},
        {"max(0, 1G - 8G) / 1G + 1", "1"},
        {"if(1, 0, 1G) / 1M + 1", "1"},
        {"clamp(size/2M, 4, 16)", "4"},
        {"clamp(99, 4, 16)", "16"},
        {"clamp(5, 4, 16)", "5"},
        {"ceil(1.1 * 95000)", "104500"},
        {"floor(1.25 * (8000 + 0.0045 * 7000^2))", "285625"},
        {"ceil((8M + 1B) / 2M)", "5"},
        {"round(2.5) + round(2.4)", "5"},
        {"roundup(size, 4M) / 1M", "8"},
        {"roundup(0.3, 0.1)", "0.3"},
        {"bucket(128, 128, 256)", "128"},
        {"bucket(129, 128, 256)", "256"},
        {"bucket(257, 128, 256)", "257"},
        {"log2(1024) + log(1)", "10"},
        {"if(size > 1G, 1/0, 2)", "2"},
        {"0 and 1/0", "0"},
        {"1 or empty", "1"},
        {"lines + records + residues", "3100"},
        {"count(\"^>\\d\") + count('a', \"s_R2.fq\")", "21"},
        {"size(replace(input,\"_R1\",\"_R2\"))", "3145728"},
        {"replace('a.a', 'a', 'b\\'')", "b'.b'"},
        {"default(size(\"gone\"), 1K)", "1024"},
        {"default(empty * 2, 7)", "7"},
        {"default(atoms, 7)", "12"},
        {"default(gap, 7) + default(gap + 1, 7)", "14"},
        {"default(mem, 1K)", "1024"},
        {"default(clamp(floor((gpu_memory - 1600M) / 1G * 4096), 4096, 131072), 16384)", "16384"},
        {"heap / 1G + wall / 1h", "10"},
        {"ATOMS + col.time + box_size", "15.5"},
        {"col.\"n (x)\"", "3"},
        {"if(model == \"big\", 6G, 3G) / 1G", "6"},
        {"seed == \"007\" and seed == 7", "1"},
        {"seed", "007"},
        {"if(flag, model, \"no\")", "big"},
        {"cpus + gpus", "1"},
    };
    expect_all(cases, ARRAY_LEN(cases), GIVES);
}

TEST(mistakes_are_found_without_a_task)
{
    static const char *const cases[][2] = {
        {"size + 2", "as in 2M or 2G"},
        {"size + 1h", "a size with a time"},
        {"size^2 + 1G", "bytes^2"},
        {"size > 1000", "a size with a plain number"},
        {"if(1, 1G, 1h)", "a size with a time"},
        {"default(size, 4)", "a size with a plain number"},
        {"if(size, 1, 2)", "comparison"},
        {"log(size)", "size / 1M"},
        {"2 ^ size", "exponent"},
        {"\"a\" * 2", "is text"},
        {"size == \"a\"", "is text"},
        {"size(3)", "needs text"},
        {"clamp(size, 8G, 4G)", "lower bound"},
        {"szie", "did you mean 'size'"},
        {"atmos", "did you mean 'Atoms'"},
        {"col.tme", "did you mean 'col.time'"},
        {"zzz", "the names are"},
        {"clmap(1, 2, 3)", "clamp(x, lo, hi)"},
        {"clamp(1, 2)", "2 arguments"},
        {"x + 1", "x -> x"},
        {"size / 2m", "2M for a size, or 2min"},
        {"3size", "unknown unit"},
        {"3 size", "to multiply"},
        {"2 ** 3", "with ^"},
        {"1 && 1", "'and'"},
        {"atoms = 3", "=="},
        {"{size} * 2", "no braces"},
        {"1 < atoms < 3", "do not chain"},
        {"(1 + 2", "ends where"},
        {"1 +", "ends where"},
        {"1)", "bracket"},
        {"min(1,)", "expected a value"},
        {"\"abc", "closing quote"},
        {" ", "empty"},
        {"1e999", "too large"},
        {"default(count(\"(\"), 1)", "bad pattern"},
        {"count(model)", "pattern in quotes"},
        {"10:00", "10min"},
    };
    expect_all(cases, ARRAY_LEN(cases), REFUSED);
}

TEST(what_depends_on_the_task_names_it)
{
    static const char *const cases[][2] = {
        {"empty * 2", "task 's': column 'empty' is empty"},
        {"model * 2", "'big' is text"},
        {"default(model * 2, 1)", "'big' is text"},
        {"heap + atoms", "a size with a plain number"},
        {"1 / (atoms - 12)", "division by zero"},
        {"default(1 / (atoms - 12), 1)", "division by zero"},
        {"sqrt(box_size)", "undefined"},
        {"log(atoms - 12)", "infinite"},
        {"atoms ^ 999", "infinite"},
        {"lines(\"gone\")", "no file 'gone'"},
        {"gpu_memory", "no GPU"},
        {"mem", "no limit"},
    };
    expect_all(cases, ARRAY_LEN(cases), FAILS);
}

static char *repeated(const char *before, size_t times, const char *middle, const char *after)
{
    struct strbuf text = {0};
    for (size_t i = 0; i < times; i++)
        strbuf_puts(&text, before);
    strbuf_puts(&text, middle);
    for (size_t i = 0; i < times; i++)
        strbuf_puts(&text, after);
    return strbuf_take(&text);
}

TEST(each_limit_can_be_reached_but_not_passed)
{
    static const struct {
        const char *before, *middle, *after;
        size_t most;
        const char *gives;
    } cases[] = {
        {"(", "1", ")", FORMULA_MAX_NESTING, "1"},
        {"-", "1", "", FORMULA_MAX_NESTING, "1"},
        {"1^", "1", "", FORMULA_MAX_NESTING, "1"},
        {"ceil(", "1", ")", FORMULA_MAX_NESTING, "1"},
        {"1+", "1", "", FORMULA_MAX_HEIGHT - 1, "1000"},
        {" ", "1", "", FORMULA_MAX_LENGTH - 1, "1"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        for (size_t over = 0; over < 2; over++) {
            AUTO(str_free)
            char *text =
                repeated(cases[i].before, cases[i].most + over, cases[i].middle, cases[i].after);
            expect(text, over ? REFUSED : GIVES, over ? "the limit of" : cases[i].gives);
        }
    }
    AUTO(str_free) char *swelling = repeated("replace(", 40, "'a'", ", 'a', 'aa')");
    expect(swelling, FAILS, "the limit of");
}

/* n0 uses n1 twice, n1 uses n2 twice, and so on: no name may be worked out more than once. */
static enum outcome evaluate_chain(int length, char **said)
{
    AUTO(spec_free) struct spec spec = {0};
    for (int i = 0; i <= length; i++) {
        AUTO(str_free) char *name = str_printf("n%d", i);
        AUTO(str_free) char *text = str_printf("default(n%d, n%d)", i + 1, i + 1);
        settings_set(&spec.lets, name, i < length ? text : "empty", "--let");
    }
    return evaluate(&spec, said);
}

TEST(chains_of_names_are_linear_and_bounded)
{
    AUTO(str_free) char *within = NULL, *beyond = NULL;
    assert_int_equal(evaluate_chain(400, &within), FAILS);
    assert_non_null(strstr(within, "column 'empty' is empty"));
    assert_int_equal(evaluate_chain(900, &beyond), REFUSED);
    assert_non_null(strstr(beyond, "the limit of"));
}

TEST(a_feature_is_written_so_that_a_formula_gives_its_number)
{
    AUTO(spec_free) struct spec spec = {0};
    settings_set(&spec.lets, "x", "size^2 / wall", "--let");
    struct task task = {.id = "s", .input = "s_R1.fq", .cells = cells};
    struct strvec names = {columns, ARRAY_LEN(columns)};
    struct facts facts = {.measure = measure};
    struct sizer *sizer = sizer_open(&(struct sizer_setup){.spec = &spec, .columns = &names}, NULL);
    const struct strvec *features = sizer_feature_names(sizer);
    double values[features->count];
    sizer_features(sizer, &task, &facts, values);
    AUTO(strvec_free) struct strvec written = {0};
    for (size_t i = 0; i < features->count; i++)
        if (!isnan(values[i]))
            strvec_take(&written, sizer_feature_as_number(sizer, i, &task, &facts));
    AUTO(str_free) char *all = strvec_join(&written, ", ");
    assert_string_equal(all, "size/1B, x/1B^2/1s^-1, Atoms, heap/1B, wall/1s, col.time, "
                             "col.\"Box Size\", seed, flag, col.\"n (x)\"");
    expect("(size^2 / wall)/1B^2/1s^-1 > 1", GIVES, "1");
    assert_true(values[0] == 6 * MIB);
    sizer_close(sizer);
}

TESTS(cmocka_unit_test(a_feature_is_written_so_that_a_formula_gives_its_number),
      cmocka_unit_test(formulas_give_their_values),
      cmocka_unit_test(mistakes_are_found_without_a_task),
      cmocka_unit_test(what_depends_on_the_task_names_it),
      cmocka_unit_test(each_limit_can_be_reached_but_not_passed),
      cmocka_unit_test(chains_of_names_are_linear_and_bounded))
