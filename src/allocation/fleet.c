#include "allocation/fleet.h"

#include "allocation/job_ids.h"

enum {
    READS_PER_STEP = 2000, /* journals, so that a shared file system is not hammered */
    MAX_LOST_ARRAYS = 6,   /* in a row */
    MAX_DEPENDENCIES = 200,
    MAX_TOLD_REASONS = 8,
    MAX_CANCEL_GAP_S = 1800,
};

struct fleet {
    struct fleet_setup setup;
    struct poller *poller;
    uint32_t run_number;
    struct job_array **arrays;
    size_t count;
    size_t next_read; /* where reading goes on, when there are too many journals for one step */
    bool has_adopted, told_unrenewed;
    struct strvec told_reasons;
    struct strvec withdrawn; /* ids of jobs that the scheduler has yet to be told of */
    double cancel_at_s;

    const struct submission *unconfirmed; /* the last of ours that was, or NULL */
    struct error submit_said;             /* of that one */
    uint32_t lost_in_a_row, next_job_if_lost;
};

struct fleet *fleet_open(const struct fleet_setup *setup, double now_s)
{
    struct fleet *fleet = xmalloc(sizeof *fleet);
    *fleet = (struct fleet){.setup = *setup,
                            .poller = poller_open(setup->scheduler, setup->session, now_s),
                            .run_number = session_run_number(setup->session)};
    fleet->setup.refusals = refusals_open(setup->site);
    return fleet;
}

void fleet_close(struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->count; i++)
        array_free(fleet->arrays[i]);
    free(fleet->arrays);
    error_clear(&fleet->submit_said);
    poller_close(fleet->poller);
    refusals_close(fleet->setup.refusals);
    strvec_free(&fleet->told_reasons);
    strvec_free(&fleet->withdrawn);
    free(fleet);
}

void fleet_add(struct fleet *fleet, const struct job *job, void *owner)
{
    bool is_adopted = job->submission->run_number != fleet->run_number;
    if (!fleet->count || array_submission(fleet->arrays[fleet->count - 1]) != job->submission)
        *ARRAY_PUSH(fleet->arrays, fleet->count) =
            array_new(&fleet->setup, fleet->poller, job->submission, is_adopted);
    array_add(fleet->arrays[fleet->count - 1], job, owner);
    fleet->has_adopted |= is_adopted;
    if (is_adopted)
        poller_hurry(fleet->poller);
}

void fleet_remove(struct fleet *fleet, const struct submission *submission)
{
    size_t kept = 0;
    for (size_t i = 0; i < fleet->count; i++) {
        if (array_submission(fleet->arrays[i]) == submission)
            array_free(fleet->arrays[i]);
        else
            fleet->arrays[kept++] = fleet->arrays[i];
    }
    fleet->count = kept;
}

static void drop_ended_arrays(struct fleet *fleet)
{
    size_t kept = 0;
    for (size_t i = 0; i < fleet->count; i++) {
        if (array_open_count(fleet->arrays[i]))
            fleet->arrays[kept++] = fleet->arrays[i];
        else
            array_free(fleet->arrays[i]);
    }
    fleet->count = kept;
}

/* A row's array is found by name, never by id, which may have been given to another job since. */
static struct job_array *array_of(const struct fleet *fleet, const struct map *names,
                                  const struct job_row *row)
{
    uint32_t found = row->name ? map_get(names, row->name) : MAP_MISSING;
    return found == MAP_MISSING ? NULL : fleet->arrays[found];
}

/* Says once why jobs wait. `snug status` has each array's present reason. */
static void tell_reason(struct fleet *fleet, const struct job_array *array)
{
    const char *reason = array_lasting_reason(array);
    if (!reason || strvec_has(&fleet->told_reasons, reason) ||
        fleet->told_reasons.count >= MAX_TOLD_REASONS)
        return;
    strvec_push(&fleet->told_reasons, reason);
    session_notice(fleet->setup.session, "job %s is pending: %s", array_submission(array)->job_id,
                   array_submission(array)->pending);
}

/* Ends the run at a job that cannot start for its settings, unless one with them has begun: then
 * the fault is one node's, or has passed. */
