/* Chunks between a coordinator and a job, through real files.
 * With arguments it is one side of that race, for a test on two NFS clients. */
#include "../store/store_bench.h"

#include <sys/wait.h>
#include <time.h>

#include "agent/chunk_source.h"

enum { RACED_CHUNKS = 100 };

/* Chunk `number` of job 1.1, with one attempt for each letter. */
static void publish(const struct rundir *rundir, uint32_t number, const char *letters, bool more)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(tasklist_free) struct tasklist tasks = {0};
    struct attempt_spec specs[8], *attempts[8];
    for (const char *at = letters; *at; at++)
        tasklist_add(&tasks, &(struct task){.id = (char[]){*at, '\0'}, .size_bytes = 7});
    for (size_t i = 0; i < tasks.count; i++) {
        specs[i] = (struct attempt_spec){&tasks.items[i], .n = number, .ceiling.time_s = 60};
        attempts[i] = &specs[i];
    }
    struct chunk chunk = {.job = 1, .more = more, .attempts = attempts, .count = tasks.count};
    assert_true(
        number ? chunks_offer(rundir, (struct chunk_address){1, 1, number}, &tasks, &chunk, &err)
               : chunks_write(rundir, 1, &tasks, &chunk, 1, &err));
}

static enum chunk_claim revoke_chunk(const struct rundir *rundir, uint32_t number)
{
    AUTO(error_clear) struct error err = {0};
    return chunks_revoke(rundir, (struct chunk_address){1, 1, number}, &err);
}

static struct event pack_of(uint32_t job, uint32_t chunk, struct packed *task)
{
    return (struct event){.kind = EVENT_PACK, .pack = {job, task, 1, .chunk = chunk}};
}

static struct attempt_spec *take(struct source source, enum supply wanted)
{
    struct attempt_spec *attempt = NULL;
    assert_int_equal(source.ops->take(source.context, &attempt), wanted);
    return attempt;
}

TEST(a_job_takes_its_chunks_in_order_less_those_revoked)
{
    BENCH(b);
    claim(&b, "a b c d");
    publish(ledger_rundir(b.ledger), 0, "a", true);
    struct own_job job = {1, 1, 1, 1, .ledger = b.ledger};
    AUTO(chunk_source_close) struct chunk_source *chunks = chunk_source_open(&job, NULL, &b.err);
    struct source source = chunk_source_get(chunks);
    const struct attempt_spec *first = take(source, SUPPLY_READY);
    assert_true(str_equal(first->task->id, "a") && first->task->size_bytes == 7);
    assert_int_equal(first->ceiling.time_s, 60);
    take(source, SUPPLY_LATER);

    publish(ledger_rundir(b.ledger), 1, "b", true);
    assert_int_equal(revoke_chunk(ledger_rundir(b.ledger), 1), CLAIM_WON);
    assert_int_equal(revoke_chunk(ledger_rundir(b.ledger), 1), CLAIM_WON);
    assert_int_equal(revoke_chunk(ledger_rundir(b.ledger), 2),
                     CLAIM_WON); /* recorded, never written */
    publish(ledger_rundir(b.ledger), 3, "cd", false);
    assert_string_equal(take(source, SUPPLY_READY)->task->id, "c");
    assert_int_equal(revoke_chunk(ledger_rundir(b.ledger), 3), CLAIM_LOST);
    assert_string_equal(take(source, SUPPLY_READY)->task->id, "d");
    take(source, SUPPLY_NONE);
}

