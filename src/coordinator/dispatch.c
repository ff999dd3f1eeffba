#include "coordinator/dispatch.h"

#include <math.h>
#include <sys/queue.h>

#include "agent/disk_wait.h"
#include "base/show.h"
#include "coordinator/no_progress.h"
#include "coordinator/reconcile.h"
#include "os/fs_info.h"
#include "plan/disk_space.h"
#include "store/chunks.h"
#include "store/outputs.h"

#define MIN_FILE_LAG_S 2.0

/* An attempt that a job has. */
struct dispatched {
    struct attempt_spec *attempt;
    const struct assignment *assignment;
    double started_s; /* when its start was read; NAN until then */
};

/* One job's attempts that are not back with the queue, in the order that it was given them. */
struct job_work {
    LIST_ENTRY(job_work) link;
    const struct job *job;
    struct dispatched *items;
    size_t count;
    bool has_started_any;
};

struct dispatch {
    const struct coordinator *run;
    const struct job_def *def;
    struct fleet *fleet;
    struct submitter *submitter;
    struct bad_nodes *bad_nodes;
    struct no_progress *no_progress;
    struct run_times *run_times;
    struct disk_wait *disk;
    LIST_HEAD(, job_work) jobs;
    bool told_vram;
};

static struct job_work *follow(struct dispatch *self, const struct job *job)
{
    struct job_work *work = xcalloc(1, sizeof *work);
    work->job = job;
    LIST_INSERT_HEAD(&self->jobs, work, link);
    fleet_add(self->fleet, job, work);
    return work;
}

static void forget(struct job_work *work)
{
    LIST_REMOVE(work, link);
    free(work->items);
    free(work);
}

static void hold(struct dispatch *self, struct job_work *work, struct attempt_spec *attempt,
                 const struct assignment *assignment)
{
    *ARRAY_PUSH(work->items, work->count) = (struct dispatched){attempt, assignment, NAN};
    queue_mark(self->run->queue, attempt, STATUS_QUEUED);
}

/* What the job has recorded of it, or NULL. */
static const struct attempt *record_of(const struct dispatched *item)
{
    const struct attempt *attempt = item->assignment->history->last;
    while (attempt && attempt->n > item->assignment->n)
        attempt = attempt->previous;
    return attempt && attempt->n == item->assignment->n ? attempt : NULL;
}

static void note_start(struct dispatch *self, struct job_work *work, struct dispatched *item)
{
    if (!isnan(item->started_s))
        return;
    work->has_started_any = true;
    item->started_s = fleet_times(self->fleet)->now_s;
    run_times_note_start(self->run_times, item->started_s);
    queue_mark(self->run->queue, item->attempt, STATUS_RUNNING);
}

static void hand_in(struct dispatch *self, struct job_work *work, struct dispatched *item)
{
    const struct attempt *record = record_of(item);
    const char *dir = self->def->spec->dir;
    note_start(self, work, item);
    run_times_note_end(self->run_times, record, item->started_s);
    if (record->status != STATUS_INTERRUPTED)
        no_progress_reset(self->no_progress);
    bad_nodes_count(self->bad_nodes, work->job->writer.origin.host, record->status);
    bool full = record->status == STATUS_OUT_OF_STORAGE && disk_space_shortage(dir, true);
    if (completion_handle(self->run->completion, item->attempt, (struct end_report){full, false}))
        disk_wait_begin(self->disk, dir);
}

/* Tells the user if a job's GPU is smaller than its tier says, since a site can only guess that. */
static void compare_gpu(struct dispatch *self, const struct job *job)
{
    const struct header *header = job->writer.header;
    const struct site *site = self->def->site;
    for (size_t i = 0; header && header->gpu_bytes > 0 && i < site->tier_count; i++) {
        const struct tier *tier = &site->tiers[i];
        bool wrong = header->gpu_bytes < tier->vram_bytes - tier->vram_bytes / 10;
        if (self->told_vram || !str_equal(tier->name, job->submission->submit.tier) ||
            (tier->vram_bytes > 0 && !wrong))
            continue;
        self->told_vram = true;
        session_notice(self->run->session,
                       "%s on %s has %s: give tier '%s' that vram in a site file",
                       header->gpu_name ? header->gpu_name : "the GPU", job->writer.origin.host,
                       show_bytes(header->gpu_bytes).text, tier->name);
    }
}

