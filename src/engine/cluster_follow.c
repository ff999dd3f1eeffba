/* Follows a job through its journal, and hands its tasks back to the agenda. */
#include <math.h>

#include "base/show.h"
#include "engine/controller.h"
#include "store/claim.h"
#include "store/outputs.h"

enum { MOST_STRIKES = 2, SUSPECT_FAILURES = 5 };

static struct node *find_node(struct controller *self, const char *host)
{
    AUTO(str_free) char *name = str_ndup(host, strcspn(host, "."));
    uint32_t found = map_get(&self->node_index, name);
    if (found != MAP_MISSING)
        return &self->nodes[found];
    map_add(&self->node_index, name, (uint32_t)self->node_count);
    struct node *node = ARRAY_PUSH(self->nodes, self->node_count);
    node->name = STEAL(name);
    return node;
}

static void avoid(struct controller *self, const struct node *node, const char *why)
{
    if (strvec_has(&self->avoid, node->name))
        return;
    strvec_push(&self->avoid, node->name);
    session_notice(self->session, "avoiding node %s, where there is another: %s", node->name, why);
}

void blame_node(struct controller *self, const char *host, const char *what)
{
    struct node *node = host ? find_node(self, host) : NULL;
    if (!node || ++node->strikes < MOST_STRIKES)
        return;
    AUTO(str_free) char *why = str_printf("%u jobs %s there", node->strikes, what);
    avoid(self, node, why);
}

/* A node on which every task fails, while they succeed elsewhere, would swallow the queue. */
static void count_attempt(struct controller *self, const char *host, enum status status)
{
    struct node *node = host ? find_node(self, host) : NULL;
    self->successes += status == STATUS_OK;
    if (!node)
        return;
    node->successes += status == STATUS_OK;
    node->failures +=
        status == STATUS_ERROR || status == STATUS_CRASHED || status == STATUS_UNKNOWN;
    if (!node->successes && node->failures >= SUSPECT_FAILURES &&
        self->successes >= SUSPECT_FAILURES)
        avoid(self, node, "every task there has failed");
}

const struct attempt *job_attempt(const struct job *job, size_t position)
{
    const struct seat *seat = &job->pack->seats[position];
    const struct attempt *attempt = seat->history->last;
    while (attempt && attempt->n > seat->n)
        attempt = attempt->previous;
    return attempt && attempt->n == seat->n ? attempt : NULL;
}

static void hand_back(struct controller *self, struct job *job, size_t position)
{
    const struct attempt *attempt = job_attempt(job, position);
    feed_learn(self, attempt);
    if (attempt->status != STATUS_INTERRUPTED)
        self->barren_streak = 0;
    count_attempt(self, job->pack->writer.origin.host, attempt->status);
    const char *dir = self->plan->def->spec->dir;
    bool full = attempt->status == STATUS_OUT_OF_STORAGE && runner_shortage(dir, true);
    agenda_ended(self->session->agenda, &job->dues[position], full ? dir : NULL);
    job->dues[position].n = 0;
}

/* The site can only guess how much memory its cards have. */
static void compare_card(struct controller *self, const struct job *job)
{
    const struct header *header = job->pack->writer.header;
    const struct site *site = self->plan->def->site;
    for (size_t i = 0; header && header->gpu_bytes > 0 && i < site->tier_count; i++) {
        const struct tier *tier = &site->tiers[i];
        bool wrong = header->gpu_bytes < tier->vram_bytes - tier->vram_bytes / 10;
        if (self->told_vram || !str_equal(tier->name, job->batch->record->submit.tier) ||
            (tier->vram_bytes > 0 && !wrong))
            continue;
        self->told_vram = true;
        session_notice(self->session, "%s on %s has %s: give tier '%s' that vram in a site file",
                       header->gpu_name ? header->gpu_name : "the GPU",
                       job->pack->writer.origin.host, show_bytes(header->gpu_bytes).text,
                       tier->name);
    }
}

static void note_beginning(struct controller *self, struct job *job)
{
    job->begun = true;
    job->begun_s = job->heard_s = self->now_s;
    self->vanish_wait_s = 0;
    compare_card(self, job);
    /* 41_7 and 12[7].host name their arrays, whose submission may have been in doubt. */
    const char *id = job->pack->writer.origin.job_id;
    if (job->batch->record->job_id || !id)
        return;
    int32_t index;
    AUTO(str_free) char *array = self->scheduler->ops->split_id(id, &index);
    batch_accept(self, job->batch, array);
    if (self->unsent.batch == job->batch)
        unsent_free(&self->unsent);
}

/* An interruption waits for the job's end: from inside, a cancellation looks just the same. */
static bool has_ended(const struct attempt *attempt)
{
    return attempt && !attempt->unended && attempt->status != STATUS_RUNNING &&
           attempt->status != STATUS_INTERRUPTED;
}

