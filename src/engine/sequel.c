/* What follows from the end of an attempt: a retry, a proposal, or the end of the run. */
#include "engine/agenda_state.h"

#include "engine/adviser.h"

enum { MOST_STORAGE_WAITS = 3 };

void agenda_record_decision(struct agenda *agenda, uint32_t task, const struct decision *decision)
{
    session_record(agenda->session, &(struct event){.kind = EVENT_DECISION,
                                                    .id = agenda->plan->def->tasks.items[task].id,
                                                    .decided.decision = *decision});
}

static void judge_canary(struct agenda *agenda, uint32_t task, enum status status)
{
    if (!agenda->canaries_out || agenda->tasks[task].rank >= agenda->canaries)
        return;
    agenda->canaries_out--;
    if (status == STATUS_OK || agenda->session->stopping)
        return;
    AUTO(str_free)
    char *why = str_printf("stopped, since the canary '%s' did not pass (%s)",
                           agenda->plan->def->tasks.items[task].id, status_name(status));
    session_stop(agenda->session, STOPPED_HALTED, why);
}

void agenda_settle(struct agenda *agenda, uint32_t task)
{
    const struct observer *observer = &agenda->session->observer;
    const struct history *history = agenda_history(agenda, task);
    enum status status = history ? history->status : STATUS_PENDING;
    AUTO(error_clear) struct error err = {0};
    agenda_count(agenda, task, status);
    judge_canary(agenda, task, status);
    if (agenda->decides)
        adviser_settled(agenda->adviser, task);
    if (observer->settled && !observer->settled(observer->context, task, &err))
        session_fail(agenda->session, &err);
}

static void judge_halt(struct agenda *agenda, uint32_t task, const struct history *history)
{
    const struct attempt_notes *notes = history->last->notes;
    struct halt_ending ending = {agenda->tasks[task].rank, history->id,
                                 notes ? notes->detail : NULL, history->status};
    AUTO(error_clear) struct error why = {0};
    /* Dues that were taken and have not started are still to be saved. */
    const size_t *counts = agenda->session->progress.counts;
    bool any_left = agenda_left(agenda) || counts[STATUS_PENDING] || counts[STATUS_QUEUED];
    if (!halt_note(&agenda->halt, &ending, &why) || !any_left)
        return;
    session_stop(agenda->session, STOPPED_HALTED, why.what);
    if (why.hint)
        session_notice(agenda->session, "stopping at %s; %s", why.notes, why.hint);
}

/* Waiting makes sense only for a shortage that can be seen to pass. */
static bool waits_for_room(struct agenda *agenda, uint32_t task, const char *short_path)
{
    if (short_path)
        agenda_wait_for_room(agenda, short_path);
    return short_path && agenda->tasks[task].storage_waits++ < MOST_STORAGE_WAITS;
}

static int64_t learned_step(struct agenda *agenda, uint32_t task, enum resource which,
                            enum status ran_out)
{
    const struct attempt *last = agenda_history(agenda, task)->last;
    if (last->status != ran_out)
        return 0;
    int64_t exceeded = MAX(request_get(&last->request, which),
                           which == RESOURCE_MEM ? last->usage.peak_mem_bytes : 0);
    return adviser_next(agenda->adviser, task, which, exceeded, last->usage.elapsed_s, false);
}

/* Records the decision, and returns whether the task is to run again in this session. */
static bool retry(struct agenda *agenda, uint32_t task, const char *short_path)
{
    AUTO(sizing_free) struct sizing sizing = {0};
    AUTO(retry_decision_free) struct decision decision = {0};
    struct retry_case failed = plan_retry_case(agenda->plan, task, &sizing);
    failed.learned_mem_bytes = learned_step(agenda, task, RESOURCE_MEM, STATUS_OUT_OF_MEMORY);
    failed.learned_time_s = learned_step(agenda, task, RESOURCE_TIME, STATUS_TIMEOUT);
    retry_decide(&agenda->recovery, &failed, &decision);
    if (agenda->no_retries && (decision.verb == NEXT_RETRY || decision.verb == NEXT_WAIT)) {
        decision.verb = NEXT_NOTHING;
        str_set(&decision.reason, str_printf("not retried: %s", agenda->no_retries));
    }
    agenda_record_decision(agenda, task, &decision);
    bool again = decision.verb == NEXT_RETRY ||
                 (decision.verb == NEXT_WAIT && waits_for_room(agenda, task, short_path));
    if (!again || agenda->session->stopping)
        return false;
    struct due due = agenda_make_due(agenda, task, &decision.request);
    agenda_count(agenda, task, STATUS_PENDING);
    agenda_enqueue(agenda, &due, false);
    return true;
}

static void charge(struct agenda *agenda, const struct attempt *attempt)
{
    if (!agenda->has_budget)
        return;
    struct spending spent = budget_of_attempt(attempt, agenda->plan->def->site);
    budget_charge(&agenda->budget, &spent);
}

void agenda_ended(struct agenda *agenda, struct due *due, const char *short_path)
{
    const struct history *history = agenda_history(agenda, due->task);
    if (!history || !history->last || history->last->n < due->n) {
        if (short_path)
            agenda_wait_for_room(agenda, short_path);
        agenda_give_back(agenda, due);
        return;
    }
    agenda_release(agenda, due);
    str_set(&due->why, NULL);
    charge(agenda, history->last);
    bool recorded = history->status != STATUS_RUNNING; /* else the journal has failed */
    if (agenda->decides && recorded && history->status != STATUS_OK &&
        retry(agenda, due->task, short_path))
        return;
    agenda->session->progress.ended +=
        history->status == STATUS_OK || status_is_failure(history->status);
    if (agenda->decides && recorded)
        judge_halt(agenda, due->task, history);
    agenda_settle(agenda, due->task);
}
