/* The real coordinator, claims and journals against a simulated scheduler, in simulated time.
 * With a number of tasks as its argument, and perhaps the seconds between steps, this is a
 * benchmark on 1,000 nodes instead. With "memory", it prints what jobs hold for tasks that grow. */
#include "unit.h"

#include <fcntl.h>
#include <math.h>
#include <sys/resource.h>
#include <unistd.h>

#include "allocation/provision.h"
#include "base/clock.h"
#include "base/show.h"
#include "coordinator/cluster.h"
#include "os/atomic_file.h"
#include "os/safe_path.h"
#include "policy/pack.h"
#include "policy/stretch.h"
#include "store/chunks.h"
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
    CUT_OFF,   /* it is given up, and comes back later to ask for more */
    FAULT_COUNT,
};

struct scenario {
    size_t tasks, cores, queue_size, array_size;
    struct allocation_size allocation;
    int64_t width, pack_tasks;
    const char *mem, *time; /* of a task; NULL is 1G, and no limit */
    double task_s;
    double wait_s; /* of every job, in the queue */
    double step_s; /* the least time between two steps, each of which opens every live journal */
    uint64_t seed, fault_one_in;
    bool accounting;
    size_t node_cpus; /* 0: 64 */
    /* What a task needs, at a share from 0 to 1 of all tasks. NULL: memory is not simulated. */
    double (*need_mib)(double share);
    bool input_is_need; /* so that snug can foresee it */
    bool grows_evenly;  /* until it ends, and not in its first moments */
};

struct sim_array {
    const struct submission *record;
    uint32_t id, running;
};

struct sim_task {
    const char *id;
    uint32_t n;
    struct request request;
    double ends_s;
    int64_t first_bytes, use_bytes;
    double length_s, worked_s, paused_s;
};

/* One agent. */
struct sim_job {
    struct sim_array *array;
    uint32_t index, next_chunk;
    struct sim_task *tasks; /* the running ones come first */
    size_t running, count;
    bool more;
    enum job_phase phase; /* as the scheduler sees it */
    enum job_outcome word;
    enum fault fault;
    bool working, second_copy; /* as it really is */
    double visible_s, begun_s, next_s, beat_s, busy_s, ended_s;
    double last_start_s;
    struct growths growths;
};

