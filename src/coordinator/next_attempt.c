#include "coordinator/next_attempt.h"

#include "plan/upstream.h"
#include "policy/escalation.h"

static bool did_the_same(const struct attempt *a, const struct attempt *b)
{
    return a->origin->command_hash == b->origin->command_hash && a->stamp.hash == b->stamp.hash &&
           pairs_equal(&escalation_notes(a)->shrunk, &escalation_notes(b)->shrunk);
}

/* The attempts whose checkpoints the next may resume from. Every attempt since the command or the
 * input last changed may have left a usable checkpoint. */
static struct checkpoint_ref find_checkpoints(const struct recovery *recovery,
                                              const struct history *history,
                                              const struct pairs *shrunk)
{
    const struct attempt *source = retry_checkpoint_source(recovery, history, shrunk);
    if (!source)
        return (struct checkpoint_ref){0};
    while (escalation_counted(history, source->previous) && did_the_same(source->previous, source))
        source = source->previous;
    return (struct checkpoint_ref){source->n, source->stamp.hash};
}

static void follow_decision(struct attempt_spec *attempt, const struct decision *decision,
                            const struct attempt *last)
{
    attempt->fresh_worker = decision->fresh_worker;
    attempt->whole_gpu = decision->whole_gpu;
    attempt->vram_is_guess =
        last->status == STATUS_OUT_OF_VRAM && escalation_notes(last)->device_shared;
    attempt->why = str_dup(decision->reason);
    for (size_t i = 0; i < decision->shrunk.count; i++)
        pairs_set(&attempt->shrunk, decision->shrunk.items[i].name,
                  decision->shrunk.items[i].value);
}

/* Adds the answers of the task's probes. A probe that failed is left out: it is an error only if a
 * formula needs it. */
static void add_probes(struct pairs *probes, const struct job_def *def, const struct task *task)
{
    for (size_t i = 0; i < def->spec->probes.count; i++) {
        AUTO(error_clear) struct error ignored = {0};
        const char *name = def->spec->probes.items[i].name, *text;
        if (def->facts.probe(def->facts.context, task, name, &text, &ignored))
            pairs_set(probes, name, text);
    }
}

void next_attempt_make(struct attempt_spec *attempt, const struct plan *plan,
                       const struct recovery *recovery, uint32_t task,
                       const struct request *request)
{
    const struct task *item = &plan->def->tasks.items[task];
    const struct history *history = ledger_find(plan->ledger, item->id);
    *attempt =
        (struct attempt_spec){.task = item, .n = history_next_n(history), .request = *request};
    add_probes(&attempt->probes, plan->def, item);
    if (plan->def->gather) {
        gather_members(plan->def->gather, item->id, &attempt->members);
        attempt->members_hash = gather_hash(plan->def->gather, item->id);
    }
    upstream_add_names(plan->upstream, item->id, &attempt->upstream);
    if (!history || !history->last || history->last->n <= history->redo_after)
        return;
    if (history->last->status == STATUS_INTERRUPTED)
        attempt->cut_off_s = MAX(history->last->usage.elapsed_s, 0);
    if (history->decision)
        follow_decision(attempt, history->decision, history->last);
    if (plan->def->spec->checkpoint.count)
        attempt->checkpoint = find_checkpoints(recovery, history, &attempt->shrunk);
}

/* All have one attempt number, which is new to each. */
void next_attempt_share(struct attempt_spec *attempt, const struct plan *plan,
                        const uint32_t *tasks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct member *member = ARRAY_PUSH(attempt->members.items, attempt->members.count);
        member->task = &plan->def->tasks.items[tasks[i]];
        add_probes(&member->probes, plan->def, member->task);
        upstream_add_names(plan->upstream, member->task->id, &member->upstream);
        ARRAY_PUSH(attempt->batch.items, attempt->batch.count)->id = member->task->id;
        attempt->n = MAX(attempt->n, history_next_n(ledger_find(plan->ledger, member->task->id)));
    }
}

void next_attempt_free(struct attempt_spec *attempt)
{
    members_free(&attempt->members);
    free(attempt->batch.items);
    free(attempt->why);
    pairs_free(&attempt->shrunk);
    pairs_free(&attempt->probes);
    pairs_free(&attempt->upstream);
}
