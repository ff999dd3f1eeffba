#include "coordinator/dispatch.h"

#include <math.h>
#include <sys/queue.h>

#include "coordinator/intake.h"
#include "coordinator/outbox.h"
#include "os/fs_info.h"
#include "store/chunks.h"
#include "store/claim.h"

#define MIN_FILE_LAG_S 2.0

/* One job's attempts that are not back with the queue, in the order that it was given them. */
struct job_work {
    struct job_view view; /* first, so that the work is found from it */
    TAILQ_ENTRY(job_work) link;
    const struct job *job;
    struct dispatched *items;
    size_t count;
    uint32_t next_chunk;
    uint32_t claimed_below; /* the job is known to have claimed or passed the chunks before this */
    double submitted_s;
    double last_start_s; /* of its attempts, by the job's clock */
    bool has_started_any, was_read, was_asked_to_yield;
};

TAILQ_HEAD(job_works, job_work);

struct dispatch {
    const struct coordinator *run;
    struct fleet *fleet;
    struct submitter *submitter;
    struct intake *intake;
    struct bad_nodes *bad_nodes;
    struct run_times *run_times;
    struct job_works jobs; /* the youngest first */
    struct outbox *outbox;
};

static double now_s(const struct dispatch *self)
{
    return fleet_times(self->fleet)->now_s;
}

/* Whether no other agent of its scheduler job is followed. */
static bool is_only_agent(const struct job_work *work)
{
    const struct job_work *before = TAILQ_PREV(work, job_works, link),
                          *after = TAILQ_NEXT(work, link);
    return !(before && job_is_beside(before->job, work->job)) &&
           !(after && job_is_beside(after->job, work->job));
}

static struct job_work *follow(struct dispatch *self, const struct job *job)
{
    struct job_work *work = xcalloc(1, sizeof *work);
    work->job = job;
    work->view =
        (struct job_view){job, job->submission->submit.is_fed && !job->has_last_chunk,
                          .begun_s = now_s(self), .busy_since_s = INFINITY, .moved_s = now_s(self)};
    if (job->submission->run_number == session_run_number(self->run->session))
        work->view.avoided = bad_nodes_avoided(self->bad_nodes)->count;
    work->submitted_s = now_s(self);
    work->next_chunk = work->claimed_below = 1;
    for (const struct job_chunk *chunk = job->chunks; chunk; chunk = chunk->next)
        work->next_chunk = MAX(work->next_chunk, chunk->number + 1);
    TAILQ_INSERT_HEAD(&self->jobs, work, link);
    fleet_add(self->fleet, job, work);
    if (is_only_agent(work))
        account_hold_job(queue_account(self->run->queue), job);
    return work;
}

static void forget(struct dispatch *self, struct job_work *work)
{
    TAILQ_REMOVE(&self->jobs, work, link);
    free(work->items);
    free(work);
}

static void hold(struct dispatch *self, struct job_work *work, struct attempt_spec *attempt,
                 const struct assignment *assignment)
{
    *ARRAY_PUSH(work->items, work->count) =
        (struct dispatched){attempt, assignment, NAN, autosize_guesses_memory(self->run->autosize)};
    work->view.unstarted++;
    load_add(&work->view.load, &attempt->request, 1);
    queue_mark(self->run->queue, attempt, STATUS_QUEUED);
}

static void note_start(struct dispatch *self, struct job_work *work, struct dispatched *item)
{
    if (!isnan(item->started_s))
        return;
    work->has_started_any = true;
    work->view.has_returned = false;
    work->view.moved_s = item->started_s = now_s(self);
    work->last_start_s = fmax(work->last_start_s, dispatched_record(item)->started_s);
    work->claimed_below = MAX(work->claimed_below, item->assignment->chunk->number + 1);
    run_times_note_start(self->run_times, item->started_s);
    queue_mark(self->run->queue, item->attempt, STATUS_RUNNING);
}

