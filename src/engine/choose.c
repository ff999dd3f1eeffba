/* The planning of a campaign: which of its tasks are left to do, and under which requests. */
#include "engine/campaign.h"

#include "base/workq.h"
#include "engine/adviser.h"
#include "engine/upstream.h"
#include "input/list.h"
#include "policy/resume.h"
#include "runner/stamp.h"

bool campaign_passes_mem(const struct campaign *campaign)
{
    return recipe_uses(campaign->recipe, "mem") || recipe_uses(campaign->recipe, "mem_mb") ||
           recipe_uses(campaign->recipe, "mem_gb") ||
           (sizer_moves(campaign->sizer, "mem") & MOVES_COMMAND);
}

struct recovery campaign_recovery(const struct campaign *campaign)
{
    return (struct recovery){
        .spec = campaign->spec,
        .caps = &campaign->caps,
        .site = campaign->site,
        .reserve = {.mem_bytes = campaign->reserve.mem_bytes, .time_s = campaign->reserve.time_s},
        .command_hash = campaign->command_hash,
        .program_hash = campaign->program_hash,
        .program_text = recipe_text(campaign->recipe),
        .command_gets_mem = campaign_passes_mem(campaign),
        .first_runner = UINT32_MAX,
    };
}

struct retry_case campaign_retry_case(const struct campaign *campaign, uint32_t task,
                                      struct sizing *sizing)
{
    const struct task *item = &campaign->tasks.items[task];
    const struct history *history = ledger_find(campaign->ledger, item->id);
    struct retry_case result = {.history = history};
    if (!history || !history->last ||
        !(campaign->spec->spill.text || history->status == STATUS_OUT_OF_VRAM))
        return result;
    const struct attempt_notes *notes = history->last->notes;
    int64_t device_bytes = notes ? notes->device_bytes : 0;
    struct sizer_query query = {.task = item,
                                .facts = &campaign->facts,
                                .request = &history->last->request,
                                .gpu_share_bytes = device_bytes,
                                .gpu_total_bytes = device_bytes,
                                .predict_device = !device_bytes,
                                .shrunk = notes ? &notes->shrunk : NULL};
    AUTO(error_clear) struct error ignored = {0};
    if (sizer_evaluate(campaign->sizer, &query, sizing, &ignored))
        result.sizing = sizing;
    return result;
}

static enum choice choose_first(const struct campaign *campaign, const struct task *task)
{
    const struct spec *spec = campaign->spec;
    if (!shard_holds(spec->shard, task->id) || !list_selects(spec, task))
        return CHOICE_NOT_OURS;
    const struct history *history = ledger_find(campaign->ledger, task->id);
    if (history && (history->status == STATUS_QUEUED || history->status == STATUS_RUNNING))
        return CHOICE_ADOPT;
    const struct attempt *last = history ? history->last : NULL;
    bool changed = last && last->n > history->redo_after && !spec->keep_results &&
                   stamp_changed(&campaign->tasks, task, &last->stamp);
    if (resume_is_done(spec, history, changed))
        return CHOICE_KEEP_OK;
    AUTO(str_free)
    char *hindrance =
        campaign->assume_upstream ? NULL : upstream_hindrance(campaign->upstream, task->id);
    if (hindrance)
        return CHOICE_WAIT;
    return changed ? CHOICE_RUN_CHANGED : CHOICE_RUN;
}

static bool choose_one(void *context, size_t i)
{
    struct campaign *campaign = context;
    campaign->choices[i] =
        campaign->forced ? campaign->forced[i] : choose_first(campaign, &campaign->tasks.items[i]);
    return true;
}

static bool size_item(const struct campaign *campaign, struct planned *item,
                      const struct request *request, struct error *err)
{
    struct sizer_query query = {
        .task = &campaign->tasks.items[item->task], .facts = &campaign->facts, .request = request};
    return sizer_plan(campaign->sizer, &query, item, err);
}

/* A failure leaves cpus 0. */
static bool size_one(void *context, size_t i)
{
    struct campaign *campaign = context;
    struct planned *item = &campaign->plan.items[i];
    AUTO(error_clear) struct error err = {0};
    if (size_item(campaign, item, NULL, &err))
        return true;
    item->request.cpus = 0;
    return false;
}