static void refuse_if_blocked(struct fleet *fleet, const struct job_array *array,
                              const struct job_row *row)
{
    const struct ledger *ledger = fleet->setup.ledger;
    const struct scheduler_ops *ops = fleet->setup.scheduler->ops;
    uint32_t run_number = array_submission(array)->run_number;
    if (!row->blocks_all || session_is_stopping(fleet->setup.session))
        return;
    for (size_t i = 0; i < ledger_job_count(ledger); i++)
        if (ledger_job_at(ledger, i)->begun &&
            ledger_job_at(ledger, i)->writer.origin.run_number == run_number)
            return;
    AUTO(error_clear) struct error err = {0};
    error_write_what(&err, "%s cannot start job %s", ops->title, row->id);
    error_note(&err, "%s", row->reason);
    error_hint(&err, "%s",
               scheduler_advise(ops, row->reason) ?: "fix that, and repeat the command");
    session_refuse(fleet->setup.session, &err);
}

static void renew_jobs(struct fleet *fleet, const struct job_rows *rows)
{
    AUTO(error_clear) struct error err = {0};
    if (job_ids_renew(fleet->setup.scheduler, fleet->setup.ledger, rows, &err) ||
        fleet->told_unrenewed)
        return;
    fleet->told_unrenewed = true;
    session_notice(fleet->setup.session, "warning: %s; its tasks run again if it expires",
                   err.what);
}

static void poll_scheduler(struct fleet *fleet)
{
    AUTO(job_rows_free) struct job_rows listed = {0}, recalled = {0};
    AUTO(strvec_free) struct strvec to_cancel = {0}, to_recall = {0};
    AUTO(map_free) struct map names = {0};
    AUTO(error_clear) struct error ignored = {0};
    struct job_array *array;
    if (!fleet->count || !poller_list(fleet->poller, &listed))
        return;
    for (size_t i = 0; i < fleet->count; i++)
        map_add(&names, array_submission(fleet->arrays[i])->submit.name, (uint32_t)i);
    renew_jobs(fleet, &listed);
    for (size_t i = 0; i < listed.count; i++) {
        if (!(array = array_of(fleet, &names, &listed.items[i])))
            continue;
        refuse_if_blocked(fleet, array, &listed.items[i]);
        array_note_listed(array, &listed.items[i], &to_cancel);
    }
    job_ids_cancel(fleet->setup.scheduler, fleet->setup.ledger, &to_cancel, &ignored);
    for (size_t i = 0; i < fleet->count; i++) {
        array_end_listing(fleet->arrays[i], &to_recall);
        tell_reason(fleet, fleet->arrays[i]);
    }
    poller_recall(fleet->poller, &to_recall, &recalled);
    for (size_t i = 0; i < recalled.count; i++)
        if ((array = array_of(fleet, &names, &recalled.items[i])))
            array_note_recalled(array, &recalled.items[i]);
}

/* Fails the session when several submissions in a row have made no job. */
static void count_lost(struct fleet *fleet, const struct submission *lost)
{
    if (lost != fleet->unconfirmed)
        return;
    bool follows = lost->submit.first == fleet->next_job_if_lost;
    fleet->lost_in_a_row = follows ? fleet->lost_in_a_row + 1 : 1;
    fleet->next_job_if_lost = lost->submit.first + lost->submit.count;
    if (fleet->lost_in_a_row < MAX_LOST_ARRAYS)
        return;
    error_note(&fleet->submit_said, "%d submissions in a row created no job", MAX_LOST_ARRAYS);
    error_hint(&fleet->submit_said, "run 'snug resume' once the scheduler takes jobs again");
    session_fail(fleet->setup.session, &fleet->submit_said);
}

void fleet_step(struct fleet *fleet, double now_s)
{
    poller_set_time(fleet->poller, now_s);
    for (size_t done = 0, reads = 0; done < fleet->count && reads < READS_PER_STEP; done++)
        reads += array_read_journals(fleet->arrays[fleet->next_read++ % fleet->count]);
    drop_ended_arrays(fleet);
    poll_scheduler(fleet);
    for (size_t i = 0; i < fleet->count; i++)
        if (array_give_up_if_lost(fleet->arrays[i]))
            count_lost(fleet, array_submission(fleet->arrays[i]));
    drop_ended_arrays(fleet);
}

