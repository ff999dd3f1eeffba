#include "store_bench.h"

#include "store/outputs.h"
#include "store/streams.h"
#include "store/tasks.h"

static void add_squeezed(struct strbuf *out, const char *line)
{
    for (; *line; line++)
        if (line[0] != ' ' || line[1] != ' ')
            strbuf_putc(out, *line);
    strbuf_putc(out, '\n');
}

static struct strvec format_page(void)
{
    AUTO(strbuf_free) struct strbuf page = {0};
    struct strvec lines = {0};
    assert_true(file_read("docs/format.md", &page, MIB, &(struct error){0}));
    strvec_split(&lines, page.data, '\n');
    return lines;
}

TEST(the_manuals_example_folds_as_it_says)
{
    BENCH(b);
    AUTO(strvec_free) struct strvec lines = format_page();
    AUTO(strbuf_free) struct strbuf want = {0};
    for (char **line = lines.items; *line; line++) {
        const char *fence = *line;
        AUTO(strbuf_free) struct strbuf block = {0};
        if (!str_starts(fence, "```jsonl ") && !str_equal(fence, "```text state"))
            continue;
        while (!str_equal(*++line, "```"))
            add_squeezed(fence[3] == 'j' ? &block : &want, *line);
        if (block.length)
            put_file(&b, fence + strlen("```jsonl "), block.data, block.length);
    }
    reopen(&b);
    assert_true(want.length > 0);
    check_state(b.ledger, want.data);
    assert_int_equal(ledger_warning_count(b.ledger), 0);
    assert_string_equal(ledger_submission_at(b.ledger, 0)->job_id, "88213");
}

TEST(the_manuals_directory_names_hold)
{
    BENCH(b);
    AUTO(strvec_free) struct strvec lines = format_page();
    char **line = lines.items;
    while (!str_equal(*line, "| id | `<task>` |"))
        assert_non_null(*++line);
    for (line += 2; **line; line++) {
        AUTO(strvec_free) struct strvec cells = {0};
        strvec_split(&cells, *line, '`');
        AUTO(place_free) struct place place = outputs_place(b.ledger, cells.items[1], 1);
        assert_string_equal(place.task, cells.items[3]);
    }
}

static void add_random_bytes(struct strbuf *out, uint64_t *seed, size_t least, bool with_nul)
{
    static const char *const pieces[] = {"\\", "x", "4", "1", "\"", "\n", "\xc3\xa9",    "\xff",
                                         "u",  "n", "{", "}", "\1", "/",  ",\"crc\":\"", "\x7f"};
    for (uint64_t left = least + random_below(seed, 12); left; left--) {
        uint64_t pick = random_below(seed, ARRAY_LEN(pieces) + with_nul);
        if (pick == ARRAY_LEN(pieces))
            strbuf_putc(out, '\0');
        else
            strbuf_puts(out, pieces[pick]);
    }
}

TEST(any_bytes_come_back)
{
    BENCH(b);
    struct strbuf ids[300] = {0}, outs[ARRAY_LEN(ids)] = {0};
    uint64_t seed = 1;
    claim(&b, "a");
    for (size_t i = 0; i < ARRAY_LEN(ids); i++) {
        add_random_bytes(&ids[i], &seed, 0, false);
        strbuf_printf(&ids[i], "-%zu", i);
        add_random_bytes(&outs[i], &seed, i % 50 ? 1 : 5000, true);
        struct event start = start_of(ids[i].data, 0), end = end_of(ids[i].data, 0, STATUS_OK);
        start.start.command = (struct strvec){(char *[]){"cat", ids[i].data}, 2};
        end.end.streams[STREAM_STDOUT] = (struct stream){outs[i].data, outs[i].length, false};
        append(&b, start);
        append(&b, end);
    }
    reopen(&b);
    for (size_t i = 0; i < ARRAY_LEN(ids); i++) {
        AUTO(strbuf_free) struct strbuf got = {0};
        const struct history *h = ledger_find(b.ledger, ids[i].data);
        assert_true(streams_tail(b.ledger, h, h->last, STREAM_STDOUT, MIB, &got, &b.err));
        assert_int_equal(got.length, outs[i].length);
        assert_memory_equal(got.data, outs[i].data, got.length);
        assert_string_equal(ledger_start_record(b.ledger, h->last)->start.command.items[1], h->id);
        strbuf_free(&ids[i]);
        strbuf_free(&outs[i]);
    }
}

