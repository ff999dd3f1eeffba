/* The real coordinator, claims and journals against a simulated scheduler, in simulated time.
 * With a number of tasks as its argument, this is a benchmark instead. */
#include "unit.h"

#include <fcntl.h>
#include <math.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/show.h"
#include "coordinator/cluster.h"
#include "os/atomic_file.h"
#include "os/safe_path.h"
#include "policy/pack.h"
#include "store/record.h"

enum fault {
    NO_FAULT,
    NODE_DIES,
    CALLED_DEAD,  /* the scheduler gives it up, and it goes on writing */
    FILES_LATE,   /* it is listed as completed 30 s before its last records show */
    KILLED_EARLY, /* before it could claim its pack */
    KILLED_FOR_MEMORY,
    PREEMPTED,
    REQUEUED,  /* killed, and started again under the same id */
    FORGOTTEN, /* while it waits */
    FAULT_COUNT,
};

struct scenario {
    size_t tasks, cores, queue_size, array_size;
    int64_t width, pack_tasks;
    double task_s;
    double step_s; /* the least time between two steps, each of which opens every live journal */
    uint64_t seed, fault_one_in;
    bool accounting;
};

struct sim_array {
    const struct submission *record;
    uint32_t id, running;
};

struct sim_job {
    struct sim_array *array;
    uint32_t index, assignment;
    enum job_phase phase; /* as the scheduler sees it */
    enum job_outcome word;
    enum fault fault;
    bool working, second_copy; /* as it really is */
    double visible_s, next_s, beat_s, ended_s;
};

struct sim {
    struct scheduler scheduler;
    size_t calls;
    struct scenario scenario;
    struct stage stage;
    struct sim_job *jobs;
    size_t job_count, job_room, live, working, most_live, most_working, submitted, faults;
    struct arena arrays;
    uint8_t *successes, *under_way;
    int journals_fd;
    uint32_t next_id;
    double now_s, outage_until_s, coordinator_cpu_s;
    bool outage_is_silent;
};

static double cpu_s(void)
{
    return clock_read_s(CLOCK_THREAD_CPUTIME_ID);
}

static bool chance(struct sim *sim, uint64_t one_in)
{
    return sim->scenario.fault_one_in && random_below(&sim->scenario.seed, one_in) == 0;
}

static void add_jobs(struct sim *sim, const struct job_spec *order, double delay_s)
{
    const struct ledger *ledger = sim->stage.plan.ledger;
    struct sim_array *array = arena_alloc(&sim->arrays, sizeof *array);
    array->record = ledger->submissions[ledger->submission_count - 1];
    assert_string_equal(array->record->submit.name, order->name); /* recorded before it is sent */
    sim->next_id = sim->next_id % 50 + 1;                         /* ids are soon used again */
    array->id = sim->next_id;
    if (sim->job_count + order->count > sim->job_room)
        sim->jobs = xrealloc(sim->jobs, sim->job_room = 2 * (sim->job_count + order->count),
                             sizeof *sim->jobs);
    for (uint32_t i = 0; i < order->count; i++)
        sim->jobs[sim->job_count++] =
            (struct sim_job){.array = array, .index = i, .visible_s = sim->now_s + delay_s};
    if (chance(sim, 20))
        for (uint32_t i = 1; i <= order->count; i++)
            sim->jobs[sim->job_count - i].fault = FORGOTTEN;
    sim->live += order->count;
    sim->submitted += order->count;
}

static enum submit_result submit(struct scheduler *self, const struct job_spec *order, char **id,
                                 struct error *err)
{
    struct sim *sim = (struct sim *)self;
    sim->calls++;
    error_write_what(err, "simulated");
    if (sim->now_s < sim->outage_until_s && !sim->outage_is_silent)
        return SUBMIT_DOWN;
    if (order->count > sim->scenario.array_size)
        return SUBMIT_TOO_LONG;
    if (sim->live + order->count > sim->scenario.queue_size)
        return SUBMIT_FULL;
    if (chance(sim, 10)) {
        if (chance(sim, 2))
            add_jobs(sim, order, (double)random_below(&sim->scenario.seed, 100));
        return SUBMIT_UNCERTAIN;
    }
    add_jobs(sim, order, 0);
    *id = str_printf("%u", sim->next_id);
    error_clear(err);
    return SUBMIT_ACCEPTED;
}