static void hand_in(struct dispatch *self, struct job_work *work, struct dispatched *item)
{
    note_start(self, work, item);
    work->view.has_returned = false;
    intake_attempt(self->intake, work->job, item, now_s(self));
}

/* From inside a job, a cancellation looks just like an interruption. So that waits for the job's
 * end, unless the job has gone on to start another attempt. */
static bool is_final(const struct job_work *work, const struct attempt *record)
{
    return !record->unended && (record->status != STATUS_INTERRUPTED ||
                                work->last_start_s > record->started_s + record->usage.elapsed_s);
}

/* Returns to the queue the attempts that have ended or were released, and counts the rest. */
static void sort_out(struct dispatch *self, struct job_work *work)
{
    size_t kept = 0;
    work->view.unstarted = 0;
    work->view.load = (struct load){0};
    work->view.busy_since_s = INFINITY;
    for (struct dispatched *item = work->items; item < work->items + work->count; item++) {
        const struct attempt *record = dispatched_record(item);
        if (record)
            note_start(self, work, item);
        if (record && is_final(work, record)) {
            hand_in(self, work, item);
        } else if (!record && item->assignment->chunk->released) {
            work->view.has_returned = true;
            queue_give_back(self->run->queue, item->attempt);
        } else {
            work->view.unstarted += !record;
            if (!record || record->unended)
                load_add(&work->view.load, record ? record->request : &item->attempt->request, 1);
            if (record && record->unended)
                work->view.busy_since_s = fmin(work->view.busy_since_s, item->started_s);
            work->items[kept++] = *item;
        }
    }
    work->count = kept;
}

static void on_read(void *context, void *owner)
{
    struct dispatch *self = context;
    struct job_work *work = owner;
    if (!work->was_read) {
        work->view.moved_s = work->view.begun_s = now_s(self);
        if (work->job->writer.origin.run_number == session_run_number(self->run->session))
            run_times_note_wait(self->run_times, now_s(self) - work->submitted_s);
    }
    work->was_read = true;
    if (!work->has_started_any)
        intake_check_gpu(self->intake, work->job);
    sort_out(self, work);
}

static struct chunk_address address_of(const struct job *job, uint32_t number)
{
    return (struct chunk_address){job->writer.origin.run_number, job->writer.origin.job, number};
}

/* The newest first, since a job claims its chunks in order. One that cannot be revoked stays the
 * job's. */
static void revoke_chunks(struct dispatch *self, struct job_work *work)
{
    for (const struct job_chunk *chunk = work->job->chunks;
         chunk && chunk->number >= work->claimed_below; chunk = chunk->next) {
        if (!chunk->released && chunk->count &&
            !outbox_revoke(self->outbox, address_of(work->job, chunk->number)))
            break;
    }
    work->claimed_below = work->next_chunk;
}

static void on_ended(void *context, void *owner, const struct job_end *end)
{
    struct dispatch *self = context;
    struct job_work *work = owner;
    if (end->kind == JOB_END_DIED)
        revoke_chunks(self, work); /* in case it was only cut off, and comes back */
    intake_job(self->intake, &(struct ended_job){work->job, end, work->items, work->count,
                                                 work->has_started_any});
    /* Last first, since each goes to the front of the queue. */
    for (size_t i = work->count; i-- > 0;) {
        if (dispatched_record(&work->items[i]))
            hand_in(self, work, &work->items[i]);
        else
            intake_unstarted(self->intake, work->items[i].attempt, end);
    }
    if (work->job->begun)
        submitter_note_room(self->submitter);
    if (work->job->writer.stopped && work->next_chunk > 1)
        chunks_remove_later(ledger_rundir(self->run->plan->ledger),
                            work->job->writer.origin.run_number, work->job->writer.origin.job);
    if (is_only_agent(work))
        account_charge_job(queue_account(self->run->queue), work->job);
    forget(self, work);
}