struct sim {
    struct scheduler scheduler;
    size_t calls, cancels;
    struct scenario scenario;
    struct stage stage;
    struct sim_job *jobs;
    size_t job_count, job_room, live, working, max_live, submitted, faults;
    size_t cores_held, running, max_running, chunks, journal_reads;
    double held_core_s, work_s;
    double held_byte_s, used_byte_s;
    size_t out_of_memory;
    int64_t *needs_bytes;
    size_t submitted_blind; /* before any job had begun */
    size_t late_starts;     /* within a minute of the last moment at which the task would fit */
    int64_t longest_job_s;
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
    const struct ledger *ledger = sim->stage.plan->ledger;
    struct sim_array *array = arena_alloc(&sim->arrays, sizeof *array);
    array->record = ledger_submission_at(ledger, ledger_submission_count(ledger) - 1);
    assert_string_equal(array->record->submit.name, order->name); /* recorded before it is sent */
    sim->next_id = sim->next_id % 50 + 1;                         /* ids are soon used again */
    array->id = sim->next_id;
    if (sim->job_count + order->count > sim->job_room)
        sim->jobs = xrealloc(sim->jobs, sim->job_room = 2 * (sim->job_count + order->count),
                             sizeof *sim->jobs);
    for (uint32_t i = 0; i < order->count; i++)
        sim->jobs[sim->job_count++] = (struct sim_job){.array = array,
                                                       .index = i,
                                                       .visible_s = sim->now_s + delay_s,
                                                       .next_s = sim->now_s + sim->scenario.wait_s};
    if (chance(sim, 20))
        for (uint32_t i = 1; i <= order->count; i++)
            sim->jobs[sim->job_count - i].fault = FORGOTTEN;
    sim->live += order->count;
    sim->submitted += order->count;
    sim->submitted_blind += sim->held_core_s > 0 ? 0 : order->count;
    sim->longest_job_s = MAX(sim->longest_job_s, array->record->submit.request.time_s);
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
    struct sim *sim = (struct sim *)self;
    (void)ids, (void)err;
    sim->cancels++;
    sim->calls++; /* a withdrawn job is left to start, and must then do nothing */
    return true;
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

static char *join_id(const char *id, int32_t index)
{
    return scheduler_find("slurm")->join_id(id, index);
}

static const struct scheduler_ops sim_ops = {.name = "slurm",
                                             .join_id = join_id,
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
    record_add(&line, &(struct event){.kind = EVENT_HEADER,
                                      .at_s = sim->now_s + 1,
                                      .header.command_hash = sim->stage.plan->def->command_hash});
    return atomic_file_claim(sim->journals_fd, name, &line, 0644);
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

static const struct submit *submit_of(const struct sim_job *job)
{
    return &job->array->record->submit;
}

static size_t number_of(const struct sim_task *task)
{
    return strtoul(task->id, NULL, 10);
}

static void start_task(struct sim *sim, struct sim_job *job)
{
    struct sim_task *task = &job->tasks[job->running++];
    if (sim->under_way[number_of(task)]++ || sim->successes[number_of(task)])
        fail_msg("task %s runs twice, at %.0f s", task->id, sim->now_s);
    double spare_s =
        job->begun_s + (double)(submit_of(job)->request.time_s - task->request.time_s) - sim->now_s;
    if (task->request.time_s && spare_s < 0)
        fail_msg("the job of task %s would cut it off, at %.0f s", task->id, sim->now_s);
    sim->late_starts += task->request.time_s && spare_s < 60;
    write_record(
        sim, job,
        (struct event){
            .kind = EVENT_START, .id = task->id, .n = task->n, .start.request = task->request});
    double luck = (double)random_below(&sim->scenario.seed, 100) / 100 - 0.5;
    task->length_s = sim->scenario.task_s * (1 + (sim->scenario.need_mib ? luck / 8 : luck));
    task->ends_s = sim->now_s + task->length_s;
    task->first_bytes = task->request.mem_bytes;
    job->last_start_s = sim->now_s;
    sim->running++;
    uint64_t one_in = sim->scenario.fault_one_in * MAX(submit_of(job)->slots, 1);
    if (!job->fault && task->n < 3 && chance(sim, one_in)) {
        job->fault = (enum fault)(1 + random_below(&sim->scenario.seed, FAULT_COUNT - 1));
        job->next_s = task->ends_s;
        sim->faults++;
    }
    if (job->fault == CALLED_DEAD)
        leave_queue(sim, job, JOB_NODE_FAILED);
}

static void add_task(struct sim_job *job, struct sim_task task)
{
    job->tasks = xrealloc(job->tasks, job->count + 1, sizeof task);
    job->tasks[job->count++] = task;
}

/* By the real files and links. False if the next chunk has not been offered. */
static bool claim_chunk(struct sim *sim, struct sim_job *job)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(loaded_chunk_free) struct loaded_chunk chunk = {0};
    const struct ledger *ledger = sim->stage.plan->ledger;
    struct chunk_address at = {1, record_of(job)->writer.origin.job, job->next_chunk};
    enum chunk_claim claim =
        chunks_claim(ledger_rundir(ledger), at, &(struct strvec){0}, &chunk, &err);
    assert_int_not_equal(claim, CLAIM_FAILED);
    job->next_chunk += claim != CLAIM_ABSENT;
    sim->chunks += claim != CLAIM_ABSENT;
    job->more = claim == CLAIM_WON ? chunk.more : job->more;
    for (const struct attempt_spec *a = chunk.attempts; a < chunk.attempts + chunk.count; a++)
        add_task(job, (struct sim_task){ledger_find(ledger, a->task->id)->id, a->n,
                                        .request = a->request});
    return claim != CLAIM_ABSENT;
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
    job->more = submit_of(job)->is_fed;
    job->next_chunk = 1;
    job->begun_s = job->busy_s = sim->now_s;
    sim->working++;
    sim->cores_held += (size_t)submit_of(job)->request.cpus;
    const struct job_chunk *first = record_of(job)->chunks;
    while (first->number)
        first = first->next;
    for (const struct assignment *a = first->assignments; a < first->assignments + first->count;
         a++)
        add_task(job, (struct sim_task){a->history->id, a->n, .request = *a->request});
}

static void stop_working(struct sim *sim, struct sim_job *job, enum job_outcome word)
{
    for (size_t i = 0; i < job->running; i++)
        sim->under_way[number_of(&job->tasks[i])]--;
    sim->running -= job->running;
    free(STEAL(job->tasks));
    job->running = job->count = 0;
    job->working = false;
    sim->working--;
    sim->held_byte_s += (double)submit_of(job)->request.mem_bytes * (sim->now_s - job->begun_s);
    sim->cores_held -= (size_t)submit_of(job)->request.cpus;
    leave_queue(sim, job, word);
}

static void end_task(struct sim *sim, struct sim_job *job, size_t index, enum status status)
{
    struct sim_task *task = &job->tasks[index];
    struct end end = {.status = status,
                      .request = task->request,
                      .usage.peak_mem_bytes = task->use_bytes,
                      .usage.elapsed_s = (float)(task->worked_s ?: sim->scenario.task_s)};
    if (task->request.mem_bytes > task->first_bytes) {
        end.notes.first = task->request;
        end.notes.first.mem_bytes = task->first_bytes;
    }
    sim->under_way[number_of(task)]--;
    sim->running--;
    sim->out_of_memory += status != STATUS_OK;
    if (status == STATUS_OK) {
        sim->successes[number_of(task)]++;
        sim->work_s += sim->scenario.task_s;
        sim->used_byte_s += (double)task->use_bytes * task->length_s;
    }
    growths_add(&job->growths, task->request.mem_bytes - task->first_bytes, task->worked_s);
    write_record(sim, job,
                 (struct event){.kind = EVENT_END, .id = task->id, .n = task->n, .end = end});
    memmove(task, task + 1, (--job->count - index) * sizeof *task);
    job->running--;
    job->busy_s = sim->now_s;
}

/* Returns whether the job does nothing more in this step. */
static bool suffer(struct sim *sim, struct sim_job *job)
{
    static const enum job_outcome kills[FAULT_COUNT] = {[NODE_DIES] = JOB_NODE_FAILED,
                                                        [KILLED_FOR_MEMORY] = JOB_OOM,
                                                        [KILLED_EARLY] = JOB_FAILED,
                                                        [PREEMPTED] = JOB_PREEMPTED,
                                                        [REQUEUED] = JOB_PREEMPTED};
    if (sim->now_s < job->next_s) /* one that has left the queue is silent until then */
        return job->phase == JOB_ENDED && job->fault != CALLED_DEAD;
    if (job->fault == FILES_LATE && job->phase != JOB_ENDED) {
        leave_queue(sim, job, JOB_COMPLETED);
        job->next_s = sim->now_s + 30;
        job->more = false;
        job->count = job->running;
        return true;
    }
    if (job->fault == CUT_OFF && job->phase != JOB_ENDED) {
        leave_queue(sim, job, JOB_NODE_FAILED);
        job->next_s = sim->now_s + 600;
        for (; job->running; sim->running--)
            sim->under_way[number_of(&job->tasks[--job->running])]--;
        job->count = 0;
        return true;
    }
    if (!kills[job->fault])
        return false;
    stop_working(sim, job, kills[job->fault]);
    if (job->fault == REQUEUED) {
        *job = (struct sim_job){.array = job->array,
                                .index = job->index,
                                .second_copy = true,
                                .next_s = sim->now_s + 120};
        sim->live++;
    }
    return true;
}

static struct load capacity_of(const struct sim *sim, const struct sim_job *job)
{
    return provision_capacity(submit_of(job), sim->stage.plan->def->reserve);
}

static int64_t free_bytes(const struct sim *sim, const struct sim_job *job)
{
    int64_t bytes = capacity_of(sim, job).mem_bytes;
    for (size_t i = 0; i < job->running; i++)
        bytes -= job->tasks[i].request.mem_bytes;
    return bytes;
}

static size_t count_paused(const struct sim_job *job)
{
    size_t paused = 0;
    for (size_t i = 0; i < job->running; i++)
        paused += job->tasks[i].paused_s > 0;
    return paused;
}

static bool may_get_room(const struct sim_job *job, const struct sim_task *task)
{
    for (const struct sim_task *at = job->tasks; at < job->tasks + job->running; at++)
        if (at != task && (!at->paused_s || at->use_bytes > task->use_bytes))
            return true;
    return false;
}

/* Pauses a task that is above its limit, or raises that, as an agent does. False if it must end. */
static bool answer_at_limit(struct sim *sim, struct sim_job *job, struct sim_task *task)
{
    struct load capacity = capacity_of(sim, job);
    struct pause_case at = {.limit_bytes = task->request.mem_bytes,
                            .in_use_bytes = task->use_bytes,
                            .wanted_bytes = stretch_step_in_job(task->use_bytes, &capacity),
                            .free_bytes = free_bytes(sim, job),
                            .reserve_bytes = sim->stage.plan->def->reserve.mem_bytes,
                            .others_run = may_get_room(job, task),
                            .paused_s = task->paused_s,
                            .worked_s = task->worked_s,
                            .spare_s = 1};
    if (stretch_should_pause(&at)) {
        task->paused_s += sim->scenario.step_s;
        return true;
    }
    task->paused_s = 0;
    int64_t bytes = MIN(at.wanted_bytes, at.limit_bytes + at.free_bytes) / MIB * MIB;
    if (bytes < task->use_bytes)
        return false;
    task->request.mem_bytes = bytes;
    write_record(
        sim, job,
        (struct event){
            .kind = EVENT_STRETCH, .id = task->id, .n = task->n, .stretch = task->request});
    return true;
}

/* One step of a task, in which it takes memory in small parts. False if it is out of memory. */
static bool grow(struct sim *sim, struct sim_job *job, struct sim_task *task)
{
    double step_s = sim->scenario.step_s, need = (double)sim->needs_bytes[number_of(task)];
    if (task->paused_s) {
        task->ends_s += step_s;
        return answer_at_limit(sim, job, task);
    }
    task->worked_s += step_s;
    double taken = sim->scenario.grows_evenly ? need * task->worked_s / task->length_s
                                              : task->worked_s * (double)GIB;
    int64_t bytes = (int64_t)fmin(taken, need);
    while (task->use_bytes < bytes && !task->paused_s) {
        task->use_bytes = MIN(task->use_bytes + 12 * MIB, bytes);
        if (task->use_bytes > task->request.mem_bytes && !answer_at_limit(sim, job, task))
            return false;
    }
    return true;
}

static bool has_room(const struct sim *sim, const struct sim_job *job)
{
    if (!sim->scenario.need_mib || !job->running)
        return true;
    struct load capacity = capacity_of(sim, job);
    int64_t bytes = free_bytes(sim, job);
    return !count_paused(job) &&
           sim->now_s >= job->last_start_s + growths_gap_s(&job->growths, &capacity, bytes) &&
           (job->running == job->count || job->tasks[job->running].request.mem_bytes <= bytes);
}

static void work(struct sim *sim, struct sim_job *job)
{
    if (job->fault && suffer(sim, job))
        return;
    for (size_t i = job->running; i-- > 0;)
        if (sim->scenario.need_mib && !grow(sim, job, &job->tasks[i]))
            end_task(sim, job, i, STATUS_OUT_OF_MEMORY);
        else if (sim->now_s >= job->tasks[i].ends_s && !job->tasks[i].paused_s)
            end_task(sim, job, i, STATUS_OK);
    while (job->running < MAX(submit_of(job)->slots, 1) && has_room(sim, job)) {
        if (job->running < job->count)
            start_task(sim, job);
        else if (!job->more || !claim_chunk(sim, job))
            break;
    }
    if (!job->count && (!job->more || sim->now_s > job->busy_s + CHUNK_WAIT_S)) {
        write_record(sim, job, (struct event){.kind = EVENT_STOP, .stop = STOPPED_FINISHED});
        stop_working(sim, job, JOB_COMPLETED);
    } else if (sim->now_s >= job->beat_s) {
        write_record(sim, job, (struct event){.kind = EVENT_HEARTBEAT});
    }
}

static bool may_begin(const struct sim *sim, const struct sim_job *job)
{
    uint32_t throttle = job->array->record->submit.throttle;
    return sim->now_s >= fmax(job->visible_s, job->next_s) &&
           sim->cores_held + (size_t)submit_of(job)->request.cpus <= sim->scenario.cores &&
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
        if (job->working)
            work(sim, job);
        if (job->working || job->phase != JOB_ENDED || sim->now_s < job->ended_s + REMEMBERED_S)
            sim->jobs[kept++] = *job;
    }
    sim->job_count = kept;
    sim->max_live = MAX(sim->max_live, sim->live);
    sim->max_running = MAX(sim->max_running, sim->running);
    sim->journal_reads += MIN(sim->working, 2000);
    if (sim->now_s > sim->outage_until_s && chance(sim, 5000)) {
        sim->outage_until_s = sim->now_s + OUTAGE_S;
        sim->outage_is_silent = chance(sim, 2);
    }
}