static void add_rows(const struct sim *sim, bool ended, struct job_rows *rows)
{
    for (const struct sim_job *job = sim->jobs; job < sim->jobs + sim->job_count; job++) {
        if (job->visible_s > sim->now_s || (job->phase == JOB_ENDED) != ended)
            continue;
        struct job_row *row = job_rows_add(rows);
        row->id = str_printf("%u", job->array->id);
        row->index = (int32_t)job->index;
        row->name = str_dup(job->array->record->submit.name);
        row->phase = job->phase;
        row->outcome = job->word;
        row->ran_again = job->second_copy;
        row->host = job->phase == JOB_PENDING ? NULL : str_printf("n%u", job->index % 500);
    }
}

static bool list(struct scheduler *self, struct job_rows *rows, struct error *err)
{
    struct sim *sim = (struct sim *)self;
    sim->calls++;
    if (sim->now_s >= sim->outage_until_s)
        add_rows(sim, false, rows);
    if (sim->now_s >= sim->outage_until_s && !sim->scenario.accounting)
        add_rows(sim, true, rows);
    return sim->now_s >= sim->outage_until_s || sim->outage_is_silent || error_set(err, "down");
}

static bool recall(struct scheduler *self, const struct strvec *ids, struct job_rows *rows,
                   struct error *err)
{
    struct sim *sim = (struct sim *)self;
    sim->calls += (ids->count + 499) / 500;
    if (sim->scenario.accounting && sim->now_s >= sim->outage_until_s)
        add_rows(sim, true, rows);
    return sim->now_s >= sim->outage_until_s || error_set(err, "down");
}

static bool cancel(struct scheduler *self, const struct strvec *ids, struct error *err)
{
    (void)self, (void)err;
    fail_msg("no job here should be cancelled, but %zu were", ids->count);
    return false;
}

/* The site's limits are hidden, so they must be learned. */
static bool describe(struct scheduler *self, const struct spec *spec, struct site *site,
                     struct site_limits *limits, struct error *err)
{
    (void)spec, (void)site, (void)limits;
    ((struct sim *)self)->calls++;
    return error_set(err, "hidden");
}

static char *split_id(const char *job_id, int32_t *index)
{
    return scheduler_find("slurm")->split_id(job_id, index);
}

static const struct scheduler_ops sim_ops = {.name = "slurm",
                                             .title = "Slurm",
                                             .split_id = split_id,
                                             .submit = submit,
                                             .list = list,
                                             .recall = recall,
                                             .cancel = cancel,
                                             .describe = describe};

static const struct job *record_of(const struct sim_job *job)
{
    return job->array->record->jobs[job->index];
}

static char *journal_name(const struct sim_job *job)
{
    return str_printf("%s.jsonl", record_of(job)->writer.stem);
}

static void write_record(struct sim *sim, struct sim_job *job, struct event event)
{
    AUTO(str_free) char *name = journal_name(job);
    AUTO(fd_close) int fd = safe_file(sim->journals_fd, name, O_WRONLY | O_APPEND, 0);
    AUTO(strbuf_free) struct strbuf line = {0};
    event.at_s = sim->now_s + 1;
    record_add(&line, &event);
    assert_true(fd_write_all(fd, line.data, line.length));
    job->beat_s = sim->now_s + 30;
}

static bool claim_journal(struct sim *sim, struct sim_job *job)
{
    AUTO(str_free) char *name = journal_name(job);
    AUTO(strbuf_free) struct strbuf line = {0};
    record_add(&line, &(struct event){.kind = EVENT_HEADER, .at_s = sim->now_s + 1});
    return atomic_file_claim(sim->journals_fd, name, &line);
}

static void leave_queue(struct sim *sim, struct sim_job *job, enum job_outcome word)
{
    if (job->phase == JOB_ENDED)
        return;
    job->array->running -= job->phase == JOB_ACTIVE;
    job->phase = JOB_ENDED;
    job->word = word;
    job->ended_s = sim->now_s;
    sim->live--;
}

