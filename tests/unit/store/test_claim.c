#include "store_bench.h"

#include "base/clock.h"
#include "store/claim.h"
#include "store/streams.h"

TEST(only_overlapping_shards_are_refused)
{
    static const struct {
        struct shard first, second;
        bool allowed;
    } cases[] = {{{0, 0}, {0, 1}, false},
                 {{0, 2}, {1, 2}, true},
                 {{1, 2}, {1, 2}, false},
                 {{0, 2}, {1, 4}, false},
                 {{0, 2}, {0, 0}, false}};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        BENCH(b);
        AUTO(bench_leave) struct bench other = bench_beside(&b);
        assert_true(claim_shard(&b, "a", cases[i].first));
        assert_int_equal(claim_shard(&other, "a", cases[i].second), cases[i].allowed);
        assert_int_equal(other.err.code, cases[i].allowed ? 0 : EBUSY);
        assert_int_equal(journal_tick(b.journal, &b.err), JOURNAL_QUIET);
        reopen(&b);
        assert_true(other.journal || claim_shard(&other, "a", cases[i].second));
    }
}

TEST(a_job_is_claimed_once_or_revoked)
{
    BENCH(b);
    claim(&b, "a b");
    append(&b, (struct event){.kind = EVENT_SUBMIT, .submit = {1, 2, "name", .on = "slurm"}});
    append(&b, (struct event){.kind = EVENT_PACK,
                              .pack = {1, &(struct packed){.id = "a", .n = 1}, .count = 1}});
    append(&b, (struct event){.kind = EVENT_PACK,
                              .pack = {2, &(struct packed){.id = "b", .n = 1}, .count = 1}});
    check_state(b.ledger, "a queued\nb queued\n");
    AUTO(bench_leave) struct bench job = {.ledger = ledger_open_for_job(b.dir, "c", 1, &b.err)};
    AUTO(bench_leave) struct bench copy = {.ledger = ledger_open_for_job(b.dir, "c", 1, &b.err)};
    job.journal = claim_job(job.ledger, 1, 1, &(struct header){.job_id = "7_0"}, &job.err);
    struct event end = end_of("a", 1, STATUS_INTERRUPTED);
    end.end.streams[STREAM_STDERR] = (struct stream){"bye", 3, false};
    append(&job, start_of("a", 1));
    append(&job, end);
    assert_true(claim_revoke_job(b.ledger, ledger_job(b.ledger, 1, 1), false, &b.err));
    assert_true(claim_revoke_job(b.ledger, ledger_job(b.ledger, 1, 2), false, &b.err));
    assert_true(ledger_job(b.ledger, 1, 1)->begun && !ledger_job(b.ledger, 1, 2)->begun);
    for (uint32_t m = 1; m <= 2; m++) {
        assert_null(claim_job(copy.ledger, 1, m, &(struct header){0}, &copy.err));
        assert_int_equal(copy.err.code, EEXIST);
    }
    append(&b, end_of("a", 1, STATUS_CANCELLED));
    reopen(&b);
    check_state(b.ledger, "a cancelled cancelled\nb pending\n");
    AUTO(strbuf_free) struct strbuf log = {0};
    const struct history *h = ledger_find(b.ledger, "a");
    assert_true(streams_tail(b.ledger, h, h->last, STREAM_STDERR, 2, &log, &b.err));
    assert_string_equal(log.data, "ye");
    assert_string_equal(h->last->origin->job_id, "7_0");
    assert_non_null(ledger_start_record(b.ledger, h->last));
}

static enum liveness answer(void *context, const struct job_ref *job)
{
    assert_true(str_equal(job->scheduler, "pbs") && str_equal(job->id, "7"));
    return *(enum liveness *)context;
}

static bool decline_to_wait(void *context, const struct writer *other, double left_s)
{
    *(bool *)context = other->origin.run_number == 1 && left_s > 0;
    return false;
}

TEST(over_takes_evidence)
{
    enum outcome { TAKES_OVER, REFUSED, WAITS };
    static const struct {
        const char *why, *host, *boot;
        int later_ticks, other_namespace;
        enum liveness job;
        double silent_s;
        enum outcome want;
    } cases[] = {
        {"its process lives", .job = LIVENESS_OVER, .want = REFUSED},
        {"the host was renamed", .host = "x", .want = REFUSED},
        {"another process has its id", .later_ticks = 1, .want = TAKES_OVER},
        {"its machine restarted", .boot = "x", .want = TAKES_OVER},
        {"another container", .other_namespace = 1, .want = WAITS},
        {"a failed query, and an old date", "x", "x", .silent_s = 1e6, .want = WAITS},
        {"its job is gone", "x", "x", .job = LIVENESS_OVER, .want = TAKES_OVER},
        {"its job lives", "x", "x", .job = LIVENESS_LIVE, .want = REFUSED},
        {"its job may have outlived it", "x", "x", .job = LIVENESS_LIVE, 1e3, .want = WAITS},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        BENCH(b);
        AUTO(strbuf_free) struct strbuf line = {0};
        ((struct process *)ledger_self(b.ledger))->machine = "ours"; /* a container has none */
        struct event first = {.kind = EVENT_HEADER,
                              .at_s = clock_wall_s() - cases[i].silent_s,
                              .header = {.inside = "pbs", .job_id = "7"}};
        struct process *other = &first.header.process;
        *other = *ledger_self(b.ledger);
        other->host = cases[i].host ? cases[i].host : other->host;
        other->boot = cases[i].boot ? cases[i].boot : other->boot;
        other->start_ticks += cases[i].later_ticks;
        other->pid_namespace += cases[i].other_namespace;
        record_add(&line, &first);
        put_file(&b, "journal/1.jsonl", line.data, line.length);
        bool waited = false;
        struct claim claim = {.tasks = &(struct tasklist){0},
                              .jobs = {.ask = answer, .context = (void *)&cases[i].job},
                              .waiting = decline_to_wait,
                              .context = &waited};
        b.journal = claim_run(b.ledger, &claim, &b.err);
        if ((b.journal ? TAKES_OVER : waited ? WAITS : REFUSED) != cases[i].want)
            fail_msg("%s", cases[i].why);
    }
}

TEST(the_ledger_keeps_its_own_copy_of_the_settings)
{
    BENCH(b);
    char settings[] = "{\"retries\":3}";
    struct claim claim = {.header.settings = settings, .tasks = &(struct tasklist){0}};
    b.journal = claim_run(b.ledger, &claim, &b.err);
    assert_non_null(b.journal);
    memset(settings, 0, sizeof settings);
    assert_string_equal(ledger_latest(b.ledger)->settings, "{\"retries\":3}");
}

TESTS(cmocka_unit_test(the_ledger_keeps_its_own_copy_of_the_settings),
      cmocka_unit_test(only_overlapping_shards_are_refused),
      cmocka_unit_test(a_job_is_claimed_once_or_revoked), cmocka_unit_test(over_takes_evidence))