struct dispatch *dispatch_open(const struct coordinator *run, struct scheduler *scheduler,
                               double now_s)
{
    const struct job_def *def = run->plan->def;
    struct ledger *ledger = run->plan->ledger;
    struct dispatch *self = xmalloc(sizeof *self);
    *self = (struct dispatch){
        .run = run, .bad_nodes = bad_nodes_open(run->session), .run_times = run_times_open(ledger)};
    TAILQ_INIT(&self->jobs);
    self->outbox = outbox_open(run->plan, run->session);
    self->intake = intake_open(run, self->bad_nodes, self->run_times);
    self->fleet = fleet_open(
        &(struct fleet_setup){.ledger = ledger,
                              .session = run->session,
                              .scheduler = scheduler,
                              .diagnoser = def->diagnoser,
                              .site = def->site,
                              .listener = {on_read, on_ended, self},
                              .file_lag_s = fmax(fs_lag_s(ledger_dir(ledger)), MIN_FILE_LAG_S)},
        now_s);
    self->submitter = submitter_open(
        &(struct submitter_setup){.settings = {def->spec, def->site, &def->tasks.columns,
                                               run->setup->later_stages, def->reserve},
                                  .first_run = run->plan->first_run,
                                  .ledger = ledger,
                                  .session = run->session,
                                  .scheduler = scheduler,
                                  .fleet = self->fleet,
                                  .bad_nodes = self->bad_nodes});
    return self;
}

