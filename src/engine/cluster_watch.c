/* Asks the scheduler about all jobs at once, seldom, and notes which it no longer runs. */
#include <math.h>

#include "base/show.h"
#include "engine/controller.h"

enum {
    LEAST_GAP_S = 2,
    MOST_GAP_S = 60,
    MOST_URGENT_GAP_S = 30,
    DOUBT_S = 10,        /* a submission may be answered after a later listing is */
    BLIND_DOUBT_S = 360, /* beyond the life of its credential */
    MOST_DOUBTS = 6,
    STALE_TRUST_S = 600, /* accounting may call a lost job live for ever */
    FEW_ELEMENTS = 8,    /* of one array, to ask about one by one */
};

static void index_batches(const struct controller *self, struct map *index)
{
    for (size_t i = 0; i < self->batch_count; i++)
        map_add(index, self->batches[i]->record->submit.name, (uint32_t)i);
}

/* By name, never by id, which may have been given to another job since. */
static struct batch *batch_of(const struct controller *self, const struct map *index,
                              const struct job_row *row)
{
    uint32_t found = row->name ? map_get(index, row->name) : MAP_MISSING;
    return found == MAP_MISSING ? NULL : self->batches[found];
}

static struct job *job_of(struct batch *batch, const struct job_row *row)
{
    uint32_t count = batch ? batch->record->submit.count : 0;
    int32_t index = count == 1 ? 0 : row->index;
    if (index < 0 || (uint32_t)index >= count || batch->jobs[index].stage == STAGE_DONE)
        return NULL;
    return &batch->jobs[index];
}

static void keep_row(struct job *job, struct job_row *row)
{
    if (!job->end)
        job->end = xcalloc(1, sizeof *job->end);
    struct job_row older = *job->end;
    *job->end = *row;
    *row = older;
}

static void mark_gone(const struct controller *self, struct job *job)
{
    if (job->stage != STAGE_GONE)
        job->gone_s = self->now_s;
    job->stage = STAGE_GONE;
}

static void mark_live(const struct controller *self, struct job *job)
{
    job->stage = STAGE_LIVE;
    job->alive_s = self->now_s;
    job->recalled = false;
    if (job->end)
        job_row_free(job->end);
    free(STEAL(job->end));
}

static void on_waiting(struct controller *self, struct job *job, const struct job_row *row,
                       struct strvec *given_up)
{
    struct batch *batch = job->batch;
    const char *reason = row->reason ? row->reason : row->state;
    self->urgent |= job->stuck_listings == 1;
    if (row->phase == JOB_HELD && !batch->told_held) {
        session_notice(self->session, "job %s is held (%s); snug waits until it is released",
                       batch->record->job_id, reason);
        batch->told_held = true;
    }
    if (job->stuck_listings >= 2 && give_up_job(self, job, reason))
        strvec_take(given_up, pack_job_id(job->pack));
}

static void on_listed(struct controller *self, struct job *job, struct job_row *row,
                      struct strvec *given_up)
{
    job->listing = self->listing;

    job->phase = row->phase;
    job->stuck_listings = row->phase == JOB_STUCK ? job->stuck_listings + 1 : 0;
    /* Back in the queue after it began: its next start will find the pack claimed. */
    bool requeued = row->phase < JOB_ACTIVE && job->begun && job->begun_s < self->now_s &&
                    !str_equal(row->state, "M");
    if (row->phase != JOB_ENDED && !requeued) {
        mark_live(self, job);
        job->seen_live = true;
        if (row->phase != JOB_ACTIVE)
            on_waiting(self, job, row, given_up);
        return;
    }
    mark_gone(self, job);
    if (requeued) {
        row->outcome = JOB_PREEMPTED;
        row->ran_again = job->recalled = true;
        str_set(&row->state, str_dup("and was put back in the queue"));
    }
    if (!job->end)
        keep_row(job, row);
}

static void apply_listing(struct controller *self, const struct map *index, struct job_rows *rows)
{
    AUTO(strvec_free) struct strvec given_up = {0};
    AUTO(error_clear) struct error err = {0};
    for (size_t i = 0; i < rows->count; i++) {
        struct job_row *row = &rows->items[i];
        struct batch *batch = batch_of(self, index, row);
        if (!batch)
            continue;
        batch->listing = self->listing;
        if (!batch->record->job_id)
            batch_accept(self, batch, row->id);
        struct job *job = job_of(batch, row);
        if (job)
            on_listed(self, job, row, &given_up);
    }
    if (given_up.count)
        cluster_cancel_listed(self->scheduler, self->plan->ledger, &given_up, &err);
    for (size_t i = 0; i < self->batch_count; i++) {
        struct batch *batch = self->batches[i];
        for (uint32_t k = 0; batch != self->unsent.batch && k < batch->record->submit.count; k++)
            if (batch->jobs[k].stage == STAGE_LIVE && batch->jobs[k].listing != self->listing)
                mark_gone(self, &batch->jobs[k]);
    }
}

static bool needs_recall(const struct job *job)
{
    return job->stage == STAGE_GONE && !job->recalled && job->batch->record->job_id;
}

