#include "plan/planner.h"

#include "base/workq.h"
#include "command/piece_outputs.h"
#include "host/machine.h"
#include "input/list.h"
#include "plan/amend.h"
#include "plan/batching.h"
#include "plan/disk_space.h"
#include "plan/identity.h"
#include "plan/new_columns.h"
#include "plan/orders.h"
#include "plan/plan_record.h"
#include "plan/table_use.h"
#include "plan/upstream.h"
#include "plan/withdraw.h"
#include "policy/resume.h"
#include "scheduler/job_liveness.h"
#include "store/results.h"

struct planner {
    struct job_builder *builder;
    struct plan plan;
    struct currency_check *check;
    struct amender *amender;
    struct redo_cost by_cost[2]; /* of the failures and the successes that are redone if cheap */
};

struct planner *planner_new(const struct job_setup *setup, bool assume_upstream)
{
    struct planner *self = xmalloc(sizeof *self);
    struct job_builder *builder = job_builder_new(setup);
    *self = (struct planner){
        builder, .plan = {job_builder_def(builder), .assume_upstream = assume_upstream}};
    return self;
}

void planner_free(struct planner **planner)
{
    struct planner *self = STEAL(*planner);
    if (!self)
        return;
    planner_drop(self);
    strvec_free(&self->plan.withdrawals);
    free(self->plan.choices);
    upstream_close(self->plan.upstream);
    ledger_close(self->plan.ledger);
    job_builder_free(&self->builder);
    free(self);
}

struct job_builder *planner_builder(struct planner *self)
{
    return self->builder;
}

const struct plan *planner_plan(const struct planner *self)
{
    return &self->plan;
}

void planner_set_orders(struct planner *self, const uint8_t *orders, uint32_t first_run,
                        uint32_t orders_run)
{
    self->plan.orders = orders;
    self->plan.first_run = first_run;
    self->plan.orders_run = orders_run;
}

bool planner_open(struct planner *self, struct error *err)
{
    struct plan *plan = &self->plan;
    const struct job_def *def = plan->def;
    const struct spec *spec = def->spec;
    AUTO(job_liveness_close) struct job_liveness jobs = job_liveness_open();
    struct ledger *ledger = plan->ledger = ledger_open(spec->dir, spec->name, err);
    if (!ledger)
        return false;
    if (spec->on == ON_LOCAL) /* a cluster's coordinator asks about all its jobs at once */
        ledger_judge(ledger, &jobs);
    if (!job_builder_compile(self->builder, ledger, err) ||
        !(plan->upstream = upstream_open(spec, def->command, err)))
        return false;
    if (!job_builder_open_gather(self->builder, err))
        return false;
    plan->kept_unlisted = def->gather && gather_find_unlisted(def->gather, ledger_latest(ledger),
                                                              spec->keep_results && !plan->orders);
    return table_use_check(def, err) && piece_outputs_check(spec, def->command, err) &&
           identity_check(def, ledger, err);
}

static bool is_redone_for_change(const struct planner *self, const struct history *history)
{
    const struct spec *spec = self->plan.def->spec;
    enum currency currency = history_outcome(history) ? history->currency : CURRENT;
    return currency > CURRENT_TOUCHED && !spec->keep_results &&
           (spec->rerun_stale ||
            stale_is_redone_unasked(currency, &self->by_cost[history_succeeded(history)]));
}

static enum choice choose_first(const struct planner *self, const struct task *task)
{
    const struct plan *plan = &self->plan;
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
    if (is_redone_for_change(self, history))
        return CHOICE_RUN_CHANGED;
    if (status == STATUS_STALE)
        return spec->keep_results ? CHOICE_KEEP_OK : CHOICE_KEEP_FAILED;
    return CHOICE_RUN;
}

