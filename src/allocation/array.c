#include "allocation/array.h"

#include <math.h>
#include <unistd.h>

#include "allocation/job_ids.h"
#include "store/claim.h"

enum {
    LOOK_AHEAD = 4,         /* elements tried beyond the last that has begun */
    LASTING_S = 5,          /* a reason to wait is worth a notice after this long */
    START_UPDATE_S = 600,   /* between records that change only the expected start */
    FEW_ELEMENTS = 8,       /* to ask about one by one */
    CONFIRM_WAIT_S = 10,    /* a submission may be answered after a later listing is */
    BLIND_CONFIRM_S = 360,  /* with no listing: beyond the life of its credential */
    ENDED_ROW_LIFE_S = 200, /* Slurm lists an ended job for 300 s by default */
};

struct job_array {
    const struct fleet_setup *setup;
    struct poller *poller;
    const struct poll_times *times;
    const struct submission *submission;
    enum array_state state;
    struct allocation **jobs; /* by index; NULL once ended, and for other shards' */
    uint32_t count, open_count;
    uint32_t listing; /* the last one that showed any of them */
    double sent_s;    /* NAN until the step after the submit command, which may have taken long */
    double vanish_wait_s;
    bool told_held, told_stuck;

    char *reason; /* why the first of its waiting jobs waits, as last recorded */
    double reason_s, reason_recorded_s;
    uint32_t reason_listing; /* the last one that gave a reason */
    bool has_started_any;
};

struct job_array *array_new(const struct fleet_setup *setup, struct poller *poller,
                            const struct submission *submission, bool is_sent)
{
    struct job_array *array = xmalloc(sizeof *array);
    *array = (struct job_array){
        .setup = setup,
        .poller = poller,
        .times = poller_times(poller),
        .submission = submission,
        .state = submission->job_id ? ARRAY_ACCEPTED
                 : is_sent          ? ARRAY_UNCONFIRMED
                                    : ARRAY_UNSENT,
        .jobs = xcalloc(submission->submit.count, sizeof(struct allocation *)),
        .count = submission->submit.count,
        .sent_s = NAN,
        .vanish_wait_s = poller_times(poller)->vanish_wait_s,
    };
    return array;
}

void array_free(struct job_array *array)
{
    for (uint32_t i = 0; i < array->count; i++)
        if (array->jobs[i])
            allocation_free(array->jobs[i]);
    free(array->jobs);
    free(array->reason);
    free(array);
}

void array_add(struct job_array *array, const struct job *job, void *owner)
{
    array->jobs[job_index(job)] = allocation_new(job, owner, array->times->now_s);
    array->open_count++;
}

const struct submission *array_submission(const struct job_array *array)
{
    return array->submission;
}

enum array_state array_state(const struct job_array *array)
{
    return array->state;
}

size_t array_open_count(const struct job_array *array)
{
    return array->open_count;
}

const struct allocation_view *array_view(const struct job_array *array, uint32_t index)
{
    return array->jobs[index] ? allocation_view(array->jobs[index]) : NULL;
}

void array_note_sent(struct job_array *array, const char *job_id)
{
    const struct submission *submission = array->submission;
    array->state = job_id ? ARRAY_ACCEPTED : ARRAY_UNCONFIRMED;
    if (job_id)
        session_record(array->setup->session,
                       &(struct event){
                           .kind = EVENT_ACCEPTED,
                           .accepted = {submission->run_number, submission->submit.first, job_id}});
    else
        poller_hurry(array->poller);
}

static void end_job(struct job_array *array, uint32_t index, const struct job_end *end)
{
    const struct job_listener *listener = &array->setup->listener;
    listener->ended(listener->context, array_view(array, index)->owner, end);
    allocation_free(STEAL(array->jobs[index]));
    array->open_count--;
}

static void end_unrun(struct job_array *array, uint32_t index, enum job_end_kind kind,
                      const char *why)
{
    end_job(array, index, &(struct job_end){.kind = kind, .detail = (char *)why});
}

/* Makes sure that the job never begins. False if it has begun. */
static bool revoke_job(struct job_array *array, uint32_t index, bool cancelled)
{
    AUTO(error_clear) struct error err = {0};
    const struct job *job = array_view(array, index)->job;
    if (!claim_revoke_job(array->setup->ledger, job, cancelled, &err))
        session_fail(array->setup->session, &err);
    return job->revoked;
}

