#include "plan/plan.h"

#include "base/workq.h"
#include "command/piece_outputs.h"
#include "host/machine.h"
#include "input/list.h"
#include "input/table.h"
#include "plan/amend.h"
#include "plan/batching.h"
#include "plan/disk_space.h"
#include "plan/identity.h"
#include "plan/orders.h"
#include "plan/upstream.h"
#include "plan/withdraw.h"
#include "policy/resume.h"
#include "scheduler/job_liveness.h"
#include "store/results.h"

/* Whether the rows reach the command by {id} alone, so that nothing confirms the columns' names. */
static bool header_is_unused(const struct job_def *def)
{
    const struct spec *spec = def->spec;
    return spec->table && !spec->table_columns && !spec->id && !spec->lets.count &&
           !spec->probes.count && !spec->require.count && command_uses_only_id(def->command);
}

bool plan_open(struct plan *plan, struct error *err)
{
    struct job_def *def = plan->def;
    const struct spec *spec = def->spec;
    AUTO(job_liveness_close) struct job_liveness jobs = job_liveness_open();
    struct ledger *ledger = plan->ledger = ledger_open(spec->dir, spec->name, err);
    if (!ledger)
        return false;
    if (spec->on == ON_LOCAL) /* a cluster's coordinator asks about all its jobs at once */
        ledger_judge(ledger, &jobs);
    if (!job_def_compile(def, ledger_latest(ledger) ? &ledger_latest(ledger)->caps : NULL, err) ||
        !(plan->upstream = upstream_open(spec, def->command, err)))
        return false;
    if (spec->gather.count && !def->gather && !(def->gather = upstream_gather(spec, err)))
        return false;
    plan->kept_unlisted = def->gather && gather_find_unlisted(def->gather, ledger_latest(ledger),
                                                              spec->keep_results && !plan->orders);
    AUTO(strvec_free) struct strvec strays = {0};
    command_strays(def->command, &strays);
    return (def->gather || table_check_header(&def->tasks, &strays, err)) &&
           command_check_braces(def->command, err) &&
           piece_outputs_check(spec, def->command, err) &&
           (!header_is_unused(def) || table_check_plain_header(&def->tasks, err)) &&
           identity_check(def, ledger, err);
}

void plan_close(struct plan *plan)
{
    plan_drop(plan);
    strvec_free(&plan->withdrawals);
    free(plan->choices);
    upstream_close(plan->upstream);
    ledger_close(plan->ledger);
    *plan = (struct plan){0};
}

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
                                .request = &history->last->request,
                                .gpu_share_bytes = device_bytes,
                                .gpu_total_bytes = device_bytes,
                                .predict_device = !device_bytes,
                                .shrunk = notes ? &notes->shrunk : NULL};
    AUTO(error_clear) struct error ignored = {0};
    if (sizer_evaluate(plan->def->sizer, &query, sizing, &ignored))
        result.sizing = sizing;
    return result;
}

static bool is_redone_for_change(const struct plan *plan, const struct history *history)
{
    const struct spec *spec = plan->def->spec;
    enum currency currency = history_outcome(history) ? history->currency : CURRENT;
    return currency > CURRENT_TOUCHED && !spec->keep_results &&
           (spec->rerun_stale ||
            stale_is_redone_unasked(currency, &plan->by_cost[history_succeeded(history)]));
}

char *plan_hindrance(const struct plan *plan, const char *id)
{
    char *why = plan->assume_upstream ? NULL : upstream_hindrance(plan->upstream, id);
    return why || !plan->def->gather ? why : gather_hindrance(plan->def->gather, id);
}

