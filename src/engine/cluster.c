/* The controller's life: taking over, each step, and stopping. */
#include "engine/cluster.h"

#include <linux/magic.h>
#include <math.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/show.h"
#include "base/signals.h"
#include "engine/agenda_state.h"
#include "engine/controller.h"
#include "store/claim.h"

enum {
    READS_PER_STEP = 2000, /* journals, so that a shared file system is not hammered */
    LOOK_AHEAD = 4,        /* elements tried beyond the last that has begun */
    CANCEL_PATIENCE_S = 15,
    LEAST_VANISH_WAIT_S = 10,
    NETWORK_LAG_S = 65, /* NFS caches attributes for up to 60 s */
    LOCAL_LAG_S = 2,
};

struct reserve cluster_reserve(const struct spec *spec)
{
    return pack_reserve(spec->on);
}

bool cluster_check(const struct plan *plan, struct error *err)
{
    const struct spec *spec = plan->def->spec;
    AUTO(strbuf_free) struct strbuf setup = {0};
    if (spec->jobs == 0) {
        error_hint(err, "leave out --on to debug a task here, or give -j 1");
        return error_set(err, "-j 0 runs tasks on this terminal, which a job does not have");
    }
    const struct scheduler_ops *ops = scheduler_find(spec->on);
    if (ops->check_spec && !ops->check_spec(spec, err))
        return false;
    return !spec->setup || shipment_read_setup(spec->setup, &setup, err);
}

char *pack_job_id(const struct pack *pack)
{
    const struct submission *record = pack->submission;
    if (!record || !record->job_id)
        return str_dup(pack->writer.origin.job_id);
    int32_t index = (int32_t)(pack->writer.origin.job - record->submit.first);
    return scheduler_job_id(record->submit.on, record->job_id,
                            record->submit.count > 1 ? index : NO_INDEX);
}

struct batch *batch_add(struct controller *self, const struct submission *record)
{
    struct batch *batch = xcalloc(1, sizeof *batch);
    batch->record = record;
    batch->submitted_s = self->now_s;
    batch->vanish_wait_s = fmax(self->vanish_wait_s, LEAST_VANISH_WAIT_S);
    batch->jobs = xcalloc(record->submit.count, sizeof *batch->jobs);
    for (uint32_t i = 0; i < record->submit.count; i++)
        batch->jobs[i] = (struct job){.batch = batch, .index = i, .stage = STAGE_DONE};
    self->batches = xrealloc(self->batches, self->batch_count + 1, sizeof(struct batch *));
    return self->batches[self->batch_count++] = batch;
}

struct job *batch_open_job(struct controller *self, struct batch *batch, uint32_t index)
{
    struct job *job = &batch->jobs[index];
    if (job->pack)
        return job;
    job->pack = batch->record->packs[index];
    job->dues = xcalloc(job->pack->count + 1, sizeof *job->dues);
    job->stage = STAGE_LIVE;
    job->alive_s = job->heard_s = self->now_s;
    batch->open++;
    self->open_jobs++;
    return job;
}

void batch_forget_doubt(struct batch *batch)
{
    if (batch->doubt)
        error_clear(batch->doubt);
    free(STEAL(batch->doubt));
}

void batch_accept(struct controller *self, struct batch *batch, const char *job_id)
{
    const struct submission *record = batch->record;
    session_record(self->session,
                   &(struct event){.kind = EVENT_ACCEPTED,
                                   .accepted = {record->run_number, record->submit.first, job_id}});
    batch_forget_doubt(batch);
    self->doubts_in_a_row = 0;
}

static void drop_empty_batches(struct controller *self)
{
    size_t kept = 0;
    for (size_t i = 0; i < self->batch_count; i++) {
        struct batch *batch = self->batches[i];
        if (batch->open) {
            self->batches[kept++] = batch;
            continue;
        }
        if (self->unsent.batch == batch)
            unsent_free(&self->unsent);
        batch_forget_doubt(batch);
        free(batch->jobs);
        free(batch);
    }
    self->batch_count = kept;
}

/* Each seat of the job that holds a task which the plan leaves to it. */
static void adopt_pack(struct controller *self, const struct submission *record, uint32_t index,
                       struct batch **batch)
{
    const struct plan *plan = self->plan;
    const struct pack *pack = record->packs[index];
    for (size_t i = 0; pack && i < pack->count; i++) {
        const struct seat *seat = &pack->seats[i];
        const struct task *task = tasklist_find(&plan->def->tasks, seat->history->id);
        uint32_t position = task ? (uint32_t)(task - plan->def->tasks.items) : 0;
        if (!task || plan->choices[position] != CHOICE_ADOPT || seat->history->seat != seat)
            continue;
        if (!*batch)
            *batch = batch_add(self, record);
        struct due *due = &batch_open_job(self, *batch, index)->dues[i];
        agenda_adopt(self->session->agenda, position, seat->n, seat->request, due);
        agenda_mark(self->session->agenda, due, STATUS_QUEUED);
    }
}