static void ids_to_recall(struct controller *self, struct batch *batch, struct strvec *ids)
{
    AUTO(strvec_free) struct strvec elements = {0};
    for (uint32_t k = 0; k < batch->record->submit.count; k++) {
        struct job *job = &batch->jobs[k];
        /* Most have simply finished, which their journals tell. */
        if (needs_recall(job))
            follow_job(self, job);
        if (needs_recall(job) && job->pack->writer.stopped &&
            job->pack->writer.stop == STOPPED_FINISHED)
            conclude_job(self, job);
        if (needs_recall(job))
            strvec_take(&elements, pack_job_id(job->pack));
    }
    if (elements.count > FEW_ELEMENTS)
        strvec_push(ids, batch->record->job_id);
    else
        strvec_extend(ids, &elements);
}

static void apply_recalled(struct controller *self, struct job *job, struct job_row *row)
{
    if (row->phase == JOB_ENDED) {
        job->recalled = row->outcome != JOB_NO_OUTCOME;
        if (job->recalled)
            keep_row(job, row);
    } else if (!job->end && !row->may_be_stale) {
        mark_live(self, job);
    } else if (!job->end && self->now_s < job->alive_s + STALE_TRUST_S && !job->begun) {
        job->gone_s = self->now_s;
    }
}

static void recall(struct controller *self, const struct map *index)
{
    AUTO(strvec_free) struct strvec ids = {0};
    AUTO(job_rows_free) struct job_rows rows = {0};
    AUTO(error_clear) struct error err = {0};
    for (size_t i = 0; i < self->batch_count; i++)
        ids_to_recall(self, self->batches[i], &ids);
    if (ids.count)
        self->scheduler->ops->recall(self->scheduler, &ids, &rows, &err);
    for (size_t i = 0; i < rows.count; i++) {
        struct job *job = job_of(batch_of(self, index, &rows.items[i]), &rows.items[i]);
        if (job && needs_recall(job))
            apply_recalled(self, job, &rows.items[i]);
    }
    self->recalled_s = self->now_s;
}

/* A submission that no listing shows is revoked, so that it does nothing if it turns up late. */
static void settle_doubt(struct controller *self, struct batch *batch)
{
    if (isnan(batch->submitted_s))
        batch->submitted_s = self->now_s;
    bool overdue = self->listed_s >= batch->submitted_s + DOUBT_S ||
                   self->now_s >= batch->submitted_s + BLIND_DOUBT_S;
    if (batch->record->job_id || batch == self->unsent.batch || batch->doubt_settled)
        return;
    self->urgent = true;
    if (!overdue)
        return;
    batch->doubt_settled = true;
    for (uint32_t i = batch->record->submit.count; i-- > 0;)
        if (batch->jobs[i].stage != STAGE_DONE && revoke_job(self, &batch->jobs[i], false))
            retire_job(self, &batch->jobs[i], JOB_NO_OUTCOME, "its submission was lost");
    if (batch->doubt && !batch->open && ++self->doubts_in_a_row >= MOST_DOUBTS) {
        error_note(batch->doubt, "%d submissions in a row made no job", MOST_DOUBTS);
        error_hint(batch->doubt, "repeat the command once the scheduler takes jobs again");
        session_fail(self->session, batch->doubt);
    }
    batch_forget_doubt(batch);
}

/* Young runs ask more often, since that is when mistakes show. */
static bool is_time_to_ask(const struct controller *self)
{
    double gap_s = fmin(fmax((self->now_s - self->started_s) / 5, LEAST_GAP_S + 1), MOST_GAP_S);
    if (self->urgent)
        gap_s = fmin(gap_s, self->listing ? fmax(self->urgent_wait_s, 1) : 0);
    return self->now_s >= self->asked_s + fmax(gap_s, self->failed_wait_s);
}

static void ask(struct controller *self)
{
    AUTO(job_rows_free) struct job_rows rows = {0};
    AUTO(error_clear) struct error err = {0};
    AUTO(map_free) struct map index = {0};
    self->asked_s = self->now_s;
    self->urgent_wait_s =
        self->urgent ? fmin(self->urgent_wait_s * 1.5 + 0.5, MOST_URGENT_GAP_S) : 0;
    self->urgent = false;
    if (!self->scheduler->ops->list(self->scheduler, &rows, &err)) {
        if (self->failed_wait_s == 0)
            session_notice(self->session, "warning: %s; snug follows the jobs by their journals",
                           err.what);
        self->failed_wait_s = fmin(self->failed_wait_s * 1.5 + 1, MOST_GAP_S);
        return;
    }
    self->failed_wait_s = 0;
    self->listing++;
    self->listed_s = self->now_s;
    index_batches(self, &index);
    apply_listing(self, &index, &rows);
    job_rows_free(&rows);
    recall(self, &index);
}

void watch_step(struct controller *self)
{
    if (self->open_jobs && is_time_to_ask(self))
        ask(self);
    for (size_t i = 0; i < self->batch_count; i++)
        settle_doubt(self, self->batches[i]);
}
