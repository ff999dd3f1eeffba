/* Decisions that need more memory, or other devices, than a test can have. */
#include "unit.h"

#include "base/show.h"
#include "policy/cause.h"
#include "policy/halt.h"
#include "policy/retry.h"

static struct tier tiers[] = {
    {"small", .cpus = 8, .gpus = 1, .mem_bytes = 64 * GIB, .vram_bytes = 16 * GIB, .price = 1},
    {"large", .cpus = 8, .gpus = 1, .mem_bytes = 64 * GIB, .vram_bytes = 40 * GIB, .price = 2},
    {"unknown", .cpus = 8, .gpus = 1, .mem_bytes = 64 * GIB, .price = 3},
};

#define MEMORY STATUS_OUT_OF_MEMORY, RESOURCE_MEM
#define DEVICE STATUS_OUT_OF_VRAM, RESOURCE_VRAM

static const struct row {
    const char *why;
    enum status status;
    enum resource which;
    int64_t failed_gib, cap_gib, want_gib;
    enum verb verb;
    const char *flag;
    struct attempt_notes notes;
    int64_t learned_gib, attempts, reserve_gib;
    bool learns;
    double grow;
} rows[] = {
    {"one step, not the cap", MEMORY, 8, 16, 12, NEXT_RETRY, .attempts = 2},
    {"no cap", MEMORY, 8, 0, 12, NEXT_PROPOSE, .flag = "--max-mem 27G"},
    {"at the cap", MEMORY, 32, 32, 48, NEXT_PROPOSE, .flag = "--max-mem 48G"},
    {"two obstacles", MEMORY, 8, 8, 12, NEXT_PROPOSE, "--max-mem 12G --attempts 2", .attempts = 1},
    {"up to the site", MEMORY, 48, 99, 64, .verb = NEXT_RETRY},
    {"past the site", MEMORY, 64, 99, 64, .verb = NEXT_NOTHING},
    {"a known need", MEMORY, 8, 99, 36, NEXT_RETRY, .notes.need_bytes = 32 * GIB},
    {"what was learned", MEMORY, 8, 99, 9, NEXT_RETRY, .learned_gib = 9},
    {"--grow beats it", MEMORY, 8, 99, 16, NEXT_RETRY, .learned_gib = 9, .grow = 2},
    {"a guess grows by a job's reserve", MEMORY, 2, 99, 5, NEXT_RETRY, .reserve_gib = 3,
     .learns = true},
    {"or by a larger step", MEMORY, 8, 99, 12, NEXT_RETRY, .reserve_gib = 3, .learns = true},
    {"a given request does not", MEMORY, 2, 99, 3, NEXT_RETRY, .reserve_gib = 3},
    {"a used worker", MEMORY, 8, 0, 8, NEXT_RETRY, .notes.used_worker = true, .attempts = 1},
    {"a larger share", DEVICE, 4, 99, 6, NEXT_RETRY, .notes = {.device_shared = true}},
    {"then the whole card", DEVICE, 12, 99, 16, NEXT_RETRY, .notes = {.device_shared = true}},
    {"more than it really had", DEVICE, 4, 99, 24, NEXT_RETRY, .notes.device_bytes = 15 * GIB},
    {"no cap on the card", DEVICE, 16, 0, 24, NEXT_PROPOSE, .flag = "--max-vram 40G"},
    {"a card of unknown size is no larger", DEVICE, 40, 99, 40, .verb = NEXT_NOTHING},
};

static void check_row(const struct row *row)
{
    struct request request = {GIB, 3600, .cpus = 2, .gpus = row->which == RESOURCE_VRAM},
                   want = request;
    request_set(&request, row->which, row->failed_gib * GIB);
    request_set(&want, row->which, row->want_gib * GIB);
    struct attempt attempt = {.origin = &(struct origin){0},
                              .notes = &row->notes,
                              .request = &request,
                              .usage.peak_mem_bytes = 100 * MIB,
                              .n = 1,
                              .status = row->status};
    struct caps caps = {row->cap_gib * GIB, 99999, row->cap_gib * GIB, .attempts = row->attempts};
    struct recovery recovery = {.spec = &(struct spec){.grow = row->grow},
                                .caps = &caps,
                                .reserve.mem_bytes = row->reserve_gib * GIB,
                                .learns_mem = row->learns,
                                .site = &(struct site){tiers, .tier_count = ARRAY_LEN(tiers)}};
    struct retry_case task = {.history = &(struct history){.last = &attempt},
                              .learned_mem_bytes = row->learned_gib * GIB};
    AUTO(retry_decision_free) struct decision decision = {0};
    retry_decide(&recovery, &task, &decision);
    if (decision.verb != row->verb || !request_equal(&decision.request, &want) ||
        !str_equal(decision.flag, row->flag))
        fail_msg("%s: %s", row->why, decision.reason);
}

TEST(each_failure_gets_its_next_step)
{
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        check_row(&rows[i]);
}

TEST(a_shard_cannot_spend_what_others_have)
{
    struct budget budget = budget_open(&(struct caps){.budget.amount = {10}}, (struct shard){0, 2});
    assert_int_equal(budget_allows(&budget, &(struct spending){{5}}), BUDGET_YES);
    budget.spent_elsewhere.amount[BUDGET_CORE_HOURS] = 8;
    assert_int_equal(budget_allows(&budget, &(struct spending){{5}}), BUDGET_NO);
    AUTO(str_free) char *flag = budget_flag(&budget, &(struct spending){{4.2}});
    assert_string_equal(flag, "--budget core-hours=13");
}

TEST(one_cause_despite_numbers_paths_and_ids)
{
    uint64_t key =
        cause_key(STATUS_ERROR, "exit 1: no atoms in 'in/a.cif' (ABAVIJ)", "x/ABAVIJ.cif");
    assert_true(key ==
                cause_key(STATUS_ERROR, "exit 2: no atoms in '/b.cif' (two words)", "two words"));
    assert_true(key != cause_key(STATUS_ERROR, "exit 1: no bonds in 'in/a.cif' (a)", "a"));
}

TEST(quick_failures_do_not_halt_while_a_first_task_still_runs)
{
    AUTO(error_clear) struct error why = {0};
    struct halt halt = halt_open(&(struct spec){0}, false);
    for (size_t rank = 1; rank < 100; rank++)
        assert_false(halt_note(
            &halt, &(struct halt_ending){rank < HALT_FIRST_TASKS, "a", "b", STATUS_ERROR}, &why));
    assert_true(halt_note(&halt, &(struct halt_ending){true, "a", "b", STATUS_ERROR}, &why));
}

TESTS(cmocka_unit_test(each_failure_gets_its_next_step),
      cmocka_unit_test(a_shard_cannot_spend_what_others_have),
      cmocka_unit_test(one_cause_despite_numbers_paths_and_ids),
      cmocka_unit_test(quick_failures_do_not_halt_while_a_first_task_still_runs))
