#include "engine/opening.h"

#include "engine/upstream.h"

static const struct history *history_of(const struct campaign *campaign, size_t task)
{
    return ledger_find(campaign->ledger, campaign->tasks.items[task].id);
}

/* A repeated run writes only what is new. */
static void record_note(struct session *session, size_t task, enum event_kind kind, const char *why)
{
    const struct history *history = history_of(session->campaign, task);
    if (!history || !str_equal(history->note, why))
        session_record(session, &(struct event){.kind = kind,
                                                .id = session->campaign->tasks.items[task].id,
                                                .why = why});
}

static void record_choice(struct session *session, size_t task)
{
    const struct campaign *campaign = session->campaign;
    const char *id = campaign->tasks.items[task].id;
    enum choice choice = campaign->choices[task];
    if (choice == CHOICE_RUN_CHANGED || choice == CHOICE_RUN_AGAIN) {
        const char *why = choice == CHOICE_RUN_CHANGED ? "its input changed"
                          : campaign->spec->rerun      ? "--rerun"
                                                       : "its command changed";
        session_record(session, &(struct event){.kind = EVENT_REDO, .id = id, .why = why});
    } else if (choice == CHOICE_WAIT) {
        AUTO(str_free) char *why = upstream_hindrance(campaign->upstream, id);
        const struct history *history = history_of(campaign, task);
        if (history && history->status == STATUS_OK)
            session_record(session, &(struct event){.kind = EVENT_REDO, .id = id, .why = why});
        record_note(session, task, EVENT_WAITING, why);
    }
}

static bool says_the_same(const struct decision *a, const struct decision *b)
{
    return a && a->verb == b->verb && request_equal(&a->request, &b->request) &&
           str_equal(a->flag, b->flag) &&
           (b->verb != NEXT_RETRY || str_equal(a->reason, b->reason));
}

static void record_ruling(struct session *session, const struct ruling *ruling)
{
    const struct campaign *campaign = session->campaign;
    const struct history *history = history_of(campaign, ruling->task);
    if (history->last->n > history->redo_after &&
        !says_the_same(history->decision, &ruling->decision))
        session_record(session, &(struct event){.kind = EVENT_DECISION,
                                                .id = history->id,
                                                .decided.decision = ruling->decision});
}

static void record_infeasible(struct session *session, const struct planned *item)
{
    const struct campaign *campaign = session->campaign;
    struct sizer_query query = sizer_query_of(&campaign->plan, item, &campaign->facts);
    AUTO(error_clear) struct error err = {0};
    AUTO(sizing_free) struct sizing sizing = {0};
    bool known = sizer_evaluate(campaign->sizer, &query, &sizing, &err);
    record_note(session, item->task, EVENT_INFEASIBLE, known ? sizing.reason : err.what);
}

void opening_record(struct session *session)
{
    const struct campaign *campaign = session->campaign;
    for (size_t i = 0; i < campaign->tasks.count; i++)
        record_choice(session, i);
    for (size_t i = 0; i < campaign->ruling_count; i++)
        record_ruling(session, &campaign->rulings[i]);
    for (size_t i = 0; i < campaign->plan.count; i++)
        if (!campaign->plan.items[i].feasible && campaign->spec->infeasible != INFEASIBLE_RUN)
            record_infeasible(session, &campaign->plan.items[i]);
}
