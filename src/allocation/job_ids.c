#include "allocation/job_ids.h"

#include "store/claim.h"

char *job_id_of(const struct job *job)
{
    const struct submission *submission = job->submission;
    if (!submission || !submission->job_id)
        return str_dup(job->writer.origin.job_id);
    return scheduler_job_id(submission->submit.on, submission->job_id,
                            submit_elements(&submission->submit) > 1 ? (int32_t)job_element(job)
                                                                     : NO_INDEX);
}

/* Adds the ids of the live jobs that the ledger names: whole arrays, and with `elements` each
 * element too. */
static bool list_ours(struct scheduler *scheduler, const struct ledger *ledger, bool elements,
                      struct strvec *ids, struct error *err)
{
    AUTO(job_rows_free) struct job_rows rows = {0};
    AUTO(map_free) struct map names = {0};
    AUTO(map_free) struct map seen = {0};
    if (!scheduler->ops->list(scheduler, &rows, err))
        return false;
    for (size_t i = 0; i < ledger_submission_count(ledger); i++)
        map_add(&names, ledger_submission_at(ledger, i)->submit.name, 0);
    for (uint32_t i = 0; i < rows.count; i++) {
        const struct job_row *row = &rows.items[i];
        if (row->phase == JOB_ENDED || !row->name || map_get(&names, row->name) == MAP_MISSING)
            continue;
        if (map_add(&seen, row->id, i) == i)
            strvec_push(ids, row->id);
        if (elements && row->index != NO_INDEX)
            strvec_take(ids, scheduler->ops->join_id(row->id, row->index));
    }
    return true;
}

bool job_ids_cancel(struct scheduler *scheduler, const struct ledger *ledger,
                    const struct strvec *ids, struct error *err)
{
    AUTO(strvec_free) struct strvec ours = {0};
    AUTO(strvec_free) struct strvec chosen = {0};
    AUTO(map_free) struct map wanted = {0};
    if (!ids->count)
        return true;
    if (!list_ours(scheduler, ledger, true, &ours, err))
        return false;
    for (size_t i = 0; i < ids->count; i++)
        map_add(&wanted, ids->items[i], 0);
    for (size_t i = 0; i < ours.count; i++)
        if (map_get(&wanted, ours.items[i]) != MAP_MISSING)
            strvec_push(&chosen, ours.items[i]);
    return scheduler->ops->cancel(scheduler, &chosen, err);
}

/* Cancels all of the campaign's jobs in the cluster that has this one. */
static bool cancel_with(const struct job *job, const struct ledger *ledger, size_t *count,
                        struct error *err)
{
    AUTO(strvec_free) struct strvec ids = {0};
    struct scheduler scheduler;
    if (!scheduler_open(&scheduler, job->submission->submit.on, ledger_cluster_of(ledger, job),
                        err) ||
        !list_ours(&scheduler, ledger, false, &ids, err) ||
        !scheduler.ops->cancel(&scheduler, &ids, err))
        return false;
    *count = ids.count;
    return true;
}

static bool tell_job(struct ledger *ledger, const struct job *job, struct error *err)
{
    return claim_revoke_job(ledger, job, true, err) &&
           (job->revoked || claim_ask_cancel(ledger, &job->writer, err));
}

bool job_ids_cancel_all(struct ledger *ledger, struct error *err)
{
    AUTO(strvec_free) struct strvec places = {0};
    AUTO(ptr_free)
    const struct job **samples = xcalloc(ledger_job_count(ledger) + 1, sizeof(struct job *));
    /* Last first, so that the next round of a detached run is revoked before it can start. */
    for (size_t i = ledger_job_count(ledger); i-- > 0;) {
        const struct job *job = ledger_job_at(ledger, i);
        if (!job_is_open(job))
            continue;
        if (!tell_job(ledger, job, err))
            return false;
        if (!job->submission || !job->submission->submit.on)
            continue;
        AUTO(str_free)
        char *place =
            str_printf("%s %s", job->submission->submit.on, ledger_cluster_of(ledger, job) ?: "");
        if (strvec_has(&places, place))
            continue;
        samples[places.count] = job;
        strvec_push(&places, place);
    }
    for (size_t i = 0, count; i < places.count; i++) {
        if (cancel_with(samples[i], ledger, &count, err))
            continue;
        error_note(err, "the tasks are cancelled all the same: running jobs end by themselves, and "
                        "queued ones will do nothing");
        error_hint(err, "once the scheduler answers, 'snug cancel' takes them off its queue");
        return false;
    }
    return true;
}