/* Returns to the queue the attempts that have ended or were released. An interruption waits for the
 * job's end, since from inside a job a cancellation looks just the same. */
static void on_read(void *context, void *owner)
{
    struct dispatch *self = context;
    struct job_work *work = owner;
    size_t kept = 0;
    if (!work->has_started_any)
        compare_gpu(self, work->job);
    for (struct dispatched *item = work->items; item < work->items + work->count; item++) {
        const struct attempt *record = record_of(item);
        if (record)
            note_start(self, work, item);
        if (record && !record->unended && record->status != STATUS_INTERRUPTED)
            hand_in(self, work, item);
        else if (!record && item->assignment->chunk->released)
            queue_give_back(self->run->queue, item->attempt);
        else
            work->items[kept++] = *item;
    }
    work->count = kept;
}

static void count_no_progress(struct dispatch *self, const struct job_work *work,
                              const struct job_end *end)
{
    uint32_t most = 0;
    for (size_t i = 0; i < work->count; i++) {
        uint32_t task = queue_task_of(self->run->queue, work->items[i].attempt);
        uint32_t count = no_progress_count_task(self->no_progress, task);
        most = MAX(most, count);
    }
    no_progress_judge_job(self->no_progress, work->job, end, most);
}

static bool is_first(const struct assignment *assignment)
{
    return !assignment->chunk->number && assignment == assignment->chunk->assignments;
}

static void on_died(struct dispatch *self, struct job_work *work, const struct job_end *end)
{
    const struct job *job = work->job;
    struct dead_job dead = {self->run->plan, self->run->session, job, end};
    bool idle = !work->has_started_any && work->count &&
                !reconcile_unstarted(&dead, work->items[0].attempt);
    for (const struct dispatched *item = work->items; item < work->items + work->count; item++)
        if (record_of(item))
            reconcile_attempt(&dead, item->attempt->task->id, record_of(item),
                              is_first(item->assignment));
    bool failed = job->writer.stopped && job->writer.stop == STOPPED_FAILED;
    if (end->outcome == JOB_NODE_FAILED)
        bad_nodes_blame(self->bad_nodes, end->host, "were lost");
    else if ((idle || failed) && end->outcome != JOB_CANCELLED && end->outcome != JOB_PREEMPTED &&
             !end->left_no_trace)
        count_no_progress(self, work, end);
}

/* Publishes the results that a dead job had recorded and not yet moved into place. */
static void recover_outputs(struct dispatch *self, const struct job *job)
{
    AUTO(error_clear) struct error err = {0};
    for (const struct job_chunk *at = job->begun ? job->chunks : NULL; at; at = at->next)
        for (size_t i = 0; i < at->count && !err.what; i++)
            if (!outputs_recover_task(self->run->plan->ledger, at->assignments[i].history, &err))
                session_fail(self->run->session, &err);
}

static void return_unstarted(struct dispatch *self, struct attempt_spec *attempt,
                             const struct job_end *end)
{
    const struct coordinator *run = self->run;
    /* A job that was cancelled before the user repeated the command is to be made up for. A later
     * round of a detached run is no such repeat. */
    bool is_repeated =
        end->predates_run && !run->plan->first_runner && !session_is_stopping(run->session);
    for (size_t i = 0; end->kind == JOB_END_IMPOSSIBLE && i < queue_task_count(attempt); i++)
        session_record(
            run->session,
            &(struct event){.kind = EVENT_INFEASIBLE,
                            .id = self->def->tasks.items[queue_task_at(run->queue, attempt, i)].id,
                            .why = end->detail});
    if (end->kind == JOB_END_IMPOSSIBLE || (end->outcome == JOB_CANCELLED && !is_repeated))
        queue_drop(run->queue, attempt);
    else
        queue_give_back(run->queue, attempt);
}

