#include "plan/plan.h"

#include "plan/upstream.h"
#include "store/results.h"

struct retry_case plan_retry_case(const struct plan *plan, uint32_t task, struct sizing *sizing)
{
    const struct task *item = &plan->def->tasks.items[task];
    const struct history *history = ledger_find(plan->ledger, item->id);
    struct retry_case result = {.history = history};
    if (!history || !history->last ||
        !(plan->def->spec->spill.text || history->status == STATUS_OUT_OF_VRAM))
        return result;
    const struct attempt_notes *notes = history->last->notes;
    int64_t device_bytes = notes ? notes->device_bytes : 0;
    struct sizer_query query = {.task = item,
                                .facts = &plan->def->facts,
                                .request = history->last->request,
                                .gpu_share_bytes = device_bytes,
                                .gpu_total_bytes = device_bytes,
                                .predict_device = !device_bytes,
                                .shrunk = notes ? &notes->shrunk : NULL};
    AUTO(error_clear) struct error ignored = {0};
    if (sizer_evaluate(plan->def->sizer, &query, sizing, &ignored))
        result.sizing = sizing;
    return result;
}

char *plan_hindrance(const struct plan *plan, const char *id)
{
    char *why = plan->assume_upstream ? NULL : upstream_hindrance(plan->upstream, id);
    return why || !plan->def->gather ? why : gather_hindrance(plan->def->gather, id);
}

struct currency_setup plan_currency_setup(const struct plan *plan)
{
    const struct spec *spec = plan->def->spec;
    return (struct currency_setup){spec, &plan->def->tasks, upstream_ledgers(plan->upstream),
                                   .earlier_count =
                                       plan->assume_upstream ? 0 : upstream_count(plan->upstream),
                                   .gather = plan->def->gather};
}

void plan_judge_again(const struct plan *plan, struct shard shard)
{
    struct currency_setup setup = plan_currency_setup(plan);
    struct currency_check *check = currency_open(plan->ledger, &setup);
    currency_judge(check, shard);
    currency_close(check);
}

bool plan_has_stale(const struct plan *plan)
{
    for (size_t i = 0; i < ledger_count(plan->ledger); i++)
        if (ledger_at(plan->ledger, i)->status == STATUS_STALE &&
            job_def_find_selected(plan->def, ledger_at(plan->ledger, i)->id))
            return true;
    return false;
}

bool plan_retire_results(const struct plan *plan, struct error *err)
{
    for (size_t i = 0; i < ledger_count(plan->ledger); i++) {
        const struct history *history = ledger_at(plan->ledger, i);
        bool follows = history->status == STATUS_OK && history->last->is_follower;
        if ((status_is_failure(history->status) || follows) &&
            job_def_find_selected(plan->def, history->id) &&
            !results_retire(plan->ledger, history, err))
            return false;
    }
    return true;
}