bool array_withdraw_job(struct job_array *array, uint32_t index, const char *why)
{
    if (!array->jobs[index] || !revoke_job(array, index, false))
        return false;
    end_unrun(array, index, JOB_END_WITHDRAWN, why);
    return true;
}

bool array_is_revoked(const struct job_array *array, uint32_t element)
{
    uint32_t agents = submit_agents(&array->submission->submit);
    for (uint32_t i = element * agents; i < (element + 1) * agents; i++)
        if (array->submission->jobs[i] && !array->submission->jobs[i]->revoked)
            return false;
    return true;
}

/* Last first, here and below, so that the tasks go back to the queue in their order. */
void array_abandon(struct job_array *array, enum job_end_kind kind, const char *why)
{
    for (uint32_t i = array->count; i-- > 0;)
        if (array->jobs[i])
            end_unrun(array, i, kind, why);
}

bool array_give_up_if_lost(struct job_array *array)
{
    const struct poll_times *times = array->times;
    if (array->state != ARRAY_UNCONFIRMED)
        return false;
    if (isnan(array->sent_s))
        array->sent_s = times->now_s;
    poller_hurry(array->poller);
    if (times->listed_s < array->sent_s + CONFIRM_WAIT_S &&
        times->now_s < array->sent_s + BLIND_CONFIRM_S)
        return false;
    array->state = ARRAY_LOST;
    for (uint32_t i = array->count; i-- > 0;)
        array_withdraw_job(array, i, "its submission was lost");
    return !array->open_count;
}

static void read_journal(struct job_array *array, uint32_t index)
{
    AUTO(error_clear) struct error err = {0};
    const struct fleet_setup *setup = array->setup;
    const struct allocation_view *view = array_view(array, index);
    const struct origin *origin = &view->job->writer.origin;
    if (!ledger_refresh_job(setup->ledger, origin->run_number, origin->job, &err))
        session_fail(setup->session, &err);
    if (allocation_note_read(array->jobs[index], array->times->now_s))
        poller_note_begun(array->poller);
    if (!view->begun)
        return;
    array->has_started_any = true;
    if (array->state != ARRAY_ACCEPTED && origin->job_id) { /* a job's id names its array */
        int32_t element;
        AUTO(str_free) char *id = setup->scheduler->ops->split_id(origin->job_id, &element);
        array_note_sent(array, id);
    }
    setup->listener.read(setup->listener.context, view->owner);
}

/* An element that is cancelled while it waits leaves no trace, though its array is still listed.
 * One that had run would have left a log, and a row that outlasts our last sight of it. */
static bool was_cancelled_alone(const struct job_array *array, const struct allocation_view *view,
                                const struct job_end *end)
{
    return end->left_no_trace && !end->row.host && array->listing == array->times->listing &&
           array->times->now_s - view->alive_s < ENDED_ROW_LIFE_S &&
           access(end->log_path, F_OK) != 0;
}

static void end_dead_job(struct job_array *array, uint32_t index, bool cancelling)
{
    const struct fleet_setup *setup = array->setup;
    const struct allocation_view *view = array_view(array, index);
    AUTO(job_end_free) struct job_end end = {0};
    AUTO(error_clear) struct error ignored = {0};
    job_end_gather(&end, view, setup->ledger, setup->diagnoser);
    if (cancelling || was_cancelled_alone(array, view, &end))
        job_end_set_outcome(&end, view->job, JOB_CANCELLED);
    if (!view->begun && !revoke_job(array, index, end.outcome == JOB_CANCELLED))
        return;
    if (!view->begun && end.outcome == JOB_NO_OUTCOME)
        poller_note_vanished(array->poller, array->vanish_wait_s);
    /* In case it is alive after all, on a node that the scheduler lost. */
    if (view->begun && !view->job->writer.stopped)
        claim_ask_cancel(setup->ledger, &view->job->writer, &ignored);
    end.predates_run = !view->seen_live && !view->begun &&
                       array->submission->run_number != session_run_number(setup->session);
    end_job(array, index, &end);
}

static bool has_finished(const struct job *job)
{
    return job->writer.stopped && job->writer.stop == STOPPED_FINISHED;
}

