#include <math.h>
#include <signal.h>

#include "memory_file.h"
#include "settings/campaigns.h"
#include "settings/name.h"
#include "settings/option.h"
#include "settings/site_file.h"
#include "settings/spec_json.h"
#include "unit.h"

/* The spec of a command line whose words are separated by |. */
static void spec_of(const char *line, struct spec *spec)
{
    AUTO(strvec_free) struct strvec argv = {0};
    AUTO(error_clear) struct error err = {0};
    AUTO(invocation_free) struct invocation call = {0};
    AUTO(campaigns_close) struct campaigns *campaigns = NULL;
    strvec_split(&argv, "snug|run", '|');
    strvec_split(&argv, line, '|');
    if (args_parse((int)argv.count, argv.items, &call, &err))
        campaigns = campaigns_open(&call, &err);
    if (!campaigns)
        fail_msg("%s: %s", line, err.what);
    campaigns_spec(campaigns, 0, false, spec);
}

static char *json_of(const struct spec *spec, enum spec_detail detail)
{
    struct strbuf out = {0};
    spec_json_write(&out, NULL, spec, detail);
    return strbuf_take(&out);
}

static void spec_from(const char *text, struct spec *spec)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(json_free) struct json *root = NULL;
    assert_true(json_parse(text, strlen(text), &root, &err) && spec_json_read(root, spec, &err));
}

#define EVERY_OPTION                                                                               \
    "in\xff\\x41|--dirs|--list|l|-0|--table|t|--id|c|--vary|v=1,2|-d|d|--name|n|-j3|--on|pbs|"     \
    "--site|s|--shard|2/5|--mem|size*2|--time|auto|--cpus|2|--gpus|1|--vram|3G|--let|a=1|"         \
    "--ranks|4|--nodes|2|"                                                                         \
    "--probe|p=wc {}|--probe-time|5s|--env|TOKEN=hunter2|--cd-out|--quiet|-k|--tag|--require|a>0|" \
    "--spill|1G|--infeasible|skip|--max-mem|2G|--max-time|none|--max-vram|4G|--attempts|7|"        \
    "--grow|1.1|--budget|cost=0.30000000000000004|--shrink|a=1|--no-stretch|--rules|r|--expect|e|" \
    "--check|true|--collect|csv:r.csv|--stall|1min|--checkpoint|*.ck|--checkpoint-check|true|"     \
    "--chunk|64M|"                                                                                 \
    "--warn|SIGusr1@2min|--retry-failed|--only|x*|--after|m|--canary|2|--halt|never|--worker|"     \
    "--recycle|9|--merge-every|0|--queue|q|-A|acct|-P|proj|--select|k=v|--pack|1h|"                \
    "--submit-arg|--quiet|--setup|env.sh|--detach|--shell|sh|--table-columns|a,b|--collect-"       \
    "columns|c"