static void on_ended(void *context, void *owner, const struct job_end *end)
{
    struct dispatch *self = context;
    struct job_work *work = owner;
    if (end->kind == JOB_END_DIED)
        on_died(self, work, end);
    job_end_record(end, work->job, self->run->session);
    if (end->kind == JOB_END_DIED)
        recover_outputs(self, work->job);
    /* Last first, since each goes to the front of the queue. */
    for (size_t i = work->count; i-- > 0;) {
        if (record_of(&work->items[i]))
            hand_in(self, work, &work->items[i]);
        else
            return_unstarted(self, work->items[i].attempt, end);
    }
    if (work->job->begun)
        submitter_note_room(self->submitter);
    forget(work);
}

/* Follows the chunk's job, in *work, if the chunk has any task that the plan leaves to it. */
static void adopt_chunk(struct dispatch *self, const struct job_chunk *chunk,
                        struct job_work **work)
{
    const struct job *job = chunk->job;
    const struct tasklist *tasks = &self->def->tasks;
    const char *on = job->submission->submit.on;
    for (const struct assignment *at = chunk->assignments; at < chunk->assignments + chunk->count;
         at++) {
        const struct task *task = tasklist_find(tasks, at->history->id);
        if (!task || self->run->plan->choices[task - tasks->items] != CHOICE_ADOPT ||
            at->history->assignment != at)
            continue;
        if (!str_equal(on, self->def->spec->on)) {
            AUTO(error_clear) struct error err = {0};
            error_write_what(&err, "this campaign still has jobs in %s", scheduler_title(on));
            error_hint(&err, "let them finish, or end them with 'snug cancel'");
            session_fail(self->run->session, &err);
            return;
        }
        *work = *work ? *work : follow(self, job);
        hold(self, *work,
             queue_adopt(self->run->queue, (uint32_t)(task - tasks->items), at->n, at->request),
             at);
    }
}

static void adopt_job(struct dispatch *self, const struct job *job)
{
    struct job_work *work = NULL;
    for (const struct job_chunk *chunk = job->chunks; chunk; chunk = chunk->next)
        adopt_chunk(self, chunk, &work);
}

static void adopt(struct dispatch *self)
{
    const struct ledger *ledger = self->run->plan->ledger;
    for (size_t i = 0; i < ledger->submission_count; i++)
        for (uint32_t k = 0; k < ledger->submissions[i]->submit.count; k++)
            if (ledger->submissions[i]->jobs[k])
                adopt_job(self, ledger->submissions[i]->jobs[k]);
    int64_t count = (int64_t)fleet_open_count(self->fleet);
    if (count)
        session_notice(self->run->session, "taking over %s job%s of an earlier run",
                       show_count(count).text, plural(count));
}

struct dispatch *dispatch_open(const struct coordinator *run, struct scheduler *scheduler,
                               double now_s)
{
    const struct job_def *def = run->plan->def;
    struct ledger *ledger = run->plan->ledger;
    struct dispatch *self = xmalloc(sizeof *self);
    *self = (struct dispatch){.run = run,
                              .def = def,
                              .bad_nodes = bad_nodes_open(run->session),
                              .run_times = run_times_open(ledger),
                              .disk = disk_wait_open(def->spec->dir, run->session)};
    self->no_progress = no_progress_open(run->plan, run->session, self->bad_nodes);
    self->fleet =
        fleet_open(&(struct fleet_setup){.ledger = ledger,
                                         .session = run->session,
                                         .scheduler = scheduler,
                                         .diagnoser = def->diagnoser,
                                         .site = def->site,
                                         .listener = {on_read, on_ended, self},
                                         .file_lag_s = fmax(fs_lag_s(ledger->dir), MIN_FILE_LAG_S)},
                   now_s);
    self->submitter = submitter_open(&(struct submitter_setup){
        .settings = {def->spec, def->site, &def->tasks.columns, run->setup->later_stages},
        .first_run = run->plan->first_runner,
        .ledger = ledger,
        .session = run->session,
        .scheduler = scheduler,
        .fleet = self->fleet,
        .bad_nodes = self->bad_nodes});
    adopt(self);
    return self;
}

