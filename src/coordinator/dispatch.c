#include "coordinator/dispatch.h"

#include <math.h>
#include <sys/queue.h>

#include "agent/disk_wait.h"
#include "base/show.h"
#include "coordinator/no_progress.h"
#include "coordinator/outbox.h"
#include "coordinator/reconcile.h"
#include "coordinator/takeover.h"
#include "os/fs_info.h"
#include "plan/disk_space.h"
#include "store/chunks.h"
#include "store/claim.h"
#include "store/outputs.h"

#define MIN_FILE_LAG_S 2.0

/* An attempt that a job has. */
struct dispatched {
    struct attempt_spec *attempt;
    const struct assignment *assignment;
    double started_s; /* when its start was read; NAN until then */
    bool is_guess;    /* its memory was a low guess, so its growth says nothing of others' */
};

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
    const struct job_def *def;
    struct fleet *fleet;
    struct submitter *submitter;
    struct bad_nodes *bad_nodes;
    struct no_progress *no_progress;
    struct run_times *run_times;
    struct disk_wait *disk;
    struct job_works jobs; /* the youngest first */
    struct outbox *outbox;
    bool told_vram;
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
    work->view = (struct job_view){job, job->submission->submit.is_fed && !job->has_last_chunk,
                                   .begun_s = now_s(self), .moved_s = now_s(self)};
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
    work->view.has_returned = false;
    work->view.moved_s = item->started_s = now_s(self);
    work->last_start_s = fmax(work->last_start_s, record_of(item)->started_s);
    work->claimed_below = MAX(work->claimed_below, item->assignment->chunk->number + 1);
    run_times_note_start(self->run_times, item->started_s);
    queue_mark(self->run->queue, item->attempt, STATUS_RUNNING);
}

static void hand_in(struct dispatch *self, struct job_work *work, struct dispatched *item)
{
    const struct attempt *record = record_of(item);
    const char *dir = self->def->spec->dir;
    note_start(self, work, item);
    work->view.has_returned = false;
    run_times_note_end(self->run_times, record, item->started_s);
    run_times_note_memory(self->run_times, record, item->is_guess);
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
                       "%s on %s has %s of GPU memory: give tier '%s' that vram in a site file",
                       header->gpu_name ? header->gpu_name : "the GPU", job->writer.origin.host,
                       show_bytes(header->gpu_bytes).text, tier->name);
    }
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
    for (struct dispatched *item = work->items; item < work->items + work->count; item++) {
        const struct attempt *record = record_of(item);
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
        compare_gpu(self, work->job);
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
    struct dead_job dead = {self->run->plan, self->run->session, job, end, 0};
    for (size_t i = 0; i < work->count; i++)
        dead.running += record_of(&work->items[i]) != NULL;
    revoke_chunks(self, work); /* in case it was only cut off, and comes back */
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
        end->predates_run && !run->plan->first_run && !session_is_stopping(run->session);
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

/* In the user's own job, no later agent could run what one has declined, as for want of time. */
static void stop_if_declined(struct dispatch *self, const struct job_work *work)
{
    const struct job_chunk *first = work->job->chunks;
    while (first->next)
        first = first->next;
    if (work->job->writer.stop_why || (first->released && !work->has_started_any))
        session_stop(self->run->session, STOPPED_FINISHED,
                     work->job->writer.stop_why ?: "the job's nodes cannot run the other tasks");
}

static void on_ended(void *context, void *owner, const struct job_end *end)
{
    struct dispatch *self = context;
    struct job_work *work = owner;
    if (end->kind == JOB_END_DIED)
        on_died(self, work, end);
    if (end->kind == JOB_END_FINISHED && !work->job->submission->submit.tier)
        stop_if_declined(self, work);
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
    if (work->job->writer.stopped && work->next_chunk > 1)
        chunks_remove_later(ledger_rundir(self->run->plan->ledger),
                            work->job->writer.origin.run_number, work->job->writer.origin.job);
    if (is_only_agent(work))
        account_charge_job(queue_account(self->run->queue), work->job);
    forget(self, work);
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

static enum takeover takeover_for(const struct dispatch *self, const struct job *job)
{
    const struct plan *plan = self->run->plan;
    uint32_t run_number = job->writer.origin.run_number;
    if (plan->first_run && run_number >= plan->first_run)
        return TAKEOVER_FEED;
    enum takeover takeover =
        takeover_of(plan->ledger, run_number, session_run_number(self->run->session));
    /* Only a detached run's own jobs can hold its coordinator, so it must submit some. */
    return takeover == TAKEOVER_FEED && plan->def->spec->detach ? TAKEOVER_KEEP : takeover;
}

static void adopt_job(struct dispatch *self, const struct job *job, enum takeover takeover)
{
    struct job_work *work = NULL;
    const struct submit *submit = &job->submission->submit;
    for (const struct job_chunk *chunk = job->chunks; chunk; chunk = chunk->next)
        adopt_chunk(self, chunk, &work);
    if (!work && job_is_open(job) && submit->is_fed && submit->tier && takeover == TAKEOVER_FEED)
        work = follow(self, job);
    if (!work || (takeover == TAKEOVER_REPLACE &&
                  dispatch_withdraw(self, &work->view, "-j, a request or a cap was changed")))
        return;
    revoke_chunks(self, work); /* the earlier run may have died before it had published one */
    if (takeover == TAKEOVER_REPLACE)
        dispatch_ask_back(self, &work->view);
    if (work->view.is_fed && takeover != TAKEOVER_FEED)
        dispatch_finish(self, &work->view);
}

static void adopt(struct dispatch *self)
{
    const struct ledger *ledger = self->run->plan->ledger;
    for (size_t i = 0; i < ledger_submission_count(ledger); i++) {
        const struct submission *submission = ledger_submission_at(ledger, i);
        enum takeover takeover = TAKEOVER_KEEP;
        for (uint32_t k = 0, seen = 0; k < submission->submit.count; k++) {
            const struct job *job = submission->jobs[k];
            if (job && job_is_open(job) && !seen++)
                takeover = takeover_for(self, job);
            if (job)
                adopt_job(self, job, job_is_open(job) ? takeover : TAKEOVER_KEEP);
        }
    }
    dispatch_publish(self);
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
    TAILQ_INIT(&self->jobs);
    self->outbox = outbox_open(run->plan, run->session);
    self->no_progress = no_progress_open(run->plan, run->session, self->bad_nodes);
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
    adopt(self);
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
    return disk_wait_has_room(self->disk, !TAILQ_EMPTY(&self->jobs));
}

const char *dispatch_wait_reason(const struct dispatch *self)
{
    return disk_wait_reason(self->disk);
}

void dispatch_mark_adopted(const struct dispatch *self, uint8_t *choices)
{
    for (struct job_work *work = TAILQ_FIRST(&self->jobs); work; work = TAILQ_NEXT(work, link))
        for (size_t i = 0; i < work->count; i++)
            for (size_t k = 0; k < queue_task_count(work->items[i].attempt); k++)
                choices[queue_task_at(self->run->queue, work->items[i].attempt, k)] = CHOICE_ADOPT;
}
