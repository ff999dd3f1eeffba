#include "engine/agenda_state.h"

#include <errno.h>

#include "base/clock.h"
#include "engine/adviser.h"
#include "policy/ladder.h"

/* Long enough for another program's temporary files to go; a person can simply run it again. */
#define ROOM_PATIENCE_S 30.0
#define ROOM_LOOK_S 0.1
#define ROOM_PROBE_S 1.0

const struct history *agenda_history(const struct agenda *agenda, uint32_t task)
{
    return ledger_find(agenda->plan->ledger, agenda->plan->def->tasks.items[task].id);
}

void agenda_count(struct agenda *agenda, uint32_t task, enum status status)
{
    size_t *counts = agenda->session->progress.counts;
    counts[agenda->tasks[task].status]--;
    counts[status]++;
    agenda->tasks[task].status = status;
}

static struct agenda *agenda_new(struct session *session)
{
    struct plan *plan = session->plan;
    struct agenda *agenda = xcalloc(1, sizeof *agenda);
    agenda->session = session;
    agenda->plan = plan;
    agenda->recovery = job_def_recovery(plan->def);
    agenda->recovery.first_runner =
        plan->first_runner ?: journal_origin(session->journal)->run_number;
    agenda->tasks = xcalloc(plan->def->tasks.count, sizeof *agenda->tasks);
    STAILQ_INIT(&agenda->again);
    session->progress =
        (struct progress){.campaign = plan->def->spec->name, .mem_in_use_bytes = -1};
    return agenda;
}

static void open_budget(struct agenda *agenda)
{
    const struct plan *plan = agenda->plan;
    for (int kind = 0; kind < BUDGET_COUNT; kind++)
        agenda->has_budget |= plan->def->caps.budget.amount[kind] > 0;
    if (!agenda->has_budget)
        return;
    agenda->budget = budget_open(&plan->def->caps, plan->def->spec->shard);
    agenda->recovery.budget = &agenda->budget;
    for (size_t i = 0; i < plan->ledger->count; i++)
        budget_charge_history(&agenda->budget, ledger_at(plan->ledger, i), plan->def->site);
}

static void put_canaries_first(struct agenda *agenda)
{
    const struct plan *plan = agenda->plan;
    size_t count = agenda->order_count, wanted = MIN((size_t)plan->def->spec->canary, count);
    if (!wanted || wanted == count)
        return;
    AUTO(ptr_free) int64_t *sizes = xcalloc(count, sizeof *sizes);
    for (size_t i = 0; i < count; i++) {
        const struct planned *item = &plan->work.items[agenda->order[i]];
        int64_t size_bytes = plan->def->tasks.items[item->task].size_bytes;
        sizes[i] = size_bytes >= 0 ? size_bytes : item->request.mem_bytes;
    }
    AUTO(ptr_free) size_t *picked = xcalloc(wanted, sizeof *picked);
    AUTO(ptr_free) uint32_t *before = STEAL(agenda->order);
    agenda->order = xcalloc(count, sizeof *agenda->order);
    agenda->canaries = agenda->canaries_out = halt_pick_canaries(sizes, count, wanted, picked);
    size_t at = 0;
    for (; at < agenda->canaries; at++) {
        agenda->order[at] = before[picked[at]];
        before[picked[at]] = UINT32_MAX;
    }
    for (size_t i = 0; i < count; i++)
        if (before[i] != UINT32_MAX)
            agenda->order[at++] = before[i];
}

/* A task that is too large for the disk would otherwise fill it ahead of the rest in every run. */
static void put_disk_fillers_last(struct agenda *agenda)
{
    AUTO(ptr_free) uint32_t *fillers = NULL;
    size_t kept = 0, count = 0;
    for (size_t i = 0; agenda->plan->ledger->count && i < agenda->order_count; i++) {
        uint32_t position = agenda->order[i];
        const struct history *history =
            agenda_history(agenda, agenda->plan->work.items[position].task);
        if (history && history->status == STATUS_OUT_OF_STORAGE)
            *ARRAY_PUSH(fillers, count) = position;
        else
            agenda->order[kept++] = position;
    }
    for (size_t i = 0; i < count; i++)
        agenda->order[kept + i] = fillers[i];
}

static void count_at_start(struct agenda *agenda)
{
    const struct plan *plan = agenda->plan;
    struct progress *progress = &agenda->session->progress;
    for (uint32_t i = 0; i < plan->def->tasks.count; i++) {
        agenda->tasks[i].rank = UINT32_MAX;
        if (plan->choices[i] == CHOICE_NOT_OURS)
            continue;
        progress->total++;
        progress->counts[STATUS_PENDING]++;
        if (plan->choices[i] == CHOICE_KEEP_OK)
            agenda_count(agenda, i, STATUS_OK);
        else if (plan->choices[i] < CHOICE_RUN && agenda_history(agenda, i))
            agenda_count(agenda, i, agenda_history(agenda, i)->status);
    }
}

