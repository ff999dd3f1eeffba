#include "allocation/allocation.h"

#include <math.h>

#include "scheduler/script.h"

enum {
    HEARTBEAT_WAIT_S = 40, /* one is due every 30 s */
    BLIND_SILENCE_S = 180, /* where the scheduler cannot be asked */
    STOPPED_WAIT_S = 90,   /* for the scheduler to say why it signalled a job */
    STALE_TRUST_S = 600,   /* accounting may call a lost job live for ever */
};

/* Times are the coordinator's own. */
struct allocation {
    struct allocation_view view;
    struct job_row *end;
    bool recalled;       /* the scheduler has said how it ended */
    uint32_t listing;    /* the last one that showed it */
    double last_stamp_s; /* of its journal, by the job's clock: to tell whether that grew */
    double begun_s, heard_s, gone_s;
};

struct allocation *allocation_new(const struct job *job, void *owner, double now_s)
{
    struct allocation *allocation = xmalloc(sizeof *allocation);
    *allocation = (struct allocation){.view = {.job = job, .alive_s = now_s, .owner = owner},
                                      .heard_s = now_s};
    return allocation;
}

static void forget_end(struct allocation *allocation)
{
    if (allocation->end)
        job_row_free(allocation->end);
    free(STEAL(allocation->end));
    allocation->view.end = NULL;
}

void allocation_free(struct allocation *allocation)
{
    forget_end(allocation);
    free(allocation);
}

const struct allocation_view *allocation_view(const struct allocation *allocation)
{
    return &allocation->view;
}

bool allocation_note_read(struct allocation *allocation, double now_s)
{
    const struct job *job = allocation->view.job;
    bool is_new = job->begun && !allocation->view.begun;
    if (is_new) {
        allocation->view.begun = true;
        allocation->begun_s = now_s;
    }
    if (is_new || (job->begun && job->writer.heard_s != allocation->last_stamp_s)) {
        allocation->last_stamp_s = job->writer.heard_s;
        allocation->heard_s = now_s;
    }
    return is_new;
}

static void keep_end(struct allocation *allocation, const struct job_row *row)
{
    forget_end(allocation);
    allocation->view.end = allocation->end = xmalloc(sizeof *row);
    *allocation->end = job_row_copy(row);
    if (row->outcome == JOB_FAILED && row->exit_code == JOB_EXIT_TASKS_FAILED)
        allocation->end->outcome = JOB_COMPLETED; /* nothing was wrong with the job itself */
}

static void mark_gone(struct allocation *allocation, double now_s)
{
    if (allocation->view.state != ALLOCATION_GONE)
        allocation->gone_s = now_s;
    allocation->view.state = ALLOCATION_GONE;
}

static void mark_live(struct allocation *allocation, double now_s)
{
    allocation->view.state = ALLOCATION_LIVE;
    allocation->view.alive_s = now_s;
    allocation->recalled = false;
    forget_end(allocation);
}

void allocation_note_listed(struct allocation *allocation, const struct job_row *row,
                            const struct poll_times *times)
{
    struct allocation_view *view = &allocation->view;
    allocation->listing = times->listing;
    view->phase = row->phase;
    view->is_exiting = row->is_exiting;
    view->stuck_listings = row->phase == JOB_STUCK ? view->stuck_listings + 1 : 0;
    /* Pending again after it began, it was requeued: its next start will find its name taken. */
    bool requeued = row->phase < JOB_ACTIVE && !row->may_have_begun && view->begun &&
                    allocation->begun_s < times->now_s;
    if (row->phase != JOB_ENDED && !requeued) {
        mark_live(allocation, times->now_s);
        view->seen_live = true;
        return;
    }
    mark_gone(allocation, times->now_s);
    allocation->recalled |= requeued;
    if (allocation->end)
        return;
    keep_end(allocation, row);
    if (requeued) {
        allocation->end->outcome = JOB_PREEMPTED;
        allocation->end->ran_again = true;
        str_set(&allocation->end->state, str_dup("and was put back in the queue"));
    }
}

void allocation_note_listing(struct allocation *allocation, const struct poll_times *times)
{
    if (allocation->listing != times->listing)
        mark_gone(allocation, times->now_s);
}

bool allocation_needs_recall(const struct allocation *allocation)
{
    return allocation->view.state == ALLOCATION_GONE && !allocation->recalled &&
           allocation->view.job->submission->job_id;
}