TEST(every_option_is_recorded_and_reads_back)
{
    static const char *const lines[] = {
        EVERY_OPTION "|--rerun|--|cmd|{}|:::|w||-j", EVERY_OPTION "|--keep-results|--python|f.py:g",
        EVERY_OPTION "|--rerun-stale|--withdraw-unlisted|--depends|ref|--writes|log|--image|i.sif|"
                     "--allocation|cpus=4|--retries|2|--delay|0.2s|--on-end|true|--|cmd"};
    AUTO(strbuf_free) struct strbuf all = {0};
    for (size_t i = 0; i < ARRAY_LEN(lines); i++) {
        AUTO(spec_free) struct spec spec = {0};
        AUTO(spec_free) struct spec back = {0};
        spec_of(lines[i], &spec);
        AUTO(str_free) char *text = json_of(&spec, SPEC_WHOLE);
        spec_from(text, &back);
        AUTO(str_free) char *again = json_of(&back, SPEC_WHOLE);
        assert_string_equal(again, text);
        strbuf_puts(&all, text);

        assert_true(strvec_has(&back.inputs, "in\xff\\x41"));
        assert_string_equal(back.request[RESOURCE_MEM].where, "--mem");
        assert_true(strvec_has(&back.submit_args, "--quiet"));
        assert_true(back.caps.budget.amount[BUDGET_COST] == 0.1 + 0.2 && back.grow == 1.1);
        assert_true(back.caps.budget.amount[BUDGET_GPU_HOURS] == CAP_UNSET);
        assert_true(back.caps.mem_bytes == 2 * GIB && back.caps.time_s == 0 && back.caps.jobs == 3);
        assert_true(back.shard.index == 2 && back.shard.count == 5 && str_equal(back.on, "pbs"));
        assert_true(back.warn_signal == SIGUSR1 && back.warn_s == 120 && back.pack_s == 3600);
        assert_true(back.collect == COLLECT_CSV && back.halt == HALT_NEVER);
        assert_int_equal(back.words.count, i ? 0 : 3);
    }
    /* Options that cannot stand beside those above. */
    static const char *const others[] = {
        "--gather|g|--partial|--|cmd", "in|--batch|2|--by|{//}|--|cmd",
        "in|--on|kubernetes|--image|i|--volume|v|--namespace|n|--context|c|--|cmd"};
    for (size_t i = 0; i < ARRAY_LEN(others); i++) {
        AUTO(spec_free) struct spec spec = {0};
        spec_of(others[i], &spec);
        AUTO(str_free) char *text = json_of(&spec, SPEC_WHOLE);
        strbuf_puts(&all, text);
    }
    for (struct option_walk w = {0}; option_next_key(&w);) {
        AUTO(str_free) char *member = str_printf("\"%s\":", w.row->key);
        if (!strstr(strbuf_text(&all), member))
            fail_msg("'%s' is not recorded, or not in this test", w.row->key);
    }
}

TEST(public_record_names_variables_without_their_values)
{
    AUTO(spec_free) struct spec spec = {0};
    AUTO(spec_free) struct spec back = {0};
    spec_of("--env|TOKEN=hunter2|--|cmd", &spec);
    AUTO(str_free) char *text = json_of(&spec, SPEC_PUBLIC);
    assert_null(strstr(text, "hunter2"));
    spec_from(text, &back);
    assert_string_equal(settings_find(&back.env, "TOKEN")->text, "");
}

TEST(no_command_has_two_options_of_one_spelling)
{
    for (struct option_walk a = {0}; option_next(&a);)
        for (struct option_walk b = a; option_next(&b);)
            if ((a.row->commands & b.row->commands) &&
                (str_equal(a.row->key, b.row->key) ||
                 (a.row->letter && a.row->letter == b.row->letter)))
                fail_msg("'%s' and '%s' clash", a.row->key, b.row->key);
}