static void end_if_over(struct job_array *array, uint32_t index)
{
    const struct job *job = array_view(array, index)->job;
    const struct session_state *run = session_state(array->setup->session);
    if (job->revoked) { /* by `snug cancel`, which made its tasks cancelled */
        end_job(array, index, &(struct job_end){JOB_END_WITHDRAWN, .outcome = JOB_CANCELLED});
        return;
    }
    if (has_finished(job)) {
        end_job(array, index, &(struct job_end){JOB_END_FINISHED, .outcome = JOB_COMPLETED});
        return;
    }
    struct patience patience = {array->setup->file_lag_s, array->vanish_wait_s,
                                run->stopping && run->cause == STOPPED_CANCELLED};
    enum allocation_verdict verdict = allocation_judge(array->jobs[index], array->times, patience);
    if (verdict == VERDICT_ASK_SOON)
        poller_hurry(array->poller);
    else if (verdict == VERDICT_OVER)
        end_dead_job(array, index, patience.cancelling);
}

/* Elements start in order, so the search for new journals ends soon after the last one found. */
size_t array_read_journals(struct job_array *array)
{
    size_t reads = 0, misses = 0;
    for (uint32_t i = 0; i < array->count && array->open_count; i++) {
        const struct allocation_view *view = array_view(array, i);
        if (!view || (misses >= LOOK_AHEAD && !view->begun && view->phase < JOB_ACTIVE &&
                      view->state == ALLOCATION_LIVE))
            continue;
        read_journal(array, i);
        misses = view->begun ? 0 : misses + 1;
        end_if_over(array, i);
        reads++;
    }
    return reads;
}

/* Finds the next open job that a row is of: one for each of its nodes. *index starts at UINT32_MAX.
 */
static bool next_index(const struct job_array *array, const struct job_row *row, uint32_t *index)
{
    const struct submit *submit = &array->submission->submit;
    uint32_t agents = submit_agents(submit);
    uint32_t element = submit_elements(submit) == 1 ? 0 : (uint32_t)row->index;
    if (element >= submit_elements(submit))
        return false;
    *index = *index == UINT32_MAX ? element * agents : *index + 1;
    while (*index < (element + 1) * agents && !array->jobs[*index])
        ++*index;
    return *index < (element + 1) * agents;
}

static void give_up_stuck_job(struct job_array *array, uint32_t index, const char *reason,
                              struct strvec *to_cancel)
{
    const struct scheduler_ops *ops = array->setup->scheduler->ops;
    if (!revoke_job(array, index, false))
        return;
    AUTO(str_free) char *id = job_id_of(array_view(array, index)->job);
    AUTO(str_free)
    char *why = job_obstacle_text(ops, "would never start job", id, reason);
    bool tries_again = refusals_add(array->setup->refusals, array->submission);
    if (!array->told_stuck)
        session_notice(array->setup->session, "%s; snug cancels it%s", why,
                       tries_again ? ", and its tasks are tried in another job" : "");
    array->told_stuck = true;
    if (tries_again) /* the next job may well be stuck too */
        poller_hurry_anew(array->poller);
    strvec_push(to_cancel, id);
    end_unrun(array, index, tries_again ? JOB_END_WITHDRAWN : JOB_END_IMPOSSIBLE, why);
}

/* Records why the array's jobs wait, by the first such row of a listing, for `snug status`. */
static void note_reason(struct job_array *array, const struct job_row *row)
{
    const struct submission *submission = array->submission;
    if (row->phase >= JOB_ACTIVE || array->reason_listing == array->times->listing)
        return;
    array->reason_listing = array->times->listing;
    AUTO(str_free) char *text = job_row_waiting_text(row);
    double now_s = array->times->now_s;
    bool is_new = !str_equal(row->reason, array->reason);
    bool had_start = !str_equal(submission->pending, array->reason);
    if (str_equal(text, submission->pending) ||
        (!is_new && had_start && now_s < array->reason_recorded_s + START_UPDATE_S))
        return;
    str_set(&array->reason, str_dup(row->reason));
    array->reason_s = is_new ? now_s : array->reason_s;
    array->reason_recorded_s = now_s;
    session_record(
        array->setup->session,
        &(struct event){.kind = EVENT_PENDING,
                        .why = text,
                        .accepted = {submission->run_number, submission->submit.first, NULL}});
}