static void adopt(struct controller *self)
{
    const struct ledger *ledger = self->plan->ledger;
    for (size_t i = 0; i < ledger->submission_count; i++) {
        struct batch *batch = NULL;
        for (uint32_t index = 0; index < ledger->submissions[i]->submit.count; index++)
            adopt_pack(self, ledger->submissions[i], index, &batch);
        const char *on = ledger->submissions[i]->submit.on;
        if (batch && !str_equal(on, self->scheduler->ops->name)) {
            AUTO(error_clear) struct error err = {0};
            error_write_what(&err, "this campaign still has jobs in %s", scheduler_title(on));
            error_hint(&err, "let them finish, or end them with 'snug cancel'");
            session_fail(self->session, &err);
        }
    }
    if (self->open_jobs)
        session_notice(self->session, "taking over %s job%s of an earlier run",
                       show_count((int64_t)self->open_jobs).text, plural((int64_t)self->open_jobs));
    self->urgent = self->open_jobs > 0;
}

/* How long tasks take; and, of a detached run, its bad nodes and the rounds that got nowhere. */
static void learn_from_ledger(struct controller *self)
{
    const struct ledger *ledger = self->plan->ledger;
    for (size_t i = 0; i < ledger->count; i++) {
        const struct history *history = ledger_at(ledger, i);
        if (history->status == STATUS_OK && history->last)
            feed_learn(self, history->last);
    }
    uint32_t first = self->plan->first_runner, fruitful = first;
    for (size_t i = 0; first && i < ledger->pack_count; i++) {
        const struct pack *pack = ledger->packs[i];
        if (pack->writer.origin.run_number < first)
            continue;
        if (pack->ended && pack->outcome == JOB_NODE_FAILED)
            blame_node(self, pack->writer.origin.host, "failed");
        if (pack->count && pack->begun &&
            !(pack->writer.stopped && pack->writer.stop == STOPPED_FAILED))
            fruitful = MAX(fruitful, pack->writer.origin.run_number + 1);
    }
    self->barren_rounds = first && self->runner > fruitful ? self->runner - fruitful - 1 : 0;
}

double cluster_file_lag_s(const char *dir)
{
    enum { XFS = 0x58465342, ZFS = 0x2fc12fc1 };
    static const uint32_t local[] = {EXT4_SUPER_MAGIC,  XFS,         ZFS,
                                     BTRFS_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC};
    struct statfs status;
    for (size_t i = 0; i < ARRAY_LEN(local) && dir && statfs(dir, &status) == 0; i++)
        if ((uint32_t)status.f_type == local[i])
            return 0;
    return NETWORK_LAG_S;
}

struct controller *controller_open(struct session *session, struct scheduler *scheduler,
                                   double now_s)
{
    struct controller *self = xcalloc(1, sizeof *self);
    *self = (struct controller){
        .session = session,
        .plan = session->plan,
        .scheduler = scheduler,
        .runner = journal_origin(session->journal)->run_number,
        .now_s = now_s,
        .started_s = now_s,
        .asked_s = now_s,
        .listed_s = now_s,
        .first_fed_s = INFINITY,
        .fed_s = -INFINITY,
        .next_job = 1,
        .barren = xcalloc(session->plan->def->tasks.count + 1, 1),
        .file_lag_s = fmax(cluster_file_lag_s(session->plan->ledger->dir), LOCAL_LAG_S),
    };
    if (self->plan->first_runner) /* all the rounds of a detached run are one run */
        session->agenda->recovery.first_runner = self->plan->first_runner;
    learn_from_ledger(self);
    adopt(self);
    if (!session->stopping)
        detach_take_over(self);
    return self;
}

/* Elements start in order, so the search for new journals ends soon after the last one found. */
static size_t read_batch(struct controller *self, struct batch *batch)
{
    size_t reads = 0, misses = 0;
    for (uint32_t i = 0; i < batch->record->submit.count && batch->open; i++) {
        struct job *job = &batch->jobs[i];
        bool expected = job->begun || job->phase >= JOB_ACTIVE || job->stage == STAGE_GONE;
        if (job->stage == STAGE_DONE || (!expected && misses >= LOOK_AHEAD))
            continue;
        follow_job(self, job);
        misses = job->begun ? 0 : misses + 1;
        conclude_job(self, job);
        reads++;
    }
    return reads;
}

static void read_journals(struct controller *self)
{
    size_t reads = 0;
    for (size_t done = 0; done < self->batch_count && reads < READS_PER_STEP; done++)
        reads += read_batch(self, self->batches[self->next_batch++ % self->batch_count]);
}

