/* Journals what a plan decided. A repeated run writes only what is new. */
#include "plan/plan.h"
#include "plan/upstream.h"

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

static bool record_choice(const struct plan *plan, struct journal *journal, size_t task,
                          struct error *err)
{
    struct event event = {.kind = EVENT_REDO, .id = id_of(plan, task)};
    enum choice choice = plan->choices[task];
    if (choice == CHOICE_RUN_CHANGED || choice == CHOICE_RUN_AGAIN) {
        event.why = choice == CHOICE_RUN_CHANGED ? "its input changed" : "--rerun";
        return journal_append(journal, &event, err);
    }
    if (choice != CHOICE_WAIT)
        return true;
    AUTO(str_free) char *why = upstream_hindrance(plan->upstream, event.id);
    const struct history *history = ledger_find(plan->ledger, event.id);
    event.why = why;
    if (history && history->status == STATUS_OK && !journal_append(journal, &event, err))
        return false;
    event.kind = EVENT_WAITING;
    return record_note(plan, journal, &event, err);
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
    struct event note = {.kind = EVENT_INFEASIBLE,
                         .id = id_of(plan, item->task),
                         .why = known ? sizing.reason : failure.what};
    return record_note(plan, journal, &note, err);
}

bool plan_record(const struct plan *plan, struct journal *journal, struct error *err)
{
    for (size_t i = 0; i < plan->def->tasks.count; i++)
        if (!record_choice(plan, journal, i, err))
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