TEST(an_attempt_that_a_job_leaves_is_free_while_the_job_goes_on)
{
    BENCH(b);
    claim(&b, "a");
    struct packed task = {.id = "a", .n = 1};
    append(&b, (struct event){.kind = EVENT_SUBMIT, .submit = {1, 2, "name", .on = "slurm"}});
    append(&b, pack_of(1, 0, &task));
    publish(ledger_rundir(b.ledger), 0, "a", true);
    AUTO(ledger_free) struct ledger *own = ledger_open_for_job(b.dir, "c", 1, &b.err);
    struct own_job job = {1, 1, 1, 1, .ledger = own};
    AUTO(session_free) struct session *session = session_new(NULL, NULL);
    AUTO(chunk_source_close) struct chunk_source *chunks = chunk_source_open(&job, session, &b.err);
    session_begin(session, own_job_claim(&job, (struct header){0}, &b.err));
    struct source source = chunk_source_get(chunks);
    check_state(b.ledger, "a queued\n");
    source.ops->leave(source.context, take(source, SUPPLY_READY));
    assert_true(ledger_refresh(b.ledger, &b.err));
    check_state(b.ledger, "a pending\n");

    /* The last record that gives it to a job stands, whichever job has the higher number. */
    append(&b, pack_of(2, 0, &task));
    append(&b, (struct event){.kind = EVENT_RELEASE, .pack.job = 2});
    append(&b, pack_of(1, 1, &task));
    reopen(&b);
    check_state(b.ledger, "a queued\n");
    session_end(session);
}

static void pause_ms(long ms)
{
    nanosleep(&(struct timespec){.tv_nsec = ms * 1000000}, NULL);
}

/* Offers chunks and soon revokes each. Prints the number of each that it won back. */
static void race_as_coordinator(const struct rundir *rundir, FILE *out)
{
    for (uint32_t number = 1; number <= RACED_CHUNKS; number++) {
        publish(rundir, number, "a", true);
        pause_ms(number % 10 * (number % 10));
        if (revoke_chunk(rundir, number) == CLAIM_WON)
            fprintf(out, "%u\n", number);
    }
    publish(rundir, RACED_CHUNKS + 1, "", false);
}

/* Prints the number of each chunk that it got. */
static void race_as_job(struct ledger *ledger, FILE *out)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(session_free) struct session *session = session_new(NULL, NULL);
    struct own_job job = {1, 1, 1, 1, .ledger = ledger};
    AUTO(chunk_source_close) struct chunk_source *chunks = chunk_source_open(&job, session, &err);
    struct source source = chunk_source_get(chunks);
    struct attempt_spec *attempt;
    for (enum supply got; (got = source.ops->take(source.context, &attempt)) != SUPPLY_NONE;) {
        assert_false(session_is_stopping(session));
        if (got == SUPPLY_READY)
            fprintf(out, "%u\n", attempt->n);
        else
            pause_ms(1);
    }
}

TEST(a_chunk_that_is_revoked_as_it_is_claimed_goes_to_one_side)
{
    BENCH(b);
    claim(&b, "a");
    publish(ledger_rundir(b.ledger), 0, "", true);
    AUTO(stream_close) FILE *won = tmpfile();
    setvbuf(won, NULL, _IOLBF, 0);
    assert_int_equal(fcntl(fileno(won), F_SETFL, O_APPEND), 0);
    pid_t job = fork();
    if (job == 0) {
        race_as_job(b.ledger, won);
        _exit(0);
    }
    race_as_coordinator(ledger_rundir(b.ledger), won);
    assert_int_equal(waitpid(job, NULL, 0), job);
    int times[RACED_CHUNKS + 1] = {0};
    rewind(won);
    for (char line[16]; fgets(line, sizeof line, won);)
        times[strtoul(line, NULL, 10)]++;
    for (int number = 1; number <= RACED_CHUNKS; number++)
        assert_int_equal(times[number], 1);
}

/* `side` is "first", which must come before the others, "job" or "coordinator". */
static int run_side(const char *side, const char *dir)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(ledger_free) struct ledger *ledger = ledger_open(dir, "c", &err);
    assert_true(ledger && rundir_attach(ledger_rundir(ledger), true, &err));
    if (str_equal(side, "first"))
        publish(ledger_rundir(ledger), 0, "", true);
    else if (str_equal(side, "job"))
        race_as_job(ledger, stdout);
    else
        race_as_coordinator(ledger_rundir(ledger), stdout);
    return 0;
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_takes_its_chunks_in_order_less_those_revoked),
        cmocka_unit_test(an_attempt_that_a_job_leaves_is_free_while_the_job_goes_on),
        cmocka_unit_test(a_chunk_that_is_revoked_as_it_is_claimed_goes_to_one_side),
    };
    return argc == 3 ? run_side(argv[1], argv[2]) : cmocka_run_group_tests(tests, NULL, NULL);
}