static void drive(const struct coordinator *run)
{
    struct sim *sim = run->setup->observer.context;
    sim->journals_fd =
        safe_dir(rundir_fd(ledger_rundir(sim->stage.plan->ledger)), "journal", false);
    struct cluster *cluster = cluster_open(run, &sim->scheduler, 0);
    for (;;) {
        double before_s = cpu_s(), wait_s = cluster_step(cluster, sim->now_s);
        sim->coordinator_cpu_s += cpu_s() - before_s;
        if (wait_s < 0)
            break;
        sim->now_s += fmax(wait_s, sim->scenario.step_s);
        sim->held_core_s += (double)sim->cores_held * fmax(wait_s, sim->scenario.step_s);
        if (sim->now_s > 30 * 86400)
            fail_msg("the run does not end");
        advance(sim);
    }
    cluster_close(cluster);
    for (size_t i = 0; i < sim->job_count; i++)
        free(sim->jobs[i].tasks);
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
        (struct setting){.text = str_dup(scenario->mem ?: "1G"), .where = str_dup("--mem")};
    if (scenario->time)
        spec->request[RESOURCE_TIME] =
            (struct setting){.text = str_dup(scenario->time), .where = str_dup("--time")};
    spec->caps =
        (struct caps){.mem_bytes = (scenario->need_mib ? 3 : 64) * GIB, .jobs = scenario->width};
    spec->pack_tasks = scenario->pack_tasks;
    spec->allocation = scenario->allocation;
}