void allocation_note_recalled(struct allocation *allocation, const struct job_row *row,
                              double now_s)
{
    if (row->phase == JOB_ENDED) {
        allocation->recalled = row->outcome != JOB_NO_OUTCOME;
        if (allocation->recalled)
            keep_end(allocation, row);
    } else if (!allocation->end && !row->may_be_stale) {
        mark_live(allocation, now_s);
    } else if (!allocation->end && !allocation->view.begun &&
               now_s < allocation->view.alive_s + STALE_TRUST_S) {
        allocation->gone_s = now_s;
    }
}

/* How long its journal must have been still. Only where the scheduler itself killed the job are its
 * processes known to be gone. A job that completed has closed its journal, so a stop must come. */
static double silence_needed_s(const struct job_row *end, double file_lag_s)
{
    if (!end || end->exit_code == JOB_EXIT_SECOND_COPY)
        return file_lag_s + HEARTBEAT_WAIT_S;
    if (end->outcome == JOB_COMPLETED)
        return fmax(file_lag_s, 2 * HEARTBEAT_WAIT_S);
    bool may_live = end->may_still_run || end->outcome == JOB_NO_OUTCOME ||
                    end->outcome == JOB_NODE_FAILED || end->ran_again;
    return file_lag_s + (may_live ? HEARTBEAT_WAIT_S : 0);
}

static bool has_been_silent(const struct allocation *allocation, const struct poll_times *times,
                            double file_lag_s)
{
    double silent_s = times->now_s - allocation->heard_s;
    /* The scheduler goes on listing a job that has lost one of several agents. */
    if (allocation->view.job->submission->submit.agents > 1 &&
        silent_s > file_lag_s + 2 * HEARTBEAT_WAIT_S)
        return true;
    if (allocation->view.state == ALLOCATION_LIVE)
        return silent_s > BLIND_SILENCE_S &&
               times->now_s - allocation->view.alive_s > BLIND_SILENCE_S;
    return silent_s >= silence_needed_s(allocation->end, file_lag_s) &&
           times->now_s - allocation->gone_s >= file_lag_s &&
           times->recalled_s >= allocation->gone_s;
}

static enum allocation_verdict judge_begun(const struct allocation *allocation,
                                           const struct poll_times *times, struct patience patience)
{
    const struct writer *writer = &allocation->view.job->writer;
    bool is_dead = writer->stopped || writer->liveness == LIVENESS_OVER;
    if ((writer->stopped && writer->stop != STOPPED_SIGNAL) || (is_dead && patience.cancelling))
        return VERDICT_OVER;
    /* A signal does not say whether it was a cancel, a time limit or a preemption. */
    bool is_explained =
        allocation->view.state == ALLOCATION_GONE && times->recalled_s >= allocation->gone_s;
    if (writer->stopped ? is_explained || times->now_s - allocation->heard_s > STOPPED_WAIT_S
                        : has_been_silent(allocation, times, patience.file_lag_s))
        return VERDICT_OVER;
    return is_dead ? VERDICT_ASK_SOON : VERDICT_LIVE;
}

/* Revoking is safe whatever the truth, so these waits only spare the queue needless jobs. */
static enum allocation_verdict judge_unbegun(const struct allocation *allocation,
                                             const struct poll_times *times,
                                             struct patience patience)
{
    const struct job_row *end = allocation->end;
    if (allocation->view.state != ALLOCATION_GONE || times->recalled_s < allocation->gone_s ||
        !allocation->view.job->submission->job_id)
        return VERDICT_LIVE;
    if (end && end->outcome == JOB_COMPLETED)
        return times->now_s >= allocation->gone_s + silence_needed_s(end, patience.file_lag_s) / 2
                   ? VERDICT_OVER
                   : VERDICT_LIVE;
    if (end && end->outcome != JOB_NO_OUTCOME)
        return VERDICT_OVER;
    return times->listed_s >= allocation->gone_s + patience.vanish_wait_s ? VERDICT_OVER
                                                                          : VERDICT_ASK_SOON;
}

enum allocation_verdict allocation_judge(const struct allocation *allocation,
                                         const struct poll_times *times, struct patience patience)
{
    return (allocation->view.begun ? judge_begun : judge_unbegun)(allocation, times, patience);
}