/* The cost of a redo is that of the whole campaign, so a shard may have to judge the others too. */
static void judge_outcomes(struct planner *self)
{
    struct plan *plan = &self->plan;
    struct currency_setup setup = plan_currency_setup(plan);
    setup.revise = amender_revise;
    setup.context = self->amender = amender_open(plan->def, plan->ledger, plan->upstream);
    self->check = currency_open(plan->ledger, &setup);
    if (plan->orders)
        return;
    withdraw_find(plan->def, plan->ledger, &plan->withdrawals);
    currency_judge(self->check, setup.spec->shard);
    currency_redo_costs(plan->ledger, self->by_cost);
    if (setup.spec->shard.count > 1 && self->by_cost[0].count + self->by_cost[1].count) {
        currency_judge(self->check, (struct shard){0});
        currency_redo_costs(plan->ledger, self->by_cost);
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
    struct planner *self = context;
    self->plan.choices[i] = choose_first(self, &self->plan.def->tasks.items[i]);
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

/* Sizes one item of the work, on any thread. A failure leaves cpus 0. */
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
    if (!fact_cache_probe(plan->def->fact_cache, positions, count, &plan->signal, err))
        return false;
    parallel_for(work->count, threads, size_one, plan);
    /* Again for the first that failed, so that the message is the same whichever thread won. */
    for (size_t i = 0; i < work->count; i++)
        if (!work->items[i].request.cpus && !size_item(plan, &work->items[i], NULL, err))
            return false;
    return true;
}

/* Gives a task the request that an earlier coordinator of this detached run decided on. */
static bool resume_forced(struct plan *plan, struct planned *item, const struct history *history,
                          struct error *err)
{
    struct request request =
        history->decision ? history->decision->request : *history->last->request;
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
        *resumption = (struct resumption){.decision = {.request = *history->last->request,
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
    struct recovery recovery = job_def_recovery(plan->def);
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
        bool has_failed = choice == CHOICE_KEEP_FAILED && !is_stale;
        skipped->failed += has_failed;
        skipped->ran_short += has_failed && history && history->last &&
                              retry_would_recur(history->last) &&
                              retry_is_unchanged(&recovery, history->last);
        skipped->under_way += choice == CHOICE_ADOPT;
        skipped->waiting += choice == CHOICE_WAIT;
    }
}

void planner_drop(struct planner *self)
{
    struct plan *plan = &self->plan;
    for (size_t i = 0; i < plan->resume_count; i++)
        retry_decision_free(&plan->resumes[i].decision);
    free(STEAL(plan->resumes));
    plan->resume_count = 0;
    free(plan->work.items);
    free(plan->work.changes);
    free(plan->work.next_member);
    strvec_free(&plan->added_to);
    plan->added_to = (struct strvec){0};
    currency_close(STEAL(self->check));
    amender_close(STEAL(self->amender));
    plan->work = (struct worklist){0};
}

bool planner_make(struct planner *self, struct error *err)
{
    struct plan *plan = &self->plan;
    struct worklist *work = &plan->work;
    struct machine machine = {.cpus = 1};
    if (plan->def->tasks.count > 1)
        machine_read(&machine);
    int threads = MIN(machine.cpus, 16);
    if (!plan->orders && !new_columns_check(plan->def, plan->ledger, err))
        return false;
    planner_drop(self);
    *work = (struct worklist){.spec = plan->def->spec,
                              .tasks = &plan->def->tasks,
                              .site = plan->def->site,
                              .caps = plan->def->caps};
    plan->choices = xrealloc(plan->choices, plan->def->tasks.count, 1);
    judge_outcomes(self);
    if (plan->orders)
        orders_choose(plan, plan->choices);
    else
        parallel_for(plan->def->tasks.count, threads, choose_one, self);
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

void planner_set_requests(struct planner *self, request_source *source, void *context)
{
    for (size_t i = 0; i < self->plan.work.count; i++) {
        struct planned *item = &self->plan.work.items[i];
        if (item->feasible && !item->resumed)
            item->request = source(context, item->task, &item->request);
    }
}

struct fingerprinter *planner_fingerprinter(struct planner *self)
{
    return currency_fingerprinter(self->check);
}

bool planner_record(struct planner *self, struct journal *journal, struct error *err)
{
    return plan_record(&self->plan, self->amender, planner_fingerprinter(self), journal, err);
}