TEST(an_end_inherits_from_its_start_and_stretch)
{
    BENCH(b);
    claim(&b, "a");
    struct event start = start_of("a", 0), end = end_of("a", 0, STATUS_TIMEOUT);
    start.why = "learned";
    start.start.tier = "small";
    start.start.shrunk = (struct pairs){&(struct pair){"tokens", "4096"}, 1};
    end.end.stamp = (struct stamp){7, INT64_C(1798202012123456789), UINT64_MAX - 1};
    end.end.cost = NAN;
    append(&b, start);
    append(&b, (struct event){.kind = EVENT_STRETCH, .id = "a", .stretch = {3 * GIB, .cpus = 2}});
    append(&b, end);
    append(&b,
           (struct event){.kind = EVENT_DECISION, .id = "a", .decided.decision.reason = "no cap"});
    reopen(&b);
    const struct history *history = ledger_find(b.ledger, "a");
    const struct attempt *last = history->last;
    assert_int_equal(last->request->mem_bytes, 3 * GIB);
    assert_int_equal(last->notes->first.mem_bytes, GIB);
    assert_string_equal(last->notes->why, "learned");
    assert_string_equal(pairs_get(&last->notes->shrunk, "tokens"), "4096");
    assert_string_equal(last->tier, "small");
    assert_memory_equal(&last->stamp, &end.end.stamp, sizeof last->stamp);
    assert_true(isnan(last->cost));
    assert_string_equal(history->decision->reason, "no cap");
}

TEST(the_order_of_reading_does_not_matter)
{
    struct event packs[] = {
        {.kind = EVENT_PACK,
         .pack = {1, (struct packed[]){{"a", .n = 1}, {"b", .n = 1}, {"c", .n = 1}}, .count = 3}},
        {.kind = EVENT_PACK, .pack = {2, (struct packed[]){{"d", .n = 2}}, .count = 1}}};
    struct event for_a = end_of("a", 1, STATUS_OUT_OF_MEMORY), for_b = for_a;
    for_a.end.of_run_number = for_a.end.of_job = 1;
    for_b = for_a;
    for_b.id = "b";
    const struct {
        uint32_t run_number, job;
        struct event events[6];
    } journals[] = {
        {1, 0, {packs[0], for_a, for_b, {.kind = EVENT_JOB_END, .job_end = {1, 1, JOB_CANCELLED}}}},
        {1,
         1,
         {start_of("a", 1), start_of("b", 1), end_of("a", 1, STATUS_INTERRUPTED),
          end_of("b", 1, STATUS_OK)}},
        {2,
         0,
         {end_of("d", 1, STATUS_ERROR), end_of("e", 2, STATUS_OK), packs[1],
          end_of("f", 1, STATUS_OK)}},
        {3,
         0,
         {end_of("e", 1, STATUS_ERROR),
          {.kind = EVENT_REDO, .id = "f", .n = 1},
          {.kind = EVENT_INFEASIBLE, .id = "g", .why = "too large"}}},
    };
    static const enum status want[] = {STATUS_OUT_OF_MEMORY, STATUS_OK, STATUS_CANCELLED,
                                       STATUS_QUEUED,        STATUS_OK, STATUS_PENDING,
                                       STATUS_INFEASIBLE};
    for (uint64_t round = 0, seed = 2; round < 200; round++) {
        BENCH(b);
        size_t next[ARRAY_LEN(journals)] = {0};
        for (int step = 0; step < 200; step++) {
            size_t j = random_below(&seed, ARRAY_LEN(journals));
            if (!journals[j].events[next[j]].kind)
                continue;
            put_record(&b, journals[j].run_number, journals[j].job, &journals[j].events[next[j]++]);
            assert_true(ledger_refresh(b.ledger, &b.err));
        }
        for (size_t i = 0; i < ARRAY_LEN(want); i++)
            assert_string_equal(status_name(status_of(b.ledger, (char[]){(char)('a' + i), 0})),
                                status_name(want[i]));
    }
}

static struct strbuf three_successes(struct bench *b)
{
    claim(b, "a b c");
    append(b, end_of("a", 1, STATUS_OK));
    append(b, end_of("b", 1, STATUS_OK));
    append(b, end_of("c", 1, STATUS_OK));
    reopen(b);
    return get_file(b, "journal/1.jsonl");
}

static size_t line_at(const char *text, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset; i++)
        line += text[i] == '\n';
    return line;
}