/* Every task must succeed, exactly once. Only the counters of the result are meaningful. */
static struct sim simulate(struct scenario scenario)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(session_free) struct session *session = session_new(NULL, NULL);
    struct tier tier = {.name = "node",
                        .cpus = (int32_t)scenario.node_cpus ?: 64,
                        .mem_bytes = 256 * GIB,
                        .price = NAN};
    struct site site = {.tiers = &tier, .tier_count = 1, .source = "the simulation"};
    struct sim sim = {
        .scheduler = {.ops = &sim_ops},
        .scenario = scenario,
        .successes = xcalloc(scenario.tasks, 1),
        .under_way = xcalloc(scenario.tasks, 1),
        .needs_bytes = xcalloc(scenario.need_mib ? scenario.tasks : 1, sizeof(int64_t)),
    };
    make_spec(&sim.stage.spec, &scenario);
    struct tasklist *tasks = stage_fresh_plan(&sim.stage, &site);
    for (size_t i = 0; i < scenario.tasks; i++) {
        AUTO(str_free) char *id = str_printf("%zu", i);
        if (scenario.need_mib) {
            double share = ((double)random_below(&scenario.seed, 1000) + 0.5) / 1000;
            sim.needs_bytes[i] = (int64_t)(scenario.need_mib(share) * MIB);
        }
        AUTO(str_free)
        char *input = scenario.input_is_need ? str_printf("%lld", (long long)sim.needs_bytes[i])
                                             : str_printf("in%zu", i);
        tasklist_add(tasks, &(struct task){.id = id, .input = input, .size_bytes = -1});
    }
    struct run_setup setup = {&sim.stage, session, .observer.context = &sim,
                              .command_line = &sim.stage.spec.command};
    struct progress progress = {0};
    if (!planner_open(sim.stage.planner, &err) || !planner_make(sim.stage.planner, &err) ||
        !coordinator_run(&setup, drive, &progress, &err) || session_is_stopping(session))
        fail_msg("%s", err.what ? err.what : session_state(session)->why);
    for (size_t i = 0; i < scenario.tasks; i++)
        if (sim.successes[i] != 1)
            fail_msg("task %zu succeeded %d times, and is %s", i, sim.successes[i],
                     status_name(
                         ledger_find(sim.stage.plan->ledger, sim.stage.plan->def->tasks.items[i].id)
                             ->status));
    assert_int_equal(progress.counts[STATUS_OK], scenario.tasks);
    assert_true(safe_remove(AT_FDCWD, sim.stage.spec.dir));
    stage_close(&sim.stage);
    arena_free(&sim.arrays);
    free(STEAL(sim.jobs));
    free(STEAL(sim.successes));
    free(STEAL(sim.under_way));
    free(STEAL(sim.needs_bytes));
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
        scenario.task_s = seed % 2 == seed / 2 % 2 ? 200 : 20;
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
    assert_int_equal(sim.max_running, 7);
    assert_in_range(sim.next_id, 1, 40);
}