void dispatch_close(struct dispatch *self)
{
    for (struct job_work *work = LIST_FIRST(&self->jobs), *next; work; work = next) {
        next = LIST_NEXT(work, link);
        forget(work);
    }
    submitter_close(self->submitter);
    fleet_close(self->fleet);
    no_progress_close(self->no_progress);
    bad_nodes_close(self->bad_nodes);
    run_times_close(self->run_times);
    disk_wait_close(self->disk);
    free(self);
}

struct fleet *dispatch_fleet(const struct dispatch *self)
{
    return self->fleet;
}

struct submitter *dispatch_submitter(const struct dispatch *self)
{
    return self->submitter;
}

const struct run_times *dispatch_run_times(const struct dispatch *self)
{
    return self->run_times;
}

static struct chunk chunk_at(const struct array_work *work, uint32_t first, uint32_t index)
{
    size_t from = index * work->per_job;
    return (struct chunk){.job = first + index,
                          .patience_s = work->patience_s,
                          .attempts = work->count ? work->attempts + from : NULL,
                          .count = MIN(work->per_job, work->count - from)};
}

static bool publish(struct dispatch *self, const struct array_work *work, uint32_t first,
                    uint32_t jobs)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(ptr_free) struct chunk *chunks = xcalloc(jobs, sizeof *chunks);
    for (uint32_t i = 0; i < jobs; i++)
        chunks[i] = chunk_at(work, first, i);
    if (!work->count ||
        chunks_write(self->run->plan->ledger->rundir, session_run_number(self->run->session),
                     &self->def->tasks, chunks, jobs, &err))
        return true;
    session_fail(self->run->session, &err);
    return false;
}

static bool assign(struct dispatch *self, const struct chunk *chunk)
{
    struct session *session = self->run->session;
    AUTO(ptr_free) struct packed *tasks = xcalloc(chunk->count + 1, sizeof *tasks);
    for (size_t i = 0; i < chunk->count; i++)
        tasks[i] = (struct packed){chunk->attempts[i]->task->id, chunk->attempts[i]->n,
                                   chunk->attempts[i]->request, chunk->attempts[i]->batch};
    if (!session_record(session,
                        &(struct event){.kind = EVENT_PACK,
                                        .pack = {chunk->job, tasks, .count = chunk->count}}))
        return false;
    const struct job *job =
        ledger_job(self->run->plan->ledger, session_run_number(session), chunk->job);
    struct job_work *work = follow(self, job);
    for (size_t i = 0; i < chunk->count; i++)
        hold(self, work, chunk->attempts[i], &job->chunks->assignments[i]);
    return true;
}

bool dispatch_array(struct dispatch *self, const struct array_request *wanted,
                    const struct array_work *work)
{
    uint32_t first = submitter_next_job(self->submitter);
    size_t assigned = 0;
    bool fine =
        publish(self, work, first, wanted->count) && submitter_record(self->submitter, wanted);
    for (uint32_t i = 0; fine && i < wanted->count; i++) {
        struct chunk chunk = chunk_at(work, first, i);
        fine = assign(self, &chunk);
        assigned += fine ? chunk.count : 0;
    }
    for (size_t i = work->count; i-- > assigned;)
        queue_give_back(self->run->queue, work->attempts[i]);
    return fine && submitter_send(self->submitter);
}

bool dispatch_has_room(struct dispatch *self)
{
    return disk_wait_has_room(self->disk, !LIST_EMPTY(&self->jobs));
}

const char *dispatch_wait_reason(const struct dispatch *self)
{
    return disk_wait_reason(self->disk);
}

void dispatch_mark_adopted(const struct dispatch *self, uint8_t *choices)
{
    for (struct job_work *work = LIST_FIRST(&self->jobs); work; work = LIST_NEXT(work, link))
        for (size_t i = 0; i < work->count; i++)
            for (size_t k = 0; k < queue_task_count(work->items[i].attempt); k++)
                choices[queue_task_at(self->run->queue, work->items[i].attempt, k)] = CHOICE_ADOPT;
}