struct agenda *agenda_open(struct session *session)
{
    struct agenda *agenda = agenda_new(session);
    const struct plan *plan = agenda->plan;
    const struct worklist *work = &plan->work;
    agenda->decides = true;
    agenda->adviser = adviser_open(plan);
    agenda->halt = halt_open(plan->def->spec, work->skipped.ok > 0);
    open_budget(agenda);
    count_at_start(agenda);
    agenda->order = xcalloc(work->count, sizeof *agenda->order);
    for (uint32_t i = 0; i < work->count; i++) {
        if (work->items[i].feasible || plan->def->spec->infeasible == INFEASIBLE_RUN)
            agenda->order[agenda->order_count++] = i;
        else
            agenda_count(agenda, work->items[i].task, STATUS_INFEASIBLE);
    }
    adviser_order(agenda->adviser, agenda->order, agenda->order_count);
    put_disk_fillers_last(agenda);
    put_canaries_first(agenda);
    return agenda;
}

struct agenda *agenda_open_pack(struct session *session, const struct due *dues, size_t count)
{
    struct agenda *agenda = agenda_new(session);
    session->progress.total = session->progress.counts[STATUS_PENDING] = count;
    for (size_t i = 0; i < count; i++)
        agenda_enqueue(agenda, &dues[i], false);
    return agenda;
}

static struct due dequeue(struct agenda *agenda)
{
    AUTO(ptr_free) struct queued *first = STAILQ_FIRST(&agenda->again);
    STAILQ_REMOVE_HEAD(&agenda->again, link);
    agenda->again_count--;
    return first->due;
}

void agenda_close(struct agenda *agenda)
{
    if (!agenda)
        return;
    adviser_close(agenda->adviser);
    while (agenda->again_count)
        free(dequeue(agenda).why);
    free(agenda->order);
    free(agenda->tasks);
    free(agenda->full_path);
    free(agenda->waiting_for);
    free(agenda);
}

void agenda_enqueue(struct agenda *agenda, const struct due *due, bool at_front)
{
    struct queued *queued = xmalloc(sizeof *queued);
    queued->due = *due;
    if (at_front)
        STAILQ_INSERT_HEAD(&agenda->again, queued, link);
    else
        STAILQ_INSERT_TAIL(&agenda->again, queued, link);
    agenda->again_count++;
}

static bool did_the_same(const struct attempt *a, const struct attempt *b)
{
    return a->origin->command_hash == b->origin->command_hash && a->stamp.hash == b->stamp.hash &&
           pairs_equal(&ladder_notes(a)->shrunk, &ladder_notes(b)->shrunk);
}

/* Every attempt since the command or the input last changed may have left a usable checkpoint. */
static uint32_t oldest_checkpoint(const struct agenda *agenda, const struct history *history)
{
    const struct pairs *shrunk =
        history->decision ? &history->decision->shrunk : &(struct pairs){0};
    const struct attempt *source = retry_checkpoint_source(&agenda->recovery, history, shrunk);
    while (source && ladder_counted(history, source->previous) &&
           did_the_same(source->previous, source))
        source = source->previous;
    return source ? source->n : 0;
}

struct due agenda_make_due(const struct agenda *agenda, uint32_t task, const struct request *first)
{
    const struct history *history = agenda_history(agenda, task);
    struct due due = {.task = task, .n = history_next_n(history), .request = *first};
    if (!history || !history->last || history->last->n <= history->redo_after)
        return due;
    if (agenda->plan->def->spec->checkpoint.count)
        due.checkpoint_from = oldest_checkpoint(agenda, history);
    const struct decision *decision = history->decision;
    if (decision) {
        due.fresh_worker = decision->fresh_worker;
        due.whole_card = decision->whole_card;
        due.shrunk = &decision->shrunk;
        due.why = str_dup(decision->reason);
    }
    return due;
}

static void say_waiting(struct agenda *agenda, char *what)
{
    str_set(&agenda->waiting_for, what);
    agenda->session->progress.waiting_for = what;
}

void agenda_wait_for_room(struct agenda *agenda, const char *path)
{
    if (agenda->full_path)
        return;
    agenda->full_path = str_dup(path);
    agenda->full_since_s = agenda->looked_s = clock_now_s();
    const char *shortage = runner_shortage(path, false);
    say_waiting(agenda, str_printf("room at '%s'", path));
    session_notice(agenda->session,
                   "the file system at '%s' is out of %s; no task starts until there is room", path,
                   shortage ? shortage : "room");
}

static void give_up_on_room(struct agenda *agenda, const char *shortage)
{
    AUTO(error_clear) struct error err = {.code = ENOSPC};
    error_write_what(&err, "the file system at '%s' is out of %s", agenda->full_path, shortage);
    error_note(&err, "no result is lost");
    error_hint(&err, "make room there, then repeat the command");
    session_fail(agenda->session, &err);
}