TEST(a_hidden_limit_of_five_jobs_is_learned_and_used)
{
    struct scenario scenario = calm;
    scenario.tasks = 200;
    scenario.pack_tasks = 1;
    scenario.queue_size = 5;
    struct sim sim = simulate(scenario);
    assert_int_equal(sim.max_live, 5);
    assert_true(sim.now_s < 1.25 * 200 * 200 / 5);
}

TEST(short_tasks_share_jobs_that_are_kept_busy_and_long_ones_do_not)
{
    struct scenario scenario = calm;
    scenario.task_s = 4000;
    scenario.step_s = 20;
    assert_in_range(simulate(scenario).submitted, scenario.tasks / 2, scenario.tasks);
    scenario.task_s = 5;
    scenario.step_s = 0.25;
    scenario.tasks = 3000;
    struct sim sim = simulate(scenario);
    assert_in_range(sim.submitted, 4, 80);
    assert_true(sim.held_core_s < 1.15 * sim.work_s);
}

TEST(jobs_ask_for_little_time_and_get_no_task_that_they_would_cut_off)
{
    struct scenario scenario = calm;
    scenario.tasks = 600;
    scenario.cores = 8;
    scenario.allocation.cpus = 4;
    scenario.time = "10min";
    scenario.task_s = 30;
    scenario.step_s = 5;
    struct sim sim = simulate(scenario);
    assert_true(sim.late_starts > 0);
    assert_in_range(sim.longest_job_s, 660, 660 + 3600);
}