static bool size_all(struct campaign *campaign, int threads, struct error *err)
{
    struct plan *plan = &campaign->plan;
    size_t count = campaign->spec->probes.count ? plan->count : 0;
    AUTO(ptr_free) uint32_t *positions = xcalloc(count, sizeof *positions);
    for (size_t i = 0; i < count; i++)
        positions[i] = plan->items[i].task;
    campaign_recall(campaign);
    if (!prober_run(campaign->prober, positions, count, &campaign->signal, err))
        return false;
    parallel_for(plan->count, threads, size_one, campaign);
    /* Again for the first that failed, so that the message is the same whichever thread won. */
    for (size_t i = 0; i < plan->count; i++)
        if (!plan->items[i].request.cpus && !size_item(campaign, &plan->items[i], NULL, err))
            return false;
    return true;
}

/* In a later round of a detached run, what runs and how was decided before. */
static bool resume_forced(struct campaign *campaign, struct planned *item,
                          const struct history *history, struct error *err)
{
    const struct request *request =
        history->decision ? &history->decision->request : &history->last->request;
    return history->last->n <= history->redo_after || size_item(campaign, item, request, err);
}

static bool resume(struct campaign *campaign, struct planned *item, struct error *err)
{
    const struct history *history =
        ledger_find(campaign->ledger, campaign->tasks.items[item->task].id);
    uint8_t *choice = &campaign->choices[item->task];
    if (!history || !history->last)
        return true;
    if (campaign->forced)
        return resume_forced(campaign, item, history, err);

    AUTO(sizing_free) struct sizing sizing = {0};
    struct recovery recovery = campaign_recovery(campaign);
    struct resume_case task = {.task = campaign_retry_case(campaign, item->task, &sizing),
                               .first = item->request,
                               .input_changed = *choice == CHOICE_RUN_CHANGED};
    if (history->status == STATUS_OUT_OF_STORAGE)
        task.disk_has_room =
            runner_find_room(campaign->spec, history->last->notes, &task.disk_free_bytes);
    struct resumption resumption = {0};
    resume_decide(&recovery, &task, &resumption);
    if (!resumption.run)
        *choice = CHOICE_KEEP_FAILED;
    else if (*choice == CHOICE_RUN && resumption.redo)
        *choice = CHOICE_RUN_AGAIN;
    *ARRAY_PUSH(campaign->rulings, campaign->ruling_count) =
        (struct ruling){item->task, resumption.decision};
    return !resumption.run || !resumption.resumed ||
           size_item(campaign, item, &resumption.decision.request, err);
}

static void count_skipped(struct campaign *campaign)
{
    struct skipped *skipped = &campaign->plan.skipped;
    for (size_t i = 0; i < campaign->tasks.count; i++) {
        enum choice choice = campaign->choices[i];
        if (choice == CHOICE_NOT_OURS)
            ++*(shard_holds(campaign->spec->shard, campaign->tasks.items[i].id)
                    ? &skipped->not_selected
                    : &skipped->other_shards);
        skipped->ok += choice == CHOICE_KEEP_OK;
        skipped->failed += choice == CHOICE_KEEP_FAILED;
        skipped->under_way += choice == CHOICE_ADOPT;
        skipped->waiting += choice == CHOICE_WAIT;
    }
}

void campaign_drop_plan(struct campaign *campaign)
{
    for (size_t i = 0; i < campaign->ruling_count; i++)
        retry_decision_free(&campaign->rulings[i].decision);
    adviser_close(STEAL(campaign->adviser));
    free(STEAL(campaign->rulings));
    campaign->ruling_count = 0;
    free(campaign->plan.items);
    campaign->plan = (struct plan){.spec = campaign->spec,
                                   .tasks = &campaign->tasks,
                                   .site = campaign->site,
                                   .caps = campaign->caps};
}

bool campaign_plan(struct campaign *campaign, struct error *err)
{
    struct plan *plan = &campaign->plan;
    int threads = campaign->tasks.count > 1 ? MIN(runner_capacity().cpus, 16) : 1;
    campaign_drop_plan(campaign);
    campaign->choices = xrealloc(campaign->choices, campaign->tasks.count, 1);
    parallel_for(campaign->tasks.count, threads, choose_one, campaign);
    for (uint32_t i = 0; i < campaign->tasks.count; i++)
        if (campaign->choices[i] >= CHOICE_RUN)
            ARRAY_PUSH(plan->items, plan->count)->task = i;
    if (plan->count && !size_all(campaign, threads, err))
        return false;

    size_t kept = 0;
    for (size_t i = 0; i < plan->count; i++) {
        struct planned item = plan->items[i];
        if (!resume(campaign, &item, err))
            return false;
        if (campaign->choices[item.task] >= CHOICE_RUN) {
            plan->items[kept++] = item;
            plan->infeasible_count += !item.feasible;
        }
    }
    plan->count = kept;
    count_skipped(campaign);
    campaign->adviser = adviser_open(campaign);
    return true;
}