bool agenda_has_room(struct agenda *agenda)
{
    const char *dir = agenda->plan->def->spec->dir;
    double now_s = clock_now_s();
    if (now_s - agenda->looked_s < (agenda->full_path ? ROOM_PROBE_S : ROOM_LOOK_S))
        return !agenda->full_path;
    agenda->looked_s = now_s;
    if (!agenda->full_path) {
        if (runner_shortage(dir, false))
            agenda_wait_for_room(agenda, dir);
        return !agenda->full_path;
    }
    const char *shortage = runner_shortage(agenda->full_path, str_equal(agenda->full_path, dir));
    const size_t *counts = agenda->session->progress.counts;
    if (counts[STATUS_RUNNING] || counts[STATUS_QUEUED])
        agenda->full_since_s = now_s;
    if (!shortage) {
        str_set(&agenda->full_path, NULL);
        say_waiting(agenda, NULL);
    } else if (now_s - agenda->full_since_s > ROOM_PATIENCE_S) {
        give_up_on_room(agenda, shortage);
    }
    return !shortage;
}

static bool take_next(struct agenda *agenda, struct due *due)
{
    if (agenda->again_count) {
        *due = dequeue(agenda);
        return true;
    }
    struct adviser *adviser = agenda->adviser;
    if ((agenda->canaries_out && agenda->next >= agenda->canaries) ||
        !adviser_allows(adviser, agenda->out))
        return false;
    if (!agenda->canaries_out)
        adviser_order(adviser, agenda->order + agenda->next, agenda->order_count - agenda->next);
    const struct planned *item = &agenda->plan->work.items[agenda->order[agenda->next]];
    agenda->tasks[item->task].rank = (uint32_t)agenda->next++;
    *due = agenda_make_due(agenda, item->task, &item->request);
    if (!item->resumed)
        adviser_size(adviser, due);
    return true;
}

static void hold(struct agenda *agenda, struct due *due, const struct spending *worst)
{
    due->held = *worst;
    budget_hold(&agenda->budget, worst);
}

static void leave_for_budget(struct agenda *agenda, struct due *due)
{
    AUTO(retry_decision_free) struct decision decision = {0};
    retry_over_budget(&agenda->recovery, &due->request, &decision);
    agenda_record_decision(agenda, due->task, &decision);
    str_set(&due->why, NULL);
    agenda_settle(agenda, due->task);
}

/* The grace after a time limit is spent like any other time, so it is given only if covered. */
static void offer_grace(struct agenda *agenda, struct due *due)
{
    due->has_grace = true;
    due->has_grace = agenda->has_budget && agenda_resize(agenda, due, &due->request);
}

enum turn agenda_next(struct agenda *agenda, struct due *due)
{
    while (agenda_left(agenda) && !agenda->session->stopping) {
        if (!agenda_has_room(agenda) || !take_next(agenda, due))
            return TURN_HELD;
        due->has_grace = false;
        struct spending worst = agenda_worst(agenda, due, &due->request);
        switch (budget_allows(&agenda->budget, &worst)) {
        case BUDGET_YES:
            agenda->out++;
            hold(agenda, due, &worst);
            offer_grace(agenda, due);
            return TURN_DUE;
        case BUDGET_LATER:
            agenda_enqueue(agenda, due, true);
            return TURN_HELD;
        case BUDGET_NO:
            leave_for_budget(agenda, due);
            break;
        }
    }
    return TURN_NONE;
}

void agenda_adopt(struct agenda *agenda, uint32_t task, uint32_t n, const struct request *request,
                  struct due *due)
{
    *due = agenda_make_due(agenda, task, request); /* its job may hand it back unstarted */
    due->n = n;
    agenda->out++;
    struct spending worst = agenda_worst(agenda, due, request);
    hold(agenda, due, &worst);
}

size_t agenda_left(const struct agenda *agenda)
{
    return agenda->again_count + agenda->order_count - agenda->next;
}

bool agenda_resize(struct agenda *agenda, struct due *due, const struct request *request)
{
    struct spending worst = agenda_worst(agenda, due, request);
    budget_release(&agenda->budget, &due->held);
    bool covered = budget_allows(&agenda->budget, &worst) == BUDGET_YES;
    hold(agenda, due, covered ? &worst : &due->held);
    if (covered)
        due->request = *request;
    return covered;
}

void agenda_mark(struct agenda *agenda, const struct due *due, enum status status)
{
    agenda_count(agenda, due->task, status);
}

void agenda_release(struct agenda *agenda, struct due *due)
{
    agenda->out--;
    budget_release(&agenda->budget, &due->held);
    due->held = (struct spending){0};
}

void agenda_give_back(struct agenda *agenda, struct due *due)
{
    agenda_release(agenda, due);
    agenda_count(agenda, due->task, STATUS_PENDING);
    due->n = MAX(due->n, history_next_n(agenda_history(agenda, due->task)));
    agenda_enqueue(agenda, due, true);
    due->why = NULL;
}

void agenda_drop(struct agenda *agenda, struct due *due)
{
    agenda_release(agenda, due);
    str_set(&due->why, NULL);
    agenda_settle(agenda, due->task);
}

void agenda_forbid_retries(struct agenda *agenda, const char *why)
{
    agenda->no_retries = why;
}