size_t job_ids_cancel_revoked(const struct ledger *ledger)
{
    AUTO(error_clear) struct error ignored = {0};
    size_t count = 0;
    for (size_t i = ledger_job_count(ledger); i-- > 0;) {
        const struct job *job = ledger_job_at(ledger, i);
        if (job->revoked && job->submission) {
            cancel_with(job, ledger, &count, &ignored);
            break;
        }
    }
    return count;
}

static bool has_open_job(const struct submission *submission)
{
    for (uint32_t i = 0; i < submission->submit.count; i++)
        if (submission->jobs[i] && job_is_open(submission->jobs[i]))
            return true;
    return false;
}

/* Whether the job may stay in the queue unless it is cancelled. One that is on a node ends by
 * itself, and may only seem to wait, since its state lags. */
static bool lingers(const struct job_row *row)
{
    return row->may_still_run || (row->phase < JOB_ACTIVE && (!row->host || row->blocks_all));
}

void job_ids_cancel_spent(struct scheduler *scheduler, const struct ledger *ledger,
                          const struct job_rows *rows)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(strvec_free) struct strvec ids = {0};
    AUTO(map_free) struct map spent = {0};
    for (size_t i = 0; i < ledger_submission_count(ledger); i++)
        if (!has_open_job(ledger_submission_at(ledger, i)))
            map_add(&spent, ledger_submission_at(ledger, i)->submit.name, 0);
    for (const struct job_row *row = rows->items; row < rows->items + rows->count; row++)
        if (lingers(row) && row->name && map_get(&spent, row->name) != MAP_MISSING &&
            !strvec_has(&ids, row->id))
            strvec_push(&ids, row->id);
    scheduler->ops->cancel(scheduler, &ids, &ignored);
}

bool job_ids_any_may_run(struct scheduler *scheduler, const struct ledger *ledger)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(job_rows_free) struct job_rows rows = {0};
    AUTO(map_free) struct map open = {0};
    for (size_t i = 0; i < ledger_submission_count(ledger); i++)
        if (has_open_job(ledger_submission_at(ledger, i)))
            map_add(&open, ledger_submission_at(ledger, i)->submit.name, 0);
    if (open.count && !scheduler->ops->list(scheduler, &rows, &ignored))
        return true;
    for (const struct job_row *row = rows.items; row < rows.items + rows.count; row++)
        if ((row->phase != JOB_ENDED || row->may_still_run) && row->name &&
            map_get(&open, row->name) != MAP_MISSING)
            return true;
    return false;
}

bool job_ids_is_around_us(const struct scheduler *scheduler, const struct job_row *row)
{
    int32_t index;
    struct enclosing_job own = scheduler_enclosing_job();
    AUTO(str_free) char *id = scheduler->ops->split_id(own.id, &index);
    return own.ops == scheduler->ops && str_equal(row->id, id);
}

/* The job that we run in may be an earlier stage's. */
bool job_ids_renew(struct scheduler *scheduler, const struct ledger *ledger,
                   const struct job_rows *rows, struct error *err)
{
    AUTO(map_free) struct map names = {0};
    AUTO(strvec_free) struct strvec leases = {0};
    bool renewed = true;
    for (const struct job_row *row = rows->items; row < rows->items + rows->count; row++) {
        if (!row->renewal_s || row->index > 0 || !row->name || strvec_has(&leases, row->lease))
            continue;
        for (size_t i = names.count; i < ledger_submission_count(ledger); i++)
            map_add(&names, ledger_submission_at(ledger, i)->submit.name, 0);
        if (map_get(&names, row->name) == MAP_MISSING && !job_ids_is_around_us(scheduler, row))
            continue;
        strvec_push(&leases, row->lease);
        renewed &= scheduler->ops->renew(scheduler, row, err);
    }
    return renewed;
}
