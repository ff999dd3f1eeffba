#include "plan/plan_record.h"

#include "plan/batching.h"
#include "store/outputs.h"

static const char *id_of(const struct plan *plan, size_t task)
{
    return plan->def->tasks.items[task].id;
}

static bool record_note(const struct plan *plan, struct journal *journal, const struct event *note,
                        struct error *err)
{
    const struct history *history = ledger_find(plan->ledger, note->id);
    return (history && str_equal(history->note, note->why)) || journal_append(journal, note, err);
}

static bool record_choice(const struct plan *plan, struct amender *amender,
                          struct fingerprinter *fingerprinter, struct journal *journal, size_t task,
                          struct error *err)
{
    struct event event = {.kind = EVENT_RELIST, .id = id_of(plan, task)};
    enum choice choice = plan->choices[task];
    const struct history *history =
        ledger_count(plan->ledger) ? ledger_find(plan->ledger, event.id) : NULL;
    if (history && history->withdrawn && shard_holds(plan->def->spec->shard, event.id) &&
        !journal_append(journal, &event, err))
        return false;
    if (choice == CHOICE_RUN_CHANGED || choice == CHOICE_RUN_AGAIN) {
        event.kind = EVENT_REDO;
        AUTO(str_free)
        char *halved = history && choice == CHOICE_RUN_AGAIN && !plan->def->spec->rerun
                           ? batching_why_halved(history->last)
                           : NULL;
        event.why = choice == CHOICE_RUN_CHANGED ? replay_currency_detail(history) : halved ?: "--rerun";
        return journal_append(journal, &event, err);
    }
    if (choice == CHOICE_KEEP_OK || choice == CHOICE_KEEP_FAILED)
        return plan->orders || amender_record(amender, fingerprinter, history, journal, err);
    if (choice != CHOICE_WAIT)
        return true;
    /* A stale result is current again if its earlier stage comes out the same. */
    AUTO(str_free) char *why = plan_hindrance(plan, event.id);
    if (history_succeeded(history) && history->status == STATUS_STALE && !plan->def->spec->rerun)
        return true;
    event = (struct event){.kind = EVENT_REDO, .id = event.id, .why = why};
    if (history_succeeded(history) && !journal_append(journal, &event, err))
        return false;
    event.kind = EVENT_WAITING;
    return record_note(plan, journal, &event, err);
}

static bool move_result_aside(const struct plan *plan, const char *id, struct error *err)
{
    AUTO(place_free)
    struct place place = outputs_place(plan->ledger, id, ledger_find(plan->ledger, id)->last->n);
    return outputs_unpublish(&place, err);
}

static bool record_withdrawal(const struct plan *plan, struct journal *journal, const char *id,
                              struct error *err)
{
    const char *why = replay_currency_detail(ledger_find(plan->ledger, id));
    return journal_append(journal, &(struct event){.kind = EVENT_WITHDRAW, .id = id, .why = why},
                          err);
}

static bool says_the_same(const struct decision *a, const struct decision *b)
{
    return a && a->verb == b->verb && request_equal(&a->request, &b->request) &&
           str_equal(a->flag, b->flag) &&
           (b->verb != NEXT_RETRY || str_equal(a->reason, b->reason));
}

static bool record_resume(const struct plan *plan, struct journal *journal,
                          const struct resume_decision *resume, struct error *err)
{
    const struct history *history = ledger_find(plan->ledger, id_of(plan, resume->task));
    struct event event = {
        .kind = EVENT_DECISION, .id = history->id, .decided.decision = resume->decision};
    return history->last->n <= history->redo_after ||
           says_the_same(history->decision, &resume->decision) ||
           journal_append(journal, &event, err);
}

static bool record_infeasible(const struct plan *plan, struct journal *journal,
                              const struct planned *item, struct error *err)
{
    struct sizer_query query = sizer_query_of(&plan->work, item, &plan->def->facts);
    AUTO(error_clear) struct error failure = {0};
    AUTO(sizing_free) struct sizing sizing = {0};
    bool known = sizer_evaluate(plan->def->sizer, &query, &sizing, &failure);
    FOR_EACH_MEMBER (task, &plan->work, item) {
        struct event note = {.kind = EVENT_INFEASIBLE,
                             .id = id_of(plan, task),
                             .why = known ? sizing.reason : failure.what};
        if (!record_note(plan, journal, &note, err))
            return false;
    }
    return true;
}

bool plan_record(const struct plan *plan, struct amender *amender,
                 struct fingerprinter *fingerprinter, struct journal *journal, struct error *err)
{
    for (size_t i = 0; i < plan->added_to.count; i++)
        if (!move_result_aside(plan, plan->added_to.items[i], err))
            return false;
    for (size_t i = 0; i < plan->withdrawals.count; i++)
        if (!record_withdrawal(plan, journal, plan->withdrawals.items[i], err))
            return false;
    for (size_t i = 0; i < plan->def->tasks.count; i++)
        if (!record_choice(plan, amender, fingerprinter, journal, i, err))
            return false;
    for (size_t i = 0; i < plan->resume_count; i++)
        if (!record_resume(plan, journal, &plan->resumes[i], err))
            return false;
    for (size_t i = 0; i < plan->work.count && plan->def->spec->infeasible != INFEASIBLE_RUN; i++)
        if (!plan->work.items[i].feasible &&
            !record_infeasible(plan, journal, &plan->work.items[i], err))
            return false;
    return true;
}