static size_t task_of(const struct sim_job *job)
{
    return strtoul(record_of(job)->chunks->assignments[job->assignment].history->id, NULL, 10);
}

static void start_task(struct sim *sim, struct sim_job *job)
{
    const struct assignment *assignment = &record_of(job)->chunks->assignments[job->assignment];
    struct request request = job->array->record->submit.request;
    request.mem_bytes -= sim->stage.def.reserve.mem_bytes;
    if (sim->under_way[task_of(job)]++ || sim->successes[task_of(job)])
        fail_msg("task %s runs twice, at %.0f s", assignment->history->id, sim->now_s);
    write_record(sim, job,
                 (struct event){.kind = EVENT_START,
                                .id = assignment->history->id,
                                .n = assignment->n,
                                .start.request = request});
    job->next_s = sim->now_s + sim->scenario.task_s *
                                   (0.5 + (double)random_below(&sim->scenario.seed, 100) / 100);
    if (!job->fault && assignment->n < 3 && chance(sim, sim->scenario.fault_one_in)) {
        job->fault = (enum fault)(1 + random_below(&sim->scenario.seed, FAULT_COUNT - 1));
        sim->faults++;
    }
    if (job->fault == CALLED_DEAD)
        leave_queue(sim, job, JOB_NODE_FAILED);
}

static void begin(struct sim *sim, struct sim_job *job)
{
    job->phase = JOB_ACTIVE;
    job->array->running++;
    if (chance(sim, sim->scenario.fault_one_in * FAULT_COUNT) || !claim_journal(sim, job)) {
        leave_queue(sim, job, JOB_FAILED);
        return;
    }
    job->working = true;
    sim->working++;
    start_task(sim, job);
}

static void stop_working(struct sim *sim, struct sim_job *job, enum job_outcome word)
{
    job->working = false;
    sim->working--;
    leave_queue(sim, job, word);
}

static void end_task(struct sim *sim, struct sim_job *job)
{
    static const enum job_outcome kills[FAULT_COUNT] = {[NODE_DIES] = JOB_NODE_FAILED,
                                                        [KILLED_FOR_MEMORY] = JOB_OOM,
                                                        [KILLED_EARLY] = JOB_FAILED,
                                                        [PREEMPTED] = JOB_PREEMPTED,
                                                        [REQUEUED] = JOB_PREEMPTED};
    const struct assignment *assignment = &record_of(job)->chunks->assignments[job->assignment];
    if (job->fault == FILES_LATE && job->phase != JOB_ENDED) {
        leave_queue(sim, job, JOB_COMPLETED);
        job->next_s = sim->now_s + 30;
        return;
    }
    sim->under_way[task_of(job)]--;
    if (kills[job->fault]) {
        stop_working(sim, job, kills[job->fault]);
        if (job->fault == REQUEUED) {
            *job = (struct sim_job){.array = job->array,
                                    .index = job->index,
                                    .second_copy = true,
                                    .next_s = sim->now_s + 120};
            sim->live++;
        }
        return;
    }
    sim->successes[task_of(job)]++;
    struct end end = {.status = STATUS_OK,
                      .request = *assignment->request,
                      .usage.elapsed_s = (float)sim->scenario.task_s};
    write_record(
        sim, job,
        (struct event){
            .kind = EVENT_END, .id = assignment->history->id, .n = assignment->n, .end = end});
    if (++job->assignment < record_of(job)->count && job->fault != FILES_LATE) {
        start_task(sim, job);
        return;
    }
    write_record(sim, job, (struct event){.kind = EVENT_STOP, .stop = STOPPED_FINISHED});
    stop_working(sim, job, JOB_COMPLETED);
}

static bool may_begin(const struct sim *sim, const struct sim_job *job)
{
    uint32_t throttle = job->array->record->submit.throttle;
    return sim->now_s >= fmax(job->visible_s, job->next_s) && sim->working < sim->scenario.cores &&
           (!throttle || job->array->running < throttle);
}