TEST(a_slow_queue_gets_few_jobs)
{
    struct scenario scenario = calm;
    scenario.tasks = 200;
    scenario.task_s = 1;
    scenario.step_s = 0.25;
    scenario.wait_s = 30;
    assert_in_range(simulate(scenario).submitted, 1, 10);
}

TEST(one_job_waits_at_the_cap_however_long_nothing_starts)
{
    struct scenario scenario = calm;
    scenario.tasks = 60;
    scenario.mem = "auto";
    scenario.task_s = scenario.step_s = 20;
    scenario.wait_s = 2 * 3600;
    assert_int_equal(simulate(scenario).submitted_blind, 1);
}

TEST(a_quiet_scheduler_is_asked_about_once_a_minute)
{
    struct scenario scenario = calm;
    scenario.task_s = 3600;
    scenario.step_s = 20;
    struct sim sim = simulate(scenario);
    assert_in_range(sim.calls, 1, (size_t)(sim.now_s / 60) + 50 + 2 * sim.cancels);
    assert_in_range(sim.cancels, 0, 60);
}

static double uniform_mib(double share)
{
    return 50 + 450 * share;
}

/* Log-logistic: nine in ten are between 46 and 490 MiB. */
static double skewed_mib(double share)
{
    return fmin(150 * pow(share / (1 - share), 0.4), 2000);
}

