#include "coordinator/spooling.h"

#include "base/compare.h"
#include "os/signals.h"

bool spooling_begin(const struct plan *plan, struct session *session, struct error *err)
{
    const struct job_def *def = plan->def;
    for (size_t i = 0; i < def->tasks.count && !session_is_stopping(session); i++) {
        const struct task *task = &def->tasks.items[i];
        if (!task->piece || !task->piece->is_packed || plan->choices[i] < CHOICE_RUN)
            continue;
        if (!piece_spool_provide(def->spool, task->input, task->piece, err))
            return false;
        int signal = signals_take(0);
        if (signal)
            session_signal(session, signal);
    }
    piece_spool_end_providing(def->spool);
    return true;
}

struct hashes {
    uint64_t *items;
    size_t count;
};

struct spool_needs {
    struct hashes wanted, listed; /* sorted */
    bool keeps_unlisted;          /* another shard may have been given other inputs */
};

static bool has(const struct hashes *hashes, uint64_t hash)
{
    return hashes->count &&
           bsearch(&hash, hashes->items, hashes->count, sizeof hash, compare_uint64);
}

static void sort(struct hashes *hashes)
{
    if (hashes->count)
        qsort(hashes->items, hashes->count, sizeof *hashes->items, compare_uint64);
}

static bool is_needed(void *context, uint64_t hash)
{
    const struct spool_needs *needs = context;
    return has(&needs->wanted, hash) || (needs->keeps_unlisted && !has(&needs->listed, hash));
}

static bool may_yet_run(const struct plan *plan, const struct task *task, bool goes_on)
{
    const struct history *history = ledger_find(plan->ledger, task->id);
    enum status status = history ? history->status : STATUS_PENDING;
    if (status == STATUS_QUEUED || status == STATUS_RUNNING)
        return true;
    return status != STATUS_OK && (goes_on || !shard_holds(plan->def->spec->shard, task->id));
}

void spooling_end(const struct plan *plan, const struct session *session)
{
    const struct job_def *def = plan->def;
    const struct session_state *state = session_state(session);
    bool goes_on = state->stopping && (state->cause == STOPPED_DETACHED ||
                                       (plan->orders && state->cause == STOPPED_SIGNAL));
    struct spool_needs needs = {.keeps_unlisted = def->spec->shard.count > 1};
    for (const struct task *task = def->tasks.items; task < def->tasks.items + def->tasks.count;
         task++) {
        if (!task->piece || !task->piece->is_packed)
            continue;
        *ARRAY_PUSH(needs.listed.items, needs.listed.count) = task->piece->hash;
        if (may_yet_run(plan, task, goes_on))
            *ARRAY_PUSH(needs.wanted.items, needs.wanted.count) = task->piece->hash;
    }
    sort(&needs.wanted);
    sort(&needs.listed);
    piece_spool_prune(def->spool, is_needed, &needs);
    free(needs.wanted.items);
    free(needs.listed.items);
}
