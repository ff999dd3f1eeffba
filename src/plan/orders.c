#include "plan/orders.h"

enum { MARKS = MARK_AMONG_FIRST | MARK_CANARY };

uint8_t orders_marks(const struct plan *plan, uint32_t task)
{
    return plan->orders[task] & MARKS;
}

static bool were_used(const struct plan *plan)
{
    for (size_t i = 0; i < ledger_run_count(plan->ledger); i++) {
        const struct header *header = ledger_run_at(plan->ledger, i)->header;
        if (header && header->continues == plan->first_run && header->run_number > plan->orders_run)
            return true;
    }
    return false;
}

/* For a task that was still to run when the orders were written. */
static enum choice choose_by_history(const struct plan *plan, const struct history *history)
{
    const struct assignment *given = history ? history->assignment : NULL;
    switch (history ? history->status : STATUS_PENDING) {
    case STATUS_PENDING:
    case STATUS_INFEASIBLE:
        return CHOICE_RUN;
    case STATUS_QUEUED:
    case STATUS_RUNNING:
        return CHOICE_ADOPT;
    case STATUS_OK:
        return CHOICE_KEEP_OK;
    case STATUS_CANCELLED:
        return given && given->chunk->assigned_by >= plan->first_run ? CHOICE_KEEP_FAILED
                                                                     : CHOICE_RUN;
    default:
        if (history->decision)
            return history->decision->verb == NEXT_RETRY ? CHOICE_RUN : CHOICE_KEEP_FAILED;
        /* Nobody has decided what follows this failure, so it is taken back from its job. */
        return given && history->last && given->n == history->last->n ? CHOICE_ADOPT : CHOICE_RUN;
    }
}

void orders_choose(const struct plan *plan, uint8_t *choices)
{
    const struct tasklist *tasks = &plan->def->tasks;
    bool is_outdated = were_used(plan);
    for (size_t i = 0; i < tasks->count; i++) {
        choices[i] = plan->orders[i] & ~MARKS;
        if (is_outdated && choices[i] >= CHOICE_ADOPT)
            choices[i] = choose_by_history(plan, ledger_find(plan->ledger, tasks->items[i].id));
    }
}