TEST(a_torn_or_nul_tail_is_not_yet_written)
{
    BENCH(b);
    AUTO(strbuf_free) struct strbuf whole = three_successes(&b);
    for (size_t cut = 0; cut <= whole.length; cut++) {
        AUTO(ptr_free) char *torn = xcalloc(1, whole.length + 1);
        put_file(&b, "journal/1.jsonl", memcpy(torn, whole.data, cut),
                 cut % 2 ? cut : whole.length);
        reopen(&b);
        for (size_t i = 0; i < 3; i++)
            assert_int_equal(status_of(b.ledger, (char[]){(char)('a' + i), 0}) == STATUS_OK,
                             line_at(whole.data, cut) > i + 2);
        put_file(&b, "journal/1.jsonl", whole.data, whole.length);
        assert_true(ledger_refresh(b.ledger, &b.err));
        check_state(b.ledger, "a ok ok\nb ok ok\nc ok ok\n");
        assert_int_equal(ledger_warning_count(b.ledger), 0);
    }
}

TEST(damage_costs_only_its_own_record)
{
    BENCH(b);
    AUTO(strbuf_free) struct strbuf whole = three_successes(&b);
    for (size_t trial = 0; trial < 3 * (whole.length - 1); trial++) {
        size_t at = trial / 3, line = line_at(whole.data, at);
        char was = whole.data[at], now = (char[]){(char)(was ^ 0x40), '\0', '\n'}[trial % 3];
        if (now == was)
            continue;
        whole.data[at] = now;
        put_file(&b, "journal/1.jsonl", whole.data, whole.length);
        whole.data[at] = was;
        reopen(&b);
        for (size_t i = 0; i < 3; i++)
            assert_int_equal(status_of(b.ledger, (char[]){(char)('a' + i), 0}) == STATUS_OK,
                             line != i + 2 || was == '\n');
        AUTO(str_free) char *place = str_printf("/c/journal/1.jsonl:%zu", line);
        assert_true(ledger_warning_count(b.ledger) &&
                    str_ends(ledger_warning_at(b.ledger, 0)->where, place));
    }
}

TEST(a_hole_that_fills_is_read_again)
{
    BENCH(b);
    AUTO(strbuf_free) struct strbuf whole = three_successes(&b);
    AUTO(str_free) char *holed = str_dup(whole.data);
    memset(strstr(holed, "\"id\":\"b\""), 0, 9);
    put_file(&b, "journal/1.jsonl", holed, whole.length);
    reopen(&b);
    check_state(b.ledger, "a ok ok\nb pending\nc ok ok\n");
    put_file(&b, "journal/1.jsonl", whole.data, whole.length);
    assert_true(ledger_refresh(b.ledger, &b.err));
    check_state(b.ledger, "a ok ok\nb ok ok\nc ok ok\n");
}

TEST(task_lists_merge_in_input_order)
{
    static const struct {
        const char *runs[3], *want;
    } cases[] = {
        {{"b", "a b c"}, "a b c"},     {{"a b c", "c", "a"}, "a b c"},
        {{"a b", "c d"}, "a b c d"},   {{"a c e", "b c d e f"}, "a b c d e f"},
        {{"a b c", "c b a"}, "c b a"}, {{"a b", "b a", "a b"}, "a b"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        BENCH(b);
        AUTO(tasklist_free) struct tasklist tasks = {0};
        AUTO(strbuf_free) struct strbuf got = {0};
        for (size_t run = 0; run < 3 && cases[i].runs[run]; run++)
            claim(&b, cases[i].runs[run]);
        tasks_load(b.ledger, &tasks);
        for (size_t t = 0; t < tasks.count; t++) {
            strbuf_printf(&got, t ? " %s" : "%s", tasks.items[t].id);
            assert_ptr_equal(tasklist_find(&tasks, tasks.items[t].id), &tasks.items[t]);
        }
        assert_string_equal(got.data, cases[i].want);
    }
}

TESTS(cmocka_unit_test(the_manuals_example_folds_as_it_says),
      cmocka_unit_test(the_manuals_directory_names_hold), cmocka_unit_test(any_bytes_come_back),
      cmocka_unit_test(an_end_inherits_from_its_start_and_stretch),
      cmocka_unit_test(the_order_of_reading_does_not_matter),
      cmocka_unit_test(a_torn_or_nul_tail_is_not_yet_written),
      cmocka_unit_test(damage_costs_only_its_own_record),
      cmocka_unit_test(a_hole_that_fills_is_read_again),
      cmocka_unit_test(task_lists_merge_in_input_order))