static double two_kinds_mib(double share)
{
    return share < 0.8 ? 72 + 20 * share : 800 * share + 80;
}

static double rare_giants_mib(double share)
{
    return share < 0.97 ? 60 + 40 * share : 1500 * share;
}

/* Tasks of a few seconds with only a cap, on two small nodes. */
static const struct scenario learned = {.tasks = 240,
                                        .cores = 8,
                                        .node_cpus = 4,
                                        .queue_size = 20000,
                                        .array_size = 1001,
                                        .mem = "auto",
                                        .task_s = 3.4,
                                        .wait_s = 0.7,
                                        .step_s = 0.1,
                                        .accounting = true};

/* Means over some seeds: what the jobs held over what the tasks used, and the share retried. */
struct charges {
    double memory, cores, retried;
};

static struct charges charges_of(struct scenario scenario, int rounds)
{
    struct charges mean = {0};
    for (scenario.seed = 1; scenario.seed <= (uint64_t)rounds; scenario.seed++) {
        struct sim sim = simulate(scenario);
        mean.memory += sim.held_byte_s / sim.used_byte_s / rounds;
        mean.cores += sim.held_core_s / sim.work_s / rounds;
        mean.retried += (double)sim.out_of_memory / (double)scenario.tasks / rounds;
    }
    return mean;
}

TEST(tasks_whose_memory_cannot_be_foreseen_fill_their_jobs_and_are_seldom_retried)
{
    struct scenario scenario = learned;
    scenario.need_mib = uniform_mib;
    struct charges charges = charges_of(scenario, 3);
    if (charges.memory > 1.65 || charges.cores > 1.3 || charges.retried > 0.01)
        fail_msg("memory %.2f, cores %.2f, retried %.3f", charges.memory, charges.cores,
                 charges.retried);
}

/* The first three are all small, so the jobs that they size can run none of the large ones. */
TEST(jobs_that_are_too_small_for_many_tasks_are_replaced)
{
    struct scenario scenario = learned;
    scenario.need_mib = two_kinds_mib;
    scenario.seed = 1;
    struct sim sim = simulate(scenario);
    assert_in_range(sim.out_of_memory, 1, scenario.tasks / 10);
}

