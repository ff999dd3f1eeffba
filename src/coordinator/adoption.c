#include "coordinator/adoption.h"

#include "base/show.h"
#include "coordinator/takeover.h"

/* Follows the chunk's job, in *view, if the chunk has any task that the plan leaves to it. */
static void adopt_chunk(const struct coordinator *run, struct dispatch *dispatch,
                        const struct job_chunk *chunk, const struct job_view **view)
{
    const struct job *job = chunk->job;
    const struct tasklist *tasks = &run->plan->def->tasks;
    const char *on = job->submission->submit.on;
    for (const struct assignment *at = chunk->assignments; at < chunk->assignments + chunk->count;
         at++) {
        const struct task *task = tasklist_find(tasks, at->history->id);
        if (!task || run->plan->choices[task - tasks->items] != CHOICE_ADOPT ||
            at->history->assignment != at)
            continue;
        if (!str_equal(on, run->plan->def->spec->on)) {
            AUTO(error_clear) struct error err = {0};
            error_write_what(&err, "this campaign still has jobs in %s", scheduler_title(on));
            error_hint(&err, "let them finish, or end them with 'snug cancel'");
            session_fail(run->session, &err);
            return;
        }
        *view = *view ? *view : dispatch_follow(dispatch, job);
        dispatch_hold(dispatch, *view,
                      queue_adopt(run->queue, (uint32_t)(task - tasks->items), at->n, at->request),
                      at);
    }
}

static enum takeover takeover_for(const struct coordinator *run, const struct job *job)
{
    const struct plan *plan = run->plan;
    uint32_t run_number = job->writer.origin.run_number;
    if (plan->first_run && run_number >= plan->first_run)
        return TAKEOVER_FEED;
    enum takeover takeover =
        takeover_of(plan->ledger, run_number, session_run_number(run->session));
    /* Only a detached run's own jobs can hold its coordinator, so it must submit some. */
    return takeover == TAKEOVER_FEED && plan->def->spec->detach ? TAKEOVER_KEEP : takeover;
}

static void adopt_job(const struct coordinator *run, struct dispatch *dispatch,
                      const struct job *job, enum takeover takeover)
{
    const struct job_view *view = NULL;
    const struct submit *submit = &job->submission->submit;
    for (const struct job_chunk *chunk = job->chunks; chunk; chunk = chunk->next)
        adopt_chunk(run, dispatch, chunk, &view);
    if (!view && job_is_open(job) && submit->is_fed && submit->tier && takeover == TAKEOVER_FEED)
        view = dispatch_follow(dispatch, job);
    if (!view || (takeover == TAKEOVER_REPLACE &&
                  dispatch_withdraw(dispatch, view, "-j, a request or a cap was changed")))
        return;
    dispatch_revoke_unpublished(dispatch, view);
    if (takeover == TAKEOVER_REPLACE)
        dispatch_ask_back(dispatch, view);
    if (view->is_fed && takeover != TAKEOVER_FEED)
        dispatch_finish(dispatch, view);
}

void adoption_run(const struct coordinator *run, struct dispatch *dispatch)
{
    const struct ledger *ledger = run->plan->ledger;
    for (size_t i = 0; i < ledger_submission_count(ledger); i++) {
        const struct submission *submission = ledger_submission_at(ledger, i);
        enum takeover takeover = TAKEOVER_KEEP;
        for (uint32_t k = 0, seen = 0; k < submission->submit.count; k++) {
            const struct job *job = submission->jobs[k];
            if (job && job_is_open(job) && !seen++)
                takeover = takeover_for(run, job);
            if (job)
                adopt_job(run, dispatch, job, job_is_open(job) ? takeover : TAKEOVER_KEEP);
        }
    }
    dispatch_publish(dispatch);
    int64_t count = (int64_t)fleet_open_count(dispatch_fleet(dispatch));
    if (count && !run->plan->orders) /* the coordinators of a detached run are one run */
        session_notice(run->session, "taking over %s job%s of an earlier run",
                       show_count(count).text, plural(count));
}