void fleet_withdraw(struct fleet *fleet, bool cancelled)
{
    AUTO(strvec_free) struct strvec ids = {0};
    AUTO(error_clear) struct error err = {0};
    for (size_t i = 0; i < fleet->count; i++)
        array_withdraw(fleet->arrays[i], cancelled, &ids);
    if (!job_ids_cancel(fleet->setup.scheduler, fleet->setup.ledger, &ids, &err))
        session_notice(fleet->setup.session,
                       "warning: %s; the jobs will do nothing more, and 'snug cancel' later takes "
                       "them off the queue",
                       err.what);
}

bool fleet_withdraw_job(struct fleet *fleet, const struct job *job, const char *why)
{
    struct job_array *array = fleet_find(fleet, job->submission);
    if (!array || !array_withdraw_job(array, job_index(job), why))
        return false;
    if (job->submission->job_id && array_is_revoked(array, job_element(job)))
        strvec_take(&fleet->withdrawn, job_id_of(job));
    return true;
}

void fleet_cancel_withdrawn(struct fleet *fleet, bool at_once)
{
    AUTO(error_clear) struct error ignored = {0};
    const struct poll_times *times = fleet_times(fleet);
    if (!fleet->withdrawn.count || (!at_once && times->now_s < fleet->cancel_at_s))
        return;
    job_ids_cancel(fleet->setup.scheduler, fleet->setup.ledger, &fleet->withdrawn, &ignored);
    strvec_free(&fleet->withdrawn);
    fleet->cancel_at_s =
        times->now_s + MIN(1 + (times->now_s - times->started_s) / 20, MAX_CANCEL_GAP_S);
}

void fleet_note_unconfirmed(struct fleet *fleet, struct job_array *array, struct error *said)
{
    array_note_sent(array, NULL);
    fleet->unconfirmed = array_submission(array);
    error_clear(&fleet->submit_said);
    fleet->submit_said = *said;
    *said = (struct error){0};
}

bool fleet_has_unconfirmed(const struct fleet *fleet)
{
    const struct job_array *array = fleet_find(fleet, fleet->unconfirmed);
    return array && array_state(array) == ARRAY_UNCONFIRMED;
}

struct job_array *fleet_find(const struct fleet *fleet, const struct submission *submission)
{
    for (size_t i = fleet->count; submission && i-- > 0;)
        if (array_submission(fleet->arrays[i]) == submission && array_open_count(fleet->arrays[i]))
            return fleet->arrays[i];
    return NULL;
}

struct refusals *fleet_refusals(const struct fleet *fleet)
{
    return fleet->setup.refusals;
}

const struct poll_times *fleet_times(const struct fleet *fleet)
{
    return poller_times(fleet->poller);
}

size_t fleet_open_count(const struct fleet *fleet)
{
    size_t count = 0;
    for (size_t i = 0; i < fleet->count; i++) {
        uint32_t agents = submit_agents(&array_submission(fleet->arrays[i])->submit);
        count += (array_open_count(fleet->arrays[i]) + agents - 1) / agents;
    }
    return count;
}

/* A job behind one that can never start would wait for ever too, and tell nobody. And a dependency
 * on a job that the scheduler has forgotten may end the dependent unrun. */
bool fleet_dependencies(struct fleet *fleet, double since_s, struct strvec *ids)
{
    const struct poll_times *times = fleet_times(fleet);
    bool seen = times->asked_s > since_s, known = times->listing || !fleet->has_adopted;
    for (size_t i = 0; i < fleet->count; i++) {
        const struct submission *submission = array_submission(fleet->arrays[i]);
        bool live = false;
        for (uint32_t k = 0; k < submission->submit.count; k++) {
            const struct allocation_view *view = array_view(fleet->arrays[i], k);
            if (!view || view->state != ALLOCATION_LIVE || view->is_exiting)
                continue;
            live = true;
            seen &= view->stuck_listings != 1 || times->listed_s < times->asked_s;
        }
        known &= submission->job_id || !array_open_count(fleet->arrays[i]);
        if (live && submission->job_id && ids->count < MAX_DEPENDENCIES)
            strvec_push(ids, submission->job_id);
    }
    if (!seen)
        poller_hurry(fleet->poller);
    return seen && known && ids->count;
}