static void advance(struct sim *sim)
{
    enum { REMEMBERED_S = 300, OUTAGE_S = 240 };
    size_t kept = 0;
    for (struct sim_job *job = sim->jobs; job < sim->jobs + sim->job_count; job++) {
        if (job->phase == JOB_PENDING && job->fault == FORGOTTEN) {
            sim->live--;
            continue;
        }
        if (job->phase == JOB_PENDING && may_begin(sim, job))
            begin(sim, job);
        while (job->working && sim->now_s >= job->next_s)
            end_task(sim, job);
        if (job->working && sim->now_s >= job->beat_s)
            write_record(sim, job, (struct event){.kind = EVENT_HEARTBEAT});
        if (job->working || job->phase != JOB_ENDED || sim->now_s < job->ended_s + REMEMBERED_S)
            sim->jobs[kept++] = *job;
    }
    sim->job_count = kept;
    sim->most_live = MAX(sim->most_live, sim->live);
    sim->most_working = MAX(sim->most_working, sim->working);
    if (sim->now_s > sim->outage_until_s && chance(sim, 5000)) {
        sim->outage_until_s = sim->now_s + OUTAGE_S;
        sim->outage_is_silent = chance(sim, 2);
    }
}

static void drive(const struct coordinator *run)
{
    struct sim *sim = run->setup->observer.context;
    sim->journals_fd = safe_dir(rundir_fd(sim->stage.plan.ledger->rundir), "journal", false);
    struct cluster *cluster = cluster_open(run, &sim->scheduler, 0);
    for (;;) {
        double before_s = cpu_s(), wait_s = cluster_step(cluster, sim->now_s);
        sim->coordinator_cpu_s += cpu_s() - before_s;
        if (wait_s < 0)
            break;
        sim->now_s += fmax(wait_s, sim->scenario.step_s);
        if (sim->now_s > 30 * 86400)
            fail_msg("the run does not end");
        advance(sim);
    }
    cluster_close(cluster);
    fd_close(&sim->journals_fd);
}

static void make_spec(struct spec *spec, const struct scenario *scenario)
{
    spec_init(spec);
    str_set(&spec->dir,
            str_printf("%s/snug-sim-XXXXXX", access("/dev/shm", W_OK) ? "/tmp" : "/dev/shm"));
    assert_non_null(mkdtemp(spec->dir));
    str_set(&spec->name, str_dup("simulated"));
    strvec_push(&spec->command, "true");
    spec->on = str_dup("slurm");
    spec->request[RESOURCE_MEM] =
        (struct setting){.text = str_dup("1G"), .where = str_dup("--mem")};
    spec->caps = (struct caps){.mem_bytes = 64 * GIB, .jobs = scenario->width};
    spec->pack_tasks = scenario->pack_tasks;
}

/* Every task must succeed, exactly once. Only the counters of the result are meaningful. */
static struct sim simulate(struct scenario scenario)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(session_free) struct session *session = session_new(NULL, NULL);
    struct tier tier = {.name = "node", .cpus = 64, .mem_bytes = 256 * GIB, .price = NAN};
    struct site site = {.tiers = &tier, .tier_count = 1, .source = "the simulation"};
    struct sim sim = {
        .scheduler = {.ops = &sim_ops},
        .scenario = scenario,
        .successes = xcalloc(scenario.tasks, 1),
        .under_way = xcalloc(scenario.tasks, 1),
    };
    make_spec(&sim.stage.spec, &scenario);
    struct plan *plan = stage_fresh_plan(&sim.stage);
    sim.stage.def.site = &site;
    for (size_t i = 0; i < scenario.tasks; i++) {
        AUTO(str_free) char *id = str_printf("%zu", i);
        tasklist_add(&sim.stage.def.tasks, &(struct task){.id = id, .input = id, .size_bytes = -1});
    }
    struct run_setup setup = {&sim.stage, session, .observer.context = &sim,
                              .command_line = &sim.stage.spec.command};
    struct progress progress = {0};
    if (!plan_open(plan, &err) || !plan_make(plan, &err) ||
        !coordinator_run(&setup, drive, &progress, &err) || session_is_stopping(session))
        fail_msg("%s", err.what ? err.what : session_state(session)->why);
    for (size_t i = 0; i < scenario.tasks; i++)
        if (sim.successes[i] != 1)
            fail_msg(
                "task %zu succeeded %d times, and is %s", i, sim.successes[i],
                status_name(
                    ledger_find(sim.stage.plan.ledger, sim.stage.def.tasks.items[i].id)->status));
    assert_int_equal(progress.counts[STATUS_OK], scenario.tasks);
    assert_true(safe_remove(AT_FDCWD, sim.stage.spec.dir));
    stage_close(&sim.stage);
    arena_free(&sim.arrays);
    free(STEAL(sim.jobs));
    free(STEAL(sim.successes));
    free(STEAL(sim.under_way));
    return sim;
}