const char *array_lasting_reason(const struct job_array *array)
{
    bool lasts = array->reason_listing == array->times->listing &&
                 array->times->now_s >= array->reason_s + LASTING_S;
    return lasts && array->submission->pending && !array->has_started_any && !array->told_held &&
                   !array->told_stuck
               ? array->reason
               : NULL;
}

static void note_listed(struct job_array *array, uint32_t index, const struct job_row *row,
                        struct strvec *to_cancel)
{
    note_reason(array, row);
    allocation_note_listed(array->jobs[index], row, array->times);
    const struct allocation_view *view = array_view(array, index);
    if (view->state != ALLOCATION_LIVE)
        return;
    const char *reason = row->reason ? row->reason : row->state;
    if (view->phase == JOB_HELD && !array->told_held) {
        session_notice(array->setup->session,
                       "job %s is held (%s); snug waits until it is released",
                       array->submission->job_id, reason);
        array->told_held = true;
    }
    if (view->stuck_listings == 1) /* a second listing must confirm it */
        poller_hurry(array->poller);
    else if (view->stuck_listings > 1)
        give_up_stuck_job(array, index, reason, to_cancel);
}

void array_note_listed(struct job_array *array, const struct job_row *row, struct strvec *to_cancel)
{
    array->listing = array->times->listing;
    if (array->state != ARRAY_ACCEPTED)
        array_note_sent(array, row->id);
    for (uint32_t index = UINT32_MAX; next_index(array, row, &index);)
        note_listed(array, index, row, to_cancel);
}

void array_end_listing(struct job_array *array, struct strvec *to_recall)
{
    AUTO(strvec_free) struct strvec elements = {0};
    for (uint32_t i = 0; array->state != ARRAY_UNSENT && i < array->count; i++) {
        if (!array->jobs[i])
            continue;
        allocation_note_listing(array->jobs[i], array->times);
        if (!allocation_needs_recall(array->jobs[i]))
            continue;
        read_journal(array, i); /* most have simply finished, which their journals tell */
        if (has_finished(array_view(array, i)->job))
            end_if_over(array, i);
        else
            strvec_take(&elements, job_id_of(array_view(array, i)->job));
    }
    if (elements.count > FEW_ELEMENTS)
        strvec_push(to_recall, array->submission->job_id);
    else
        strvec_extend(to_recall, &elements);
}

void array_note_recalled(struct job_array *array, const struct job_row *row)
{
    for (uint32_t index = UINT32_MAX; next_index(array, row, &index);)
        if (allocation_needs_recall(array->jobs[index]))
            allocation_note_recalled(array->jobs[index], row, array->times->now_s);
}

/* Returns whether the scheduler should cancel it. A held job is left: a hold is someone's decision,
 * and once released the job does nothing. */
static bool withdraw(struct job_array *array, uint32_t index, bool cancelled)
{
    AUTO(error_clear) struct error ignored = {0};
    const struct allocation_view *view = array_view(array, index);
    bool revoked = revoke_job(array, index, cancelled);
    if (!revoked && cancelled)
        claim_ask_cancel(array->setup->ledger, &view->job->writer, &ignored);
    bool to_cancel =
        view->state == ALLOCATION_LIVE &&
        (cancelled || (array_is_revoked(array, job_element(view->job)) && view->phase != JOB_HELD));
    if (revoked)
        end_job(array, index,
                &(struct job_end){JOB_END_WITHDRAWN,
                                  .outcome = cancelled ? JOB_CANCELLED : JOB_NO_OUTCOME});
    return to_cancel;
}

void array_withdraw(struct job_array *array, bool cancelled, struct strvec *to_cancel)
{
    AUTO(strvec_free) struct strvec elements = {0};
    bool whole = true, has_id = array->state == ARRAY_ACCEPTED;
    for (uint32_t i = 0; i < array->count; i++) {
        const struct job *job = array->submission->jobs[i];
        if (!array->jobs[i])
            whole &= !job || !job_is_open(job);
        else if (withdraw(array, i, cancelled) && has_id)
            strvec_take(&elements, job_id_of(job));
        else
            whole = false;
    }
    if (whole && elements.count)
        strvec_push(to_cancel, array->submission->job_id);
    else
        strvec_extend(to_cancel, &elements);
}