void follow_job(struct controller *self, struct job *job)
{
    AUTO(error_clear) struct error err = {0};
    const struct pack *pack = job->pack;
    if (!ledger_refresh_job(self->plan->ledger, pack->writer.origin.run_number,
                            pack->writer.origin.job, &err))
        session_fail(self->session, &err);
    if (!pack->begun)
        return;
    if (!job->begun)
        note_beginning(self, job);
    if (pack->writer.heard_s != job->heard_mark_s) {
        job->heard_mark_s = pack->writer.heard_s;
        job->heard_s = self->now_s;
    }
    for (; job->settled < pack->count; job->settled++, job->running = false) {
        if (!job->dues[job->settled].n)
            continue;
        const struct attempt *attempt = job_attempt(job, job->settled);
        if (attempt && !job->running) {
            job->running = true;
            job->task_since_s = self->now_s;
            agenda_mark(self->session->agenda, &job->dues[job->settled], STATUS_RUNNING);
        }
        if (!has_ended(attempt))
            break;
        hand_back(self, job, job->settled);
    }
}

bool revoke_job(struct controller *self, struct job *job, bool cancelled)
{
    AUTO(error_clear) struct error err = {0};
    const struct origin *origin = &job->pack->writer.origin;
    if (!job->pack->begun && !job->pack->revoked &&
        !claim_revoke_job(self->plan->ledger, origin->run_number, origin->job, cancelled, &err))
        session_fail(self->session, &err);
    return job->pack->revoked;
}

void job_close(struct controller *self, struct job *job)
{
    if (job->end)
        job_row_free(job->end);
    free(STEAL(job->end));
    free(STEAL(job->dues));
    job->stage = STAGE_DONE;
    job->batch->open--;
    self->open_jobs--;
    /* A job that ends makes room for one that was refused, once the scheduler has noticed. */
    if (self->unsent.batch && job->begun) {
        self->retry_s = fmin(self->retry_s, self->now_s + 0.3);
        self->retry_wait_s = 0;
    }
}

void job_record_end(struct controller *self, const struct job *job, enum job_outcome word,
                    const char *why)
{
    const struct origin *origin = &job->pack->writer.origin;
    session_record(self->session,
                   &(struct event){.kind = EVENT_JOB_END,
                                   .why = why,
                                   .job_end = {origin->run_number, origin->job, word}});
}

/* Then the user has already repeated the command. The rounds of a detached run are one run. */
static bool was_gone_before_this_run(const struct controller *self, const struct job *job)
{
    return job->batch->record->run_number != self->runner && !job->seen_live && !job->begun &&
           !self->plan->first_runner && !self->session->stopping;
}

void retire_job(struct controller *self, struct job *job, enum job_outcome word, const char *why)
{
    AUTO(error_clear) struct error err = {0};
    const struct pack *pack = job->pack;
    if (why)
        job_record_end(self, job, word, why);
    bool clean = pack->writer.stopped && pack->writer.stop == STOPPED_FINISHED;
    for (size_t i = 0; !clean && pack->begun && i < pack->count; i++)
        if (!err.what && !outputs_recover_task(self->plan->ledger, pack->seats[i].history, &err))
            session_fail(self->session, &err);
    for (size_t i = pack->count; i-- > job->settled;) {
        if (!job->dues[i].n)
            continue;
        if (job_attempt(job, i))
            hand_back(self, job, i);
        else if (word == JOB_CANCELLED && !(why && was_gone_before_this_run(self, job)))
            agenda_drop(self->session->agenda, &job->dues[i]);
        else
            agenda_give_back(self->session->agenda, &job->dues[i]);
    }
    job_close(self, job);
}

void leave_job(struct controller *self, struct job *job)
{
    for (size_t i = job->settled; i < job->pack->count; i++)
        if (job->dues[i].n)
            free(job->dues[i].why);
    job_close(self, job);
}

bool give_up_job(struct controller *self, struct job *job, const char *reason)
{
    if (!revoke_job(self, job, false))
        return false;
    AUTO(str_free) char *id = pack_job_id(job->pack);
    AUTO(str_free)
    char *why =
        str_printf("%s would never start job %s: %s", self->scheduler->ops->title, id, reason);
    if (!job->batch->told_stuck)
        session_notice(self->session, "%s; it is withdrawn. Ask for less, or for another %s", why,
                       self->scheduler->ops->queue_noun);
    job->batch->told_stuck = true;
    retire_as_infeasible(self, job, why);
    return true;
}

void retire_as_infeasible(struct controller *self, struct job *job, const char *why)
{
    job_record_end(self, job, JOB_NO_OUTCOME, why);
    for (size_t i = 0; i < job->pack->count; i++) {
        const char *task = job->pack->seats[i].history->id;
        if (!job->dues[i].n)
            continue;
        session_record(self->session,
                       &(struct event){.kind = EVENT_INFEASIBLE, .id = task, .why = why});
        agenda_drop(self->session->agenda, &job->dues[i]);
    }
    job_close(self, job);
}