static enum choice choose_first(const struct plan *plan, const struct task *task)
{
    const struct spec *spec = plan->def->spec;
    if (!job_def_selects(plan->def, task))
        return CHOICE_NOT_OURS;
    const struct history *history = ledger_find(plan->ledger, task->id);
    enum status status = history ? history->status : STATUS_PENDING;
    if (status == STATUS_WITHDRAWN)
        return CHOICE_NOT_OURS;
    if (status == STATUS_QUEUED || status == STATUS_RUNNING)
        return CHOICE_ADOPT;
    if (status == STATUS_OK && !spec->rerun)
        return CHOICE_KEEP_OK;
    AUTO(str_free)
    char *hindrance = plan_hindrance(plan, task->id);
    if (hindrance)
        return CHOICE_WAIT;
    if (spec->rerun)
        return CHOICE_RUN;
    if (is_redone_for_change(plan, history))
        return CHOICE_RUN_CHANGED;
    if (status == STATUS_STALE)
        return spec->keep_results ? CHOICE_KEEP_OK : CHOICE_KEEP_FAILED;
    return CHOICE_RUN;
}

static struct currency_setup currency_setup_of(const struct plan *plan)
{
    const struct spec *spec = plan->def->spec;
    return (struct currency_setup){spec, &plan->def->tasks, upstream_ledgers(plan->upstream),
                                   .earlier_count =
                                       plan->assume_upstream ? 0 : upstream_count(plan->upstream),
                                   .gather = plan->def->gather};
}

/* The cost of a redo is that of the whole campaign, so a shard may have to judge the others too. */
static void judge_outcomes(struct plan *plan)
{
    struct currency_setup setup = currency_setup_of(plan);
    setup.revise = amender_revise;
    setup.context = plan->amender = amender_open(plan->def, plan->ledger, plan->upstream);
    plan->check = currency_open(plan->ledger, &setup);
    if (plan->orders)
        return;
    withdraw_find(plan->def, plan->ledger, &plan->withdrawals);
    currency_judge(plan->check, setup.spec->shard);
    currency_redo_costs(plan->ledger, plan->by_cost);
    if (setup.spec->shard.count > 1 && plan->by_cost[0].count + plan->by_cost[1].count) {
        currency_judge(plan->check, (struct shard){0});
        currency_redo_costs(plan->ledger, plan->by_cost);
    }
}

static void note_changes(struct plan *plan)
{
    const struct tasklist *tasks = &plan->def->tasks;
    for (size_t i = 0; i < tasks->count && !plan->orders; i++) {
        const struct history *history =
            plan->choices[i] >= CHOICE_RUN ? ledger_find(plan->ledger, tasks->items[i].id) : NULL;
        if (history_succeeded(history) && results_were_added_to(plan->ledger, history))
            strvec_push(&plan->added_to, history->id);
        if (plan->choices[i] != CHOICE_RUN_CHANGED)
            continue;
        if (!plan->work.changes)
            plan->work.changes = xcalloc(tasks->count, sizeof *plan->work.changes);
        plan->work.changes[i] = replay_currency_detail(history);
    }
}

static bool choose_one(void *context, size_t i)
{
    struct plan *plan = context;
    plan->choices[i] = choose_first(plan, &plan->def->tasks.items[i]);
    return true;
}

static bool size_item(const struct plan *plan, struct planned *item, const struct request *request,
                      struct error *err)
{
    struct sizer_query query = {.task = &plan->def->tasks.items[item->task],
                                .facts = &plan->def->facts,
                                .request = request};
    return sizer_plan(plan->def->sizer, &query, item, err);
}

/* A failure leaves cpus 0. */
static bool size_one(void *context, size_t i)
{
    struct plan *plan = context;
    struct planned *item = &plan->work.items[i];
    AUTO(error_clear) struct error err = {0};
    if (size_item(plan, item, NULL, &err))
        return true;
    item->request.cpus = 0;
    return false;
}

static bool size_all(struct plan *plan, int threads, struct error *err)
{
    struct worklist *work = &plan->work;
    size_t count = plan->def->spec->probes.count ? work->count : 0;
    AUTO(ptr_free) uint32_t *positions = xcalloc(count, sizeof *positions);
    for (size_t i = 0; i < count; i++)
        positions[i] = work->items[i].task;
    job_def_load_caches(plan->def);
    if (!prober_run(plan->def->prober, positions, count, &plan->signal, err))
        return false;
    parallel_for(work->count, threads, size_one, plan);
    /* Again for the first that failed, so that the message is the same whichever thread won. */
    for (size_t i = 0; i < work->count; i++)
        if (!work->items[i].request.cpus && !size_item(plan, &work->items[i], NULL, err))
            return false;
    return true;
}