TEST(the_default_name_is_the_programs_or_its_scripts)
{
    static const struct {
        const char *line, *stem;
    } cases[] = {
        {"--|/opt/bin/analyse|{}", "analyse"},
        {"--|python3.12|-u|-W|ignore|lib/fit.py|{}", "fit.py"},
        {"--|python|-m|pkg.tool", "pkg.tool"},
        {"--|python3|-c|print(1)", "python3"},
        {"--|python3|{}", "python3"},
        {"--|env|A=1|Rscript|--vanilla|m.R", "m.R"},
        {"--|java|-Xmx{mem_mb}m|-jar|picard.jar", "picard.jar"},
        {"--|bash|-ec|x {}", "bash"},
        {"--|sh|job.sh", "job.sh"},
        {"--|N=1 align {} > {out}/a", "align"},
        {"--|shasum|{}", "shasum"},
        {"--|{}", "command"},
        {"--|./.hidden tool\n|x", "hiddentool"},
        {"--python|lib/an.py:go", "an.py"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(spec_free) struct spec spec = {0};
        AUTO(error_clear) struct error err = {0};
        spec_of(cases[i].line, &spec);
        AUTO(str_free) char *stem = str_ndup(spec.name, strlen(spec.name) - strlen("-01234567"));
        if (!str_equal(stem, cases[i].stem) || !name_check(spec.name, &err))
            fail_msg("%s: got %s", cases[i].line, spec.name);
    }
}

/* Users' run directories are found by it. */
TEST(default_name_never_changes_and_follows_only_the_command)
{
    AUTO(spec_free) struct spec one = {0};
    AUTO(spec_free) struct spec same = {0};
    AUTO(spec_free) struct spec other = {0};
    spec_of("a|--|echo|x|y", &one);
    spec_of("--mem|1G|--|echo|x|y|:::|b", &same);
    spec_of("a|--|echo|x y", &other);
    assert_string_equal(one.name, "echo-18c20022");
    assert_string_equal(same.name, one.name);
    assert_string_not_equal(other.name, one.name);
}

static char *random_text(uint64_t *seed, size_t serial)
{
    static const char *const pieces[] = {"a", "007", "no", " ", "#", ": ", "\"", "\\",   "'",
                                         "[", "{",   "é",  "*", "&", "\t", "-",  "🙂", "\x1b"};
    struct strbuf text = {0};
    for (uint64_t n = random_below(seed, 4); n > 0; n--)
        strbuf_puts(&text, pieces[random_below(seed, ARRAY_LEN(pieces))]);
    strbuf_printf(&text, "%03zu", serial);
    return strbuf_take(&text);
}

TEST(a_written_site_reads_back)
{
    uint64_t seed = 1;
    AUTO(site_free) struct site site = {0};
    bool guessed[200];
    for (size_t i = 0; i < ARRAY_LEN(guessed); i++) {
        struct tier *tier = ARRAY_PUSH(site.tiers, site.tier_count);
        *tier = (struct tier){.name = random_text(&seed, i),
                              .cpus = 1 + (int32_t)random_below(&seed, 256),
                              .gpus = (int32_t)random_below(&seed, 3),
                              .mem_bytes = 1 + (int64_t)random_below(&seed, 4000 * GIB),
                              .max_time_s = (int64_t)random_below(&seed, 3) * 4321,
                              .price = i % 3 ? (double)random_below(&seed, 9999) / 7 : NAN,
                              .nodes = random_text(&seed, i)};
        tier->vram_bytes = tier->gpus * (int64_t)random_below(&seed, 3) * 23034 * MIB;
        pairs_set(&tier->select, "model", "007");
        guessed[i] = i % 2;
    }
    AUTO(strbuf_free) struct strbuf text = {0};
    AUTO(error_clear) struct error err = {0};
    AUTO(document_free) struct document document = {0};
    AUTO(site_free) struct site back = {0};
    site_file_write(&text, &site, guessed);
    assert_non_null(strstr(strbuf_text(&text), "confirm"));
    if (!document_read(&document, memory_file(text.data, text.length), &err) ||
        !site_file_parse(&document, &back, &err))
        fail_msg("%s: %s", err.where, err.what);
    assert_int_equal(back.tier_count, site.tier_count);
    for (size_t i = 0; i < back.tier_count; i++) {
        const struct tier *a = &site.tiers[i], *b = &back.tiers[i];
        assert_string_equal(a->name, b->name);
        assert_string_equal(a->nodes, b->nodes);
        assert_string_equal(pairs_get(&b->select, "model"), "007");
        assert_true(a->cpus == b->cpus && a->gpus == b->gpus && a->mem_bytes == b->mem_bytes);
        assert_true(a->vram_bytes == b->vram_bytes && a->max_time_s == b->max_time_s);
        assert_true(isnan(a->price) ? isnan(b->price) : a->price == b->price);
    }
}

TESTS(cmocka_unit_test(every_option_is_recorded_and_reads_back),
      cmocka_unit_test(public_record_names_variables_without_their_values),
      cmocka_unit_test(no_command_has_two_options_of_one_spelling),
      cmocka_unit_test(the_default_name_is_the_programs_or_its_scripts),
      cmocka_unit_test(default_name_never_changes_and_follows_only_the_command),
      cmocka_unit_test(a_written_site_reads_back))