static int benchmark_memory(void)
{
    static const struct {
        const char *name;
        double (*need_mib)(double share);
        bool input_is_need;
    } needs[] = {
        {"50 to 500 MiB, foreseen", uniform_mib, true}, {"50 to 500 MiB", uniform_mib, false},
        {"skewed, foreseen", skewed_mib, true},         {"skewed", skewed_mib, false},
        {"one in five is large", two_kinds_mib, false}, {"a few are huge", rare_giants_mib, false}};
    puts("| needs | 4-core nodes | the same, growing evenly | a 64-core node |\n|---|--:|--:|--:|");
    for (size_t i = 0; i < ARRAY_LEN(needs); i++) {
        struct scenario ways[] = {learned, learned, learned};
        ways[1].grows_evenly = true;
        ways[2].cores = ways[2].node_cpus = 64;
        ways[2].tasks = 600;
        printf("| %s |", needs[i].name);
        for (struct scenario *way = ways; way < ways + ARRAY_LEN(ways); way++) {
            way->need_mib = needs[i].need_mib;
            way->input_is_need = needs[i].input_is_need;
            struct charges charges = charges_of(*way, 6);
            printf(" %.2f, %.2f, %.1f%% |", charges.memory, charges.cores, 100 * charges.retried);
        }
        putchar('\n');
    }
    return 0;
}

static int benchmark(size_t tasks, double step_s)
{
    struct sim sim = simulate((struct scenario){.tasks = tasks,
                                                .cores = 1000 * 64,
                                                .allocation.cpus = 64,
                                                .queue_size = 20000,
                                                .array_size = 1001,
                                                .task_s = 300,
                                                .step_s = step_s,
                                                .seed = 1,
                                                .fault_one_in = 200,
                                                .accounting = true});
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    double hours = sim.now_s / 3600;
    printf("%zu tasks in %zu jobs, at most %zu live, with %zu faults: %.1f simulated hours\n",
           tasks, sim.submitted, sim.max_live, sim.faults, hours);
    printf("coordinator: %.1f s of CPU an hour, %.0f scheduler calls an hour, %s at its peak\n",
           sim.coordinator_cpu_s / hours, (double)sim.calls / hours,
           show_bytes(usage.ru_maxrss * KIB).text);
    printf(
        "%zu scheduler calls; for each task, %.2f chunks and %.2f reads of a journal; cores held "
        "over work done %.2f\n",
        sim.calls, (double)sim.chunks / (double)tasks, (double)sim.journal_reads / (double)tasks,
        sim.held_core_s / sim.work_s);
    return 0;
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_runs_once_whatever_goes_wrong),
        cmocka_unit_test(the_width_holds_across_arrays_with_few_submissions),
        cmocka_unit_test(a_hidden_limit_of_five_jobs_is_learned_and_used),
        cmocka_unit_test(short_tasks_share_jobs_that_are_kept_busy_and_long_ones_do_not),
        cmocka_unit_test(jobs_ask_for_little_time_and_get_no_task_that_they_would_cut_off),
        cmocka_unit_test(a_slow_queue_gets_few_jobs),
        cmocka_unit_test(one_job_waits_at_the_cap_however_long_nothing_starts),
        cmocka_unit_test(a_quiet_scheduler_is_asked_about_once_a_minute),
        cmocka_unit_test(
            tasks_whose_memory_cannot_be_foreseen_fill_their_jobs_and_are_seldom_retried),
        cmocka_unit_test(jobs_that_are_too_small_for_many_tasks_are_replaced),
    };
    if (argc > 1 && str_equal(argv[1], "memory"))
        return benchmark_memory();
    return argc > 1 ? benchmark(strtoul(argv[1], NULL, 10), argc > 2 ? strtod(argv[2], NULL) : 1)
                    : cmocka_run_group_tests(tests, NULL, NULL);
}
