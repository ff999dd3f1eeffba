#include "coordinator/intake.h"

#include <math.h>

#include "base/show.h"
#include "coordinator/no_progress.h"
#include "coordinator/reconcile.h"
#include "plan/disk_space.h"
#include "store/outputs.h"

struct intake {
    const struct coordinator *run;
    const struct job_def *def;
    struct bad_nodes *bad_nodes;
    struct run_times *run_times;
    struct no_progress *no_progress;
    struct disk_wait *disk;
    bool told_vram;
};

/* The coordinators of a detached run are one run, so a node that the earlier ones saw to fail stays
 * avoided. */
static void recall_nodes(const struct plan *plan, struct bad_nodes *bad_nodes)
{
    for (size_t i = 0; plan->first_run && i < plan->def->tasks.count; i++) {
        if (plan->choices[i] != CHOICE_KEEP_OK && plan->choices[i] != CHOICE_KEEP_FAILED)
            continue;
        const struct history *history = ledger_find(plan->ledger, plan->def->tasks.items[i].id);
        const struct attempt *last = history ? history->last : NULL;
        if (last && last->origin->run_number >= plan->first_run)
            bad_nodes_count(bad_nodes, last->origin->host, last->status, last->usage.elapsed_s);
    }
}

struct intake *intake_open(const struct coordinator *run, struct bad_nodes *bad_nodes,
                           struct run_times *run_times)
{
    const struct job_def *def = run->plan->def;
    struct intake *self = xmalloc(sizeof *self);
    *self = (struct intake){.run = run,
                            .def = def,
                            .bad_nodes = bad_nodes,
                            .run_times = run_times,
                            .no_progress = no_progress_open(run->plan, run->session, bad_nodes),
                            .disk = disk_wait_open(def->spec->dir, run->session)};
    recall_nodes(run->plan, bad_nodes);
    return self;
}

void intake_close(struct intake *self)
{
    no_progress_close(self->no_progress);
    disk_wait_close(self->disk);
    free(self);
}

struct disk_wait *intake_disk_wait(const struct intake *self)
{
    return self->disk;
}

const struct attempt *dispatched_record(const struct dispatched *item)
{
    const struct attempt *attempt = item->assignment->history->last;
    while (attempt && attempt->n > item->assignment->n)
        attempt = attempt->previous;
    return attempt && attempt->n == item->assignment->n ? attempt : NULL;
}

void intake_check_gpu(struct intake *self, const struct job *job)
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

void intake_attempt(struct intake *self, const struct job *job, const struct dispatched *item,
                    double now_s)
{
    const struct attempt *record = dispatched_record(item);
    const char *dir = self->def->spec->dir;
    run_times_note_end(self->run_times, record, item->started_s);
    run_times_note_memory(self->run_times, record, item->is_guess);
    if (record->status != STATUS_INTERRUPTED)
        no_progress_reset(self->no_progress);
    bad_nodes_count(self->bad_nodes, job->writer.origin.host, record->status,
                    fmax(record->usage.elapsed_s, now_s - item->started_s));
    bool full = record->status == STATUS_OUT_OF_STORAGE && disk_space_shortage(dir, true);
    if (completion_handle(self->run->completion, item->attempt, (struct end_report){full, false}))
        disk_wait_begin(self->disk, dir);
}

void intake_unstarted(struct intake *self, struct attempt_spec *attempt, const struct job_end *end)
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

static void count_no_progress(struct intake *self, const struct ended_job *ended)
{
    uint32_t most = 0;
    for (size_t i = 0; i < ended->count; i++) {
        uint32_t task = queue_task_of(self->run->queue, ended->items[i].attempt);
        uint32_t count = no_progress_count_task(self->no_progress, task);
        most = MAX(most, count);
    }
    no_progress_judge_job(self->no_progress, ended->job, ended->end, most);
}

static bool is_first(const struct assignment *assignment)
{
    return !assignment->chunk->number && assignment == assignment->chunk->assignments;
}

static void on_died(struct intake *self, const struct ended_job *ended)
{
    const struct job *job = ended->job;
    const struct job_end *end = ended->end;
    struct dead_job dead = {self->run->plan, self->run->session, job, end, 0};
    for (size_t i = 0; i < ended->count; i++)
        dead.running += dispatched_record(&ended->items[i]) != NULL;
    bool idle = !ended->has_started_any && ended->count &&
                !reconcile_unstarted(&dead, ended->items[0].attempt);
    for (const struct dispatched *item = ended->items; item < ended->items + ended->count; item++)
        if (dispatched_record(item))
            reconcile_attempt(&dead, item->attempt->task->id, dispatched_record(item),
                              is_first(item->assignment));
    bool failed = job->writer.stopped && job->writer.stop == STOPPED_FAILED;
    if (end->outcome == JOB_NODE_FAILED)
        bad_nodes_blame(self->bad_nodes, end->host, "were lost");
    else if ((idle || failed) && end->outcome != JOB_CANCELLED && end->outcome != JOB_PREEMPTED &&
             !end->left_no_trace)
        count_no_progress(self, ended);
}

/* Publishes the results that a dead job had recorded and not yet moved into place. */
static void recover_outputs(struct intake *self, const struct job *job)
{
    AUTO(error_clear) struct error err = {0};
    for (const struct job_chunk *at = job->begun ? job->chunks : NULL; at; at = at->next)
        for (size_t i = 0; i < at->count && !err.what; i++)
            if (!outputs_recover_task(self->run->plan->ledger, at->assignments[i].history, &err))
                session_fail(self->run->session, &err);
}

/* In the user's own job, no later agent could run what one has declined, as for want of time. */
static void stop_if_declined(struct intake *self, const struct ended_job *ended)
{
    const struct job_chunk *first = ended->job->chunks;
    while (first->next)
        first = first->next;
    if (ended->job->writer.stop_why || (first->released && !ended->has_started_any))
        session_stop(self->run->session, STOPPED_FINISHED,
                     ended->job->writer.stop_why ?: "the job's nodes cannot run the other tasks");
}

void intake_job(struct intake *self, const struct ended_job *ended)
{
    const struct job_end *end = ended->end;
    if (end->kind == JOB_END_DIED)
        on_died(self, ended);
    if (end->kind == JOB_END_FINISHED && !ended->job->submission->submit.tier)
        stop_if_declined(self, ended);
    job_end_record(end, ended->job, self->run->session);
    if (end->kind == JOB_END_DIED)
        recover_outputs(self, ended->job);
}