static const struct scenario calm = {.tasks = 300,
                                     .cores = 50,
                                     .queue_size = 20000,
                                     .array_size = 1001,
                                     .task_s = 200,
                                     .step_s = 5,
                                     .accounting = true};

TEST(every_task_runs_once_whatever_goes_wrong)
{
    for (uint64_t seed = 1; seed <= 40; seed++) {
        struct scenario scenario = calm;
        scenario.seed = seed;
        scenario.tasks = 150;
        scenario.fault_one_in = 5;
        scenario.accounting = seed % 2;
        scenario.pack_tasks = seed % 3 ? 0 : 4;
        scenario.width = seed % 4 ? 0 : 10;
        scenario.queue_size = seed % 5 ? 20000 : 30;
        scenario.array_size = seed % 7 ? 1001 : 16;
        assert_true(simulate(scenario).faults > 0);
    }
}

TEST(the_width_holds_across_arrays_with_few_submissions)
{
    struct scenario scenario = calm;
    scenario.width = 7;
    scenario.array_size = 100;
    struct sim sim = simulate(scenario);
    assert_int_equal(sim.most_working, 7);
    assert_in_range(sim.next_id, 1, 40);
}

TEST(a_hidden_limit_of_five_jobs_is_learned_and_used)
{
    struct scenario scenario = calm;
    scenario.tasks = 200;
    scenario.queue_size = 5;
    struct sim sim = simulate(scenario);
    assert_int_equal(sim.most_live, 5);
    assert_true(sim.now_s < 1.25 * 200 * 200 / 5);
}

TEST(short_tasks_are_packed_and_long_ones_are_not)
{
    struct scenario scenario = calm;
    assert_int_equal(simulate(scenario).submitted, scenario.tasks);
    scenario.task_s = 1;
    scenario.step_s = 0.5;
    scenario.tasks = 3000;
    assert_in_range(simulate(scenario).submitted, 10, 60);
}

TEST(a_quiet_scheduler_is_asked_about_once_a_minute)
{
    struct scenario scenario = calm;
    scenario.task_s = 3600;
    scenario.step_s = 20;
    struct sim sim = simulate(scenario);
    assert_true((double)sim.calls < sim.now_s / 60 + 50);
}

static int benchmark(size_t tasks)
{
    struct sim sim = simulate((struct scenario){.tasks = tasks,
                                                .cores = 10000,
                                                .queue_size = 20000,
                                                .array_size = 1001,
                                                .task_s = 300,
                                                .step_s = 1,
                                                .seed = 1,
                                                .fault_one_in = 200,
                                                .accounting = true});
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    double hours = sim.now_s / 3600;
    printf("%zu tasks in %zu jobs, at most %zu live, with %zu faults: %.1f simulated hours\n",
           tasks, sim.submitted, sim.most_live, sim.faults, hours);
    printf("controller: %.1f s of CPU an hour, %.0f scheduler calls an hour, %s at its peak\n",
           sim.coordinator_cpu_s / hours, (double)sim.calls / hours,
           show_bytes(usage.ru_maxrss * KIB).text);
    return 0;
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_runs_once_whatever_goes_wrong),
        cmocka_unit_test(the_width_holds_across_arrays_with_few_submissions),
        cmocka_unit_test(a_hidden_limit_of_five_jobs_is_learned_and_used),
        cmocka_unit_test(short_tasks_are_packed_and_long_ones_are_not),
        cmocka_unit_test(a_quiet_scheduler_is_asked_about_once_a_minute),
    };
    return argc > 1 ? benchmark(strtoul(argv[1], NULL, 10))
                    : cmocka_run_group_tests(tests, NULL, NULL);
}