/* Jobs that have not begun are withdrawn, and with `cancelled` the others are ended too. */
static void withdraw_batch(struct controller *self, struct batch *batch, bool cancelled,
                           struct strvec *ids)
{
    AUTO(strvec_free) struct strvec elements = {0};
    bool whole = true;
    for (uint32_t i = 0; i < batch->record->submit.count; i++) {
        AUTO(error_clear) struct error err = {0};
        struct job *job = &batch->jobs[i];
        const struct pack *pack = batch->record->packs[i];
        if (job->stage == STAGE_DONE) {
            whole &= !pack || !pack_is_open(pack);
            continue;
        }
        bool revoked = revoke_job(self, job, cancelled);
        if (!revoked && cancelled)
            claim_ask_cancel(self->plan->ledger, &pack->writer, &err);
        /* A hold is someone's decision. Once released, the job does nothing. */
        if (job->stage == STAGE_LIVE && (cancelled || (revoked && job->phase != JOB_HELD)))
            strvec_take(&elements, batch->record->job_id ? pack_job_id(pack) : str_dup(""));
        else
            whole = false;
        if (revoked)
            retire_job(self, job, cancelled ? JOB_CANCELLED : JOB_NO_OUTCOME, NULL);
    }
    if (batch->record->job_id && whole && elements.count)
        strvec_push(ids, batch->record->job_id);
    else if (batch->record->job_id)
        strvec_extend(ids, &elements);
}

static void withdraw(struct controller *self, bool cancelled)
{
    AUTO(strvec_free) struct strvec ids = {0};
    AUTO(error_clear) struct error err = {0};
    for (size_t i = 0; i < self->batch_count; i++)
        if (str_equal(self->batches[i]->record->submit.on, self->scheduler->ops->name))
            withdraw_batch(self, self->batches[i], cancelled, &ids);
    if (ids.count && !cluster_cancel_listed(self->scheduler, self->plan->ledger, &ids, &err))
        session_notice(self->session,
                       "warning: %s; the jobs will do nothing more, and 'snug cancel' later takes "
                       "them off the queue",
                       err.what);
}

/* After a halt, jobs that have begun may finish. A signal other than Ctrl-C leaves all as it is. */
static bool wind_down(struct controller *self)
{
    enum stop_cause cause = self->session->cause;
    if (cause == STOPPED_SIGNAL || cause == STOPPED_SUPERSEDED || cause == STOPPED_DETACHED)
        return true;
    if (self->wound_down_for != cause + 1) {
        self->wound_down_for = cause + 1;
        self->stopping_s = self->now_s;
        withdraw(self, cause == STOPPED_CANCELLED);
    }
    return cause == STOPPED_FAILED || (self->plan->def->spec->detach && cause == STOPPED_HALTED) ||
           (cause == STOPPED_CANCELLED && self->now_s > self->stopping_s + CANCEL_PATIENCE_S);
}

double controller_step(struct controller *self, double now_s)
{
    struct session *session = self->session;
    self->now_s = now_s;
    read_journals(self);
    watch_step(self);
    drop_empty_batches(self);
    if (!session->stopping)
        feed_step(self);
    drop_empty_batches(self);
    if (!session->stopping && self->plan->def->spec->detach)
        detach_step(self);
    session_tick(session);
    if (session->stopping && wind_down(self))
        return -1;
    if (!self->open_jobs &&
        (session->stopping || (self->exhausted && !agenda_left(session->agenda))))
        return -1;
    return fmin(0.05 + (double)self->open_jobs / 500, 1);
}

void controller_close(struct controller *self)
{
    for (size_t i = 0; i < self->batch_count; i++)
        for (uint32_t k = 0; k < self->batches[i]->record->submit.count; k++)
            if (self->batches[i]->jobs[k].stage != STAGE_DONE)
                leave_job(self, &self->batches[i]->jobs[k]);
    drop_empty_batches(self);
    for (size_t i = 0; i < self->node_count; i++)
        free(self->nodes[i].name);
    free(self->nodes);
    map_free(&self->node_index);
    strvec_free(&self->avoid);
    site_free(&self->inventory);
    site_limits_free(&self->limits);
    shipment_free(&self->shipment);
    free(self->batches);
    free(self->barren);
    free(self);
}

void cluster_run(struct session *session)
{
    AUTO(error_clear) struct error err = {0};
    struct scheduler scheduler;
    if (!scheduler_open(&scheduler, session->plan->def->spec->on, &err)) {
        session_fail(session, &err);
        session->refused = true;
        return;
    }
    struct controller *controller = controller_open(session, &scheduler, clock_now_s());
    for (double wait_s; (wait_s = controller_step(controller, clock_now_s())) >= 0;) {
        int signal = signals_take(wait_s);
        if (signal && session->signal)
            break;
        if (signal)
            session_signal(session, signal);
    }
    if (controller->open_jobs && session->cause == STOPPED_SIGNAL)
        session_notice(session, "the jobs go on: repeat the command to take them over, or end "
                                "them with 'snug cancel'");
    controller_close(controller);
}