/* In a later round of a detached run, what runs and how was decided before. */
static bool resume_forced(struct plan *plan, struct planned *item, const struct history *history,
                          struct error *err)
{
    struct request request =
        history->decision ? history->decision->request : history->last->request;
    if (attempt_batch(history->last).count > 1)
        request.time_s = item->request.time_s;
    return history->last->n <= history->redo_after || size_item(plan, item, &request, err);
}

/* For a member of a batch that failed, whose coordinator may have died before it dealt with that.
 * The time that it had was the whole batch's. */
static void resume_member(const struct plan *plan, const struct history *history,
                          const struct request *first, struct resumption *resumption)
{
    const struct spec *spec = plan->def->spec;
    enum batch_fate fate =
        resumption->redo ? BATCH_AS_ONE_TASK : batching_fate(plan->ledger, history);
    struct decision *decision = &resumption->decision;
    decision->request.time_s = first->time_s;
    if (fate == BATCH_HALVED || (fate == BATCH_GROWS && !resumption->run)) {
        retry_decision_free(decision);
        *resumption = (struct resumption){
            .run = true, .redo = true, .decision = {.verb = NEXT_RETRY, .request = *first}};
    } else if (fate == BATCH_EDITED && !spec->retry_failed) {
        retry_decision_free(decision);
        *resumption = (struct resumption){.decision = {.request = history->last->request,
                                                       .reason = str_dup(BATCH_EDITED_REASON)}};
    }
}

static bool resume(struct plan *plan, struct planned *item, struct error *err)
{
    const struct history *history =
        ledger_find(plan->ledger, plan->def->tasks.items[item->task].id);
    uint8_t *choice = &plan->choices[item->task];
    if (!history || !history->last)
        return true;
    if (plan->orders)
        return resume_forced(plan, item, history, err);

    AUTO(sizing_free) struct sizing sizing = {0};
    struct recovery recovery = job_def_recovery(plan->def);
    struct resume_case task = {.task = plan_retry_case(plan, item->task, &sizing),
                               .first = item->request,
                               .input_changed = *choice == CHOICE_RUN_CHANGED};
    if (history->status == STATUS_OUT_OF_STORAGE)
        task.disk_has_room =
            disk_space_has_room(plan->def->spec, history->last->notes, &task.disk_free_bytes);
    struct resumption resumption = {0};
    resume_decide(&recovery, &task, &resumption);
    if (attempt_batch(history_outcome(history)).count > 1)
        resume_member(plan, history, &item->request, &resumption);
    if (!resumption.run)
        *choice = CHOICE_KEEP_FAILED;
    else if (*choice == CHOICE_RUN && resumption.redo)
        *choice = CHOICE_RUN_AGAIN;
    *ARRAY_PUSH(plan->resumes, plan->resume_count) =
        (struct resume_decision){item->task, resumption.decision};
    return !resumption.run || !resumption.resumed ||
           size_item(plan, item, &resumption.decision.request, err);
}

static void count_skipped(struct plan *plan)
{
    struct skipped *skipped = &plan->work.skipped;
    for (size_t i = 0; i < plan->def->tasks.count; i++) {
        enum choice choice = plan->choices[i];
        bool is_odd =
            choice == CHOICE_KEEP_FAILED ||
            (choice == CHOICE_NOT_OURS && job_def_selects(plan->def, &plan->def->tasks.items[i]));
        const struct history *history =
            is_odd ? ledger_find(plan->ledger, plan->def->tasks.items[i].id) : NULL;
        bool is_stale = history && history->status == STATUS_STALE;
        if (history && history->status == STATUS_WITHDRAWN)
            skipped->withdrawn++;
        else if (choice == CHOICE_NOT_OURS)
            ++*(shard_holds(plan->def->spec->shard, plan->def->tasks.items[i].id)
                    ? &skipped->not_selected
                    : &skipped->other_shards);
        skipped->ok += choice == CHOICE_KEEP_OK;
        skipped->stale += is_stale;
        skipped->failed += choice == CHOICE_KEEP_FAILED && !is_stale;
        skipped->under_way += choice == CHOICE_ADOPT;
        skipped->waiting += choice == CHOICE_WAIT;
    }
}