void dispatch_close(struct dispatch *self)
{
    for (struct job_work *work = TAILQ_FIRST(&self->jobs), *next; work; work = next) {
        next = TAILQ_NEXT(work, link);
        forget(self, work);
    }
    outbox_close(self->outbox);
    submitter_close(self->submitter);
    fleet_close(self->fleet);
    intake_close(self->intake);
    bad_nodes_close(self->bad_nodes);
    run_times_close(self->run_times);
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

struct bad_nodes *dispatch_bad_nodes(const struct dispatch *self)
{
    return self->bad_nodes;
}

const struct run_times *dispatch_run_times(const struct dispatch *self)
{
    return self->run_times;
}

/* The first chunk of one of the array's agents. Those of one job get equal parts. */
static struct chunk chunk_at(const struct array_request *wanted, const struct array_work *work,
                             uint32_t first, uint32_t index)
{
    size_t agents = (size_t)wanted->count * MAX(wanted->agents, 1);
    size_t each = wanted->agents > 1 ? (work->count + agents - 1) / agents : work->per_agent;
    size_t from = MIN(index * each, work->count);
    return (struct chunk){.job = first + index,
                          .size = wanted->request,
                          .slots = wanted->slots,
                          .more = wanted->is_fed,
                          .attempts = work->count ? work->attempts + from : NULL,
                          .count = MIN(each, work->count - from)};
}

/* Of the chunk that was just recorded. */
static void hold_all(struct dispatch *self, struct job_work *work,
                     struct attempt_spec *const *attempts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        hold(self, work, attempts[i], &work->job->chunks->assignments[i]);
}

bool dispatch_array(struct dispatch *self, const struct array_request *wanted,
                    const struct array_work *work)
{
    uint32_t first = submitter_next_job(self->submitter);
    uint32_t run_number = session_run_number(self->run->session);
    uint32_t count = wanted->count * MAX(wanted->agents, 1);
    AUTO(ptr_free) struct chunk *chunks = xcalloc(count, sizeof *chunks);
    for (uint32_t i = 0; i < count; i++)
        chunks[i] = chunk_at(wanted, work, first, i);
    size_t assigned = 0;
    bool fine = (!work->count || outbox_write_first(self->outbox, chunks, count)) &&
                submitter_record(self->submitter, wanted);
    for (const struct chunk *at = chunks; fine && at < chunks + count; at++) {
        if (!(fine = outbox_record_first(self->outbox, at)))
            break;
        hold_all(self, follow(self, ledger_job(self->run->plan->ledger, run_number, at->job)),
                 at->attempts, at->count);
        assigned += at->count;
    }
    for (size_t i = work->count; i-- > assigned;)
        queue_give_back(self->run->queue, work->attempts[i]);
    return fine && submitter_send(self->submitter);
}

const struct job_view *dispatch_follow(struct dispatch *self, const struct job *job)
{
    return &follow(self, job)->view;
}

void dispatch_hold(struct dispatch *self, const struct job_view *job, struct attempt_spec *attempt,
                   const struct assignment *assignment)
{
    hold(self, (struct job_work *)job, attempt, assignment);
}

void dispatch_revoke_unpublished(struct dispatch *self, const struct job_view *job)
{
    revoke_chunks(self, (struct job_work *)job);
}

const struct job_view *dispatch_next(const struct dispatch *self, const struct job_view *job)
{
    return (const struct job_view *)(job ? TAILQ_NEXT((const struct job_work *)job, link)
                                         : TAILQ_FIRST(&self->jobs));
}

const struct attempt_spec *dispatch_first_attempt(const struct job_view *job)
{
    const struct job_work *work = (const struct job_work *)job;
    return work->count ? work->items[0].attempt : NULL;
}

static void add_chunk(struct dispatch *self, struct job_work *work,
                      struct attempt_spec *const *attempts, size_t count, bool more)
{
    struct chunk_address at = address_of(work->job, work->next_chunk);
    if (!outbox_add(self->outbox, at, &(struct chunk){at.job, .more = more, attempts, count})) {
        for (size_t i = count; i-- > 0;)
            queue_give_back(self->run->queue, attempts[i]);
        return;
    }
    work->view.moved_s = work->view.load.tasks ? work->view.moved_s : now_s(self);
    work->view.is_fed = more;
    work->next_chunk++;
    hold_all(self, work, attempts, count);
}

void dispatch_offer(struct dispatch *self, const struct job_view *job,
                    struct attempt_spec *const *attempts, size_t count)
{
    add_chunk(self, (struct job_work *)job, attempts, count, true);
}

void dispatch_finish(struct dispatch *self, const struct job_view *job)
{
    add_chunk(self, (struct job_work *)job, NULL, 0, false);
}

void dispatch_publish(struct dispatch *self)
{
    outbox_publish(self->outbox);
}

void dispatch_revoke(struct dispatch *self, const struct job_view *job)
{
    struct job_work *work = (struct job_work *)job;
    if (!job->unstarted || work->claimed_below == work->next_chunk)
        return;
    revoke_chunks(self, work);
    sort_out(self, work);
}

void dispatch_ask_back(struct dispatch *self, const struct job_view *job)
{
    struct job_work *work = (struct job_work *)job;
    const struct submit *submit = &job->job->submission->submit;
    if (!work->was_asked_to_yield && job->job->begun && job->unstarted && !submit->is_fed)
        work->was_asked_to_yield = claim_ask_to_yield(self->run->plan->ledger, &job->job->writer);
}

void dispatch_let_go(struct dispatch *self, const struct job_view *job)
{
    fleet_remove(self->fleet, job->job->submission);
    forget(self, (struct job_work *)job);
}

bool dispatch_withdraw(struct dispatch *self, const struct job_view *job, const char *why)
{
    return fleet_withdraw_job(self->fleet, job->job, why);
}

bool dispatch_has_room(struct dispatch *self)
{
    return disk_wait_has_room(intake_disk_wait(self->intake), !TAILQ_EMPTY(&self->jobs));
}

const char *dispatch_wait_reason(const struct dispatch *self)
{
    return disk_wait_reason(intake_disk_wait(self->intake));
}

void dispatch_mark_adopted(const struct dispatch *self, uint8_t *choices)
{
    for (struct job_work *work = TAILQ_FIRST(&self->jobs); work; work = TAILQ_NEXT(work, link))
        for (size_t i = 0; i < work->count; i++)
            for (size_t k = 0; k < queue_task_count(work->items[i].attempt); k++)
                choices[queue_task_at(self->run->queue, work->items[i].attempt, k)] = CHOICE_ADOPT;
}