void plan_drop(struct plan *plan)
{
    for (size_t i = 0; i < plan->resume_count; i++)
        retry_decision_free(&plan->resumes[i].decision);
    free(STEAL(plan->resumes));
    plan->resume_count = 0;
    free(plan->work.items);
    free(plan->work.changes);
    free(plan->work.next_member);
    strvec_free(&plan->added_to);
    plan->added_to = (struct strvec){0};
    currency_close(STEAL(plan->check));
    amender_close(STEAL(plan->amender));
    plan->work = (struct worklist){0};
}

bool plan_make(struct plan *plan, struct error *err)
{
    struct worklist *work = &plan->work;
    struct machine machine = {.cpus = 1};
    if (plan->def->tasks.count > 1)
        machine_read(&machine);
    int threads = MIN(machine.cpus, 16);
    plan_drop(plan);
    *work = (struct worklist){.spec = plan->def->spec,
                              .tasks = &plan->def->tasks,
                              .site = plan->def->site,
                              .caps = plan->def->caps};
    plan->choices = xrealloc(plan->choices, plan->def->tasks.count, 1);
    judge_outcomes(plan);
    if (plan->orders)
        orders_choose(plan, plan->choices);
    else
        parallel_for(plan->def->tasks.count, threads, choose_one, plan);
    note_changes(plan);
    for (uint32_t i = 0; i < plan->def->tasks.count; i++)
        if (plan->choices[i] >= CHOICE_RUN)
            ARRAY_PUSH(work->items, work->count)->task = i;
    if (work->count && !size_all(plan, threads, err))
        return false;

    size_t kept = 0;
    for (size_t i = 0; i < work->count; i++) {
        struct planned item = work->items[i];
        if (!resume(plan, &item, err))
            return false;
        if (plan->choices[item.task] >= CHOICE_RUN) {
            work->items[kept++] = item;
            work->infeasible_count += !item.feasible;
        }
    }
    work->count = kept;
    count_skipped(plan);
    return !spec_has_batches(plan->def->spec) ||
           batching_form(plan->def, plan->ledger, plan->upstream, work, err);
}

void plan_set_requests(struct plan *plan, request_source *source, void *context)
{
    for (size_t i = 0; i < plan->work.count; i++) {
        struct planned *item = &plan->work.items[i];
        if (item->feasible && !item->resumed)
            item->request = source(context, item->task, &item->request);
    }
}

void plan_judge_again(struct plan *plan, struct shard shard)
{
    struct currency_setup setup = currency_setup_of(plan);
    struct currency_check *check = currency_open(plan->ledger, &setup);
    currency_judge(check, shard);
    currency_close(check);
}

static bool is_ours(const struct plan *plan, const struct history *history)
{
    const struct task *task = tasklist_find(&plan->def->tasks, history->id);
    return task && job_def_selects(plan->def, task);
}

bool plan_has_stale(const struct plan *plan)
{
    for (size_t i = 0; i < ledger_count(plan->ledger); i++)
        if (ledger_at(plan->ledger, i)->status == STATUS_STALE &&
            is_ours(plan, ledger_at(plan->ledger, i)))
            return true;
    return false;
}

bool plan_retire_results(const struct plan *plan, struct error *err)
{
    for (size_t i = 0; i < ledger_count(plan->ledger); i++) {
        const struct history *history = ledger_at(plan->ledger, i);
        bool follows = history->status == STATUS_OK && history->last->is_follower;
        if ((status_is_failure(history->status) || follows) && is_ours(plan, history) &&
            !results_retire(plan->ledger, history, err))
            return false;
    }
    return true;
}
