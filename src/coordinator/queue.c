#include "coordinator/queue.h"

#include <sys/queue.h>

#include "base/clock.h"
#include "coordinator/next_attempt.h"
#include "coordinator/order.h"
#include "policy/halt.h"
#include "policy/stretch.h"

struct queue_item {
    struct attempt_spec attempt; /* first, so that the item is found from it */
    struct hold hold;
    bool is_adopted; /* its request is an earlier run's */
    size_t sized_at; /* 1 + how many tasks had ended when its request was learned; 0: it is final */
    double due_s;    /* under --retries, when it may be taken; else 0 */
    TAILQ_ENTRY(queue_item) link;
};

TAILQ_HEAD(queue_items, queue_item);

struct queue {
    const struct plan *plan;
    const struct job_def *def;
    struct autosize *autosize;
    struct session *session;
    settled_sink *settled;
    void *context;
    struct account *account;
    struct recovery recovery;

    struct start_order order;
    size_t next; /* in `order` */
    size_t unsettled_canaries;
    bool growth_is_risky;
    struct queue_items again;   /* retries, and what was given back; these go first */
    struct queue_items delayed; /* retries that are not due, the next first; in again_count */
    struct queue_items outstanding;
    size_t again_count, outstanding_count;

    size_t first_count;  /* of the attempts with MARK_AMONG_FIRST */
    uint8_t *marks;      /* for each task: enum task_mark */
    uint8_t *statuses;   /* for each task, as counted in `progress` */
    bool *over_budget;   /* for each task: it was settled for that reason */
    struct caps lowered; /* those that were lowered after the plan was made; else 0 */
    struct progress progress;
};

static const struct history *history_of(const struct queue *queue, uint32_t task)
{
    return ledger_find(queue->plan->ledger, queue->def->tasks.items[task].id);
}

static void count_as(struct queue *queue, uint32_t task, enum status status)
{
    queue->progress.counts[queue->statuses[task]]--;
    queue->progress.counts[status]++;
    queue->statuses[task] = status;
}

static void count_attempt_as(struct queue *queue, const struct attempt_spec *attempt,
                             enum status status)
{
    for (size_t i = 0; i < queue_task_count(attempt); i++)
        count_as(queue, queue_task_at(queue, attempt, i), status);
}

static void count_at_start(struct queue *queue)
{
    const struct plan *plan = queue->plan;
    for (uint32_t i = 0; i < queue->def->tasks.count; i++) {
        if (plan->choices[i] == CHOICE_NOT_OURS)
            continue;
        queue->progress.total++;
        queue->progress.counts[STATUS_PENDING]++;
        if (plan->choices[i] == CHOICE_KEEP_OK)
            count_as(queue, i, STATUS_OK);
        else if (plan->choices[i] < CHOICE_RUN && history_of(queue, i))
            count_as(queue, i, history_of(queue, i)->status);
    }
    for (size_t i = 0; queue->order.count < plan->work.count && i < plan->work.count; i++)
        if (!plan->work.items[i].feasible)
            FOR_EACH_MEMBER (task, &plan->work, &plan->work.items[i])
                count_as(queue, task, STATUS_INFEASIBLE);
}

static void mark_at_start(struct queue *queue)
{
    const struct plan *plan = queue->plan;
    for (size_t i = 0; !plan->orders && i < queue->order.canaries; i++)
        FOR_EACH_MEMBER (task, &plan->work, &plan->work.items[queue->order.items[i]])
            queue->marks[task] = MARK_CANARY;
    for (uint32_t i = 0; i < queue->def->tasks.count; i++) {
        if (plan->orders)
            queue->marks[i] = orders_marks(plan, i);
        queue->first_count += (queue->marks[i] & MARK_AMONG_FIRST) != 0;
        queue->unsettled_canaries +=
            queue->marks[i] & MARK_CANARY && plan->choices[i] >= CHOICE_ADOPT;
    }
}

struct queue *queue_open(const struct plan *plan, struct autosize *autosize,
                         struct session *session, settled_sink *settled, void *context)
{
    const struct job_def *def = plan->def;
    struct queue *queue = xmalloc(sizeof *queue);
    *queue = (struct queue){.plan = plan,
                            .def = def,
                            .autosize = autosize,
                            .session = session,
                            .settled = settled,
                            .context = context,
                            .account = account_open(plan),
                            .recovery = job_def_recovery(def),
                            .order = order_make(plan, autosize),
                            .marks = xcalloc(def->tasks.count, sizeof *queue->marks),
                            .statuses = xcalloc(def->tasks.count, sizeof *queue->statuses),
                            .progress = {.campaign = def->spec->name, .mem_in_use_bytes = -1}};
    queue->recovery.budget = account_budget(queue->account);
    queue->recovery.first_run = plan->first_run ?: session_run_number(session);
    mark_at_start(queue);
    queue->over_budget = xcalloc(def->tasks.count, sizeof *queue->over_budget);
    TAILQ_INIT(&queue->delayed);
    TAILQ_INIT(&queue->again);
    TAILQ_INIT(&queue->outstanding);
    count_at_start(queue);
    return queue;
}

static void item_free(struct queue_item *item)
{
    next_attempt_free(&item->attempt);
    free(item);
}

void queue_close(struct queue *queue)
{
    if (!queue)
        return;
    TAILQ_CONCAT(&queue->again, &queue->delayed, link);
    TAILQ_CONCAT(&queue->again, &queue->outstanding, link);
    for (struct queue_item *item = TAILQ_FIRST(&queue->again), *next; item; item = next) {
        next = TAILQ_NEXT(item, link);
        item_free(item);
    }
    account_close(queue->account);
    free(queue->order.items);
    free(queue->marks);
    free(queue->statuses);
    free(queue->over_budget);
    free(queue);
}

static struct queue_item *item_new(const struct queue *queue, const uint32_t *tasks, size_t count,
                                   const struct request *request)
{
    struct queue_item *item = xcalloc(1, sizeof *item);
    next_attempt_make(&item->attempt, queue->plan, &queue->recovery, *tasks, request);
    if (count > 1 || spec_has_batches(queue->def->spec))
        next_attempt_share(&item->attempt, queue->plan, tasks, count);
    const struct history *history = queue->def->spec->retries ? history_of(queue, *tasks) : NULL;
    double wait_s = history ? retry_wait_s(queue->def->spec, history, clock_wall_s()) : 0;
    item->due_s = wait_s > 0 ? clock_now_s() + wait_s : 0;
    return item;
}

static void put_first(struct queue *queue, struct queue_item *item)
{
    TAILQ_INSERT_HEAD(&queue->again, item, link);
    queue->again_count++;
}

static void learn_request(struct queue *queue, struct queue_item *item, bool may_grow)
{
    bool has_reason = item->attempt.why && !item->sized_at;
    if (item->sized_at)
        str_set(&item->attempt.why, NULL);
    autosize_first_request(queue->autosize, queue_task_of(queue, &item->attempt), may_grow,
                           &item->attempt);
    item->sized_at = has_reason ? 0 : 1 + queue->progress.ended;
}

static void put_delayed(struct queue *queue, struct queue_item *item)
{
    struct queue_item *before = TAILQ_LAST(&queue->delayed, queue_items);
    while (before && before->due_s > item->due_s)
        before = TAILQ_PREV(before, queue_items, link);
    if (before)
        TAILQ_INSERT_AFTER(&queue->delayed, before, item, link);
    else
        TAILQ_INSERT_HEAD(&queue->delayed, item, link);
    queue->again_count++;
}

static void wake_delayed(struct queue *queue)
{
    struct queue_item *item;
    while ((item = TAILQ_FIRST(&queue->delayed)) && item->due_s <= clock_now_s()) {
        TAILQ_REMOVE(&queue->delayed, item, link);
        item->due_s = 0;
        TAILQ_INSERT_TAIL(&queue->again, item, link);
    }
}

static struct queue_item *item_of_planned(struct queue *queue, const struct planned *planned,
                                          uint8_t marks)
{
    AUTO(ptr_free) uint32_t *tasks = NULL;
    size_t count = 0;
    FOR_EACH_MEMBER (task, &queue->plan->work, planned) {
        *ARRAY_PUSH(tasks, count) = task;
        queue->marks[task] |= marks;
    }
    return item_new(queue, tasks, count, &planned->request);
}

static bool has_next_in_order(const struct queue *queue)
{
    return queue->next < (queue->unsettled_canaries ? queue->order.canaries : queue->order.count);
}

/* The next attempt in order, or NULL while canaries or the first learned sizes are waited for. */
static struct queue_item *pop(struct queue *queue)
{
    wake_delayed(queue);
    struct queue_item *item = TAILQ_FIRST(&queue->again);
    if (item) {
        TAILQ_REMOVE(&queue->again, item, link);
        queue->again_count--;
        /* One that has waited for a job gains from what was learned meanwhile. */
        if (item->sized_at && 1 + queue->progress.ended > item->sized_at + item->sized_at / 4)
            learn_request(queue, item, !queue->growth_is_risky);
        return item;
    }
    if (!has_next_in_order(queue) || !autosize_allows(queue->autosize, queue->outstanding_count,
                                                      queue->progress.counts[STATUS_RUNNING] > 0))
        return NULL;
    uint32_t *rest = queue->order.items + queue->next;
    if (!queue->unsettled_canaries)
        autosize_order(queue->autosize, rest, queue->order.count - queue->next);
    const struct planned *planned = &queue->plan->work.items[*rest];
    bool is_among_first =
        queue->first_count < HALT_FIRST_TASKS && !(queue->marks[planned->task] & MARK_AMONG_FIRST);
    queue->first_count += is_among_first;
    queue->next++;
    item = item_of_planned(queue, planned, is_among_first ? MARK_AMONG_FIRST : 0);
    if (!planned->resumed)
        learn_request(queue, item, !queue->growth_is_risky);
    return item;
}

static struct attempt_spec *hand_out(struct queue *queue, struct queue_item *item)
{
    struct attempt_spec *attempt = &item->attempt;
    attempt->strict_time = !item->hold.has_grace;
    attempt->ceiling = stretch_ceilings(&queue->recovery, &attempt->request);
    if (attempt->batch.count > 1) /* it is halved before its time grows */
        attempt->ceiling.time_s = 0;
    TAILQ_INSERT_TAIL(&queue->outstanding, item, link);
    queue->outstanding_count++;
    return attempt;
}

/* `of_job` is the worst case of the job that it needs, or NULL. */
static void leave_for_budget(struct queue *queue, struct queue_item *item,
                             const struct spending *of_job)
{
    AUTO(retry_decision_free) struct decision decision = {0};
    if (of_job)
        retry_job_over_budget(&queue->recovery, &item->attempt.request, of_job, &decision);
    else
        retry_over_budget(&queue->recovery, &item->attempt.request, &decision);
    for (size_t i = 0; i < queue_task_count(&item->attempt); i++) {
        uint32_t task = queue_task_at(queue, &item->attempt, i);
        session_record(queue->session, &(struct event){.kind = EVENT_DECISION,
                                                       .id = queue->def->tasks.items[task].id,
                                                       .decided.decision = decision});
        queue->over_budget[task] = true;
        queue_settle(queue, task, false);
    }
    item_free(item);
}

static void lower_to(struct request *request, const struct caps *caps)
{
    request->mem_bytes = MIN(request->mem_bytes, caps->mem_bytes ?: INT64_MAX);
    request->time_s = MIN(request->time_s, caps->time_s ?: INT64_MAX);
}

enum supply queue_take(struct queue *queue, struct attempt_spec **attempt)
{
    while (queue_left(queue) && !session_is_stopping(queue->session)) {
        struct queue_item *item = pop(queue);
        if (!item)
            return SUPPLY_LATER;
        if (item->due_s > 0) {
            put_delayed(queue, item);
            continue;
        }
        lower_to(&item->attempt.request, &queue->lowered);
        switch (account_hold(queue->account, &item->attempt, &item->hold)) {
        case BUDGET_YES:
            *attempt = hand_out(queue, item);
            return SUPPLY_READY;
        case BUDGET_LATER:
            put_first(queue, item);
            return SUPPLY_LATER;
        case BUDGET_NO:
            leave_for_budget(queue, item, NULL);
            break;
        }
    }
    return SUPPLY_NONE;
}

struct attempt_spec *queue_adopt(struct queue *queue, uint32_t task, uint32_t n,
                                 const struct request *request)
{
    const struct batch *batch = history_of(queue, task)->assignment->batch;
    AUTO(ptr_free) uint32_t *tasks = NULL;
    size_t count = 0;
    *ARRAY_PUSH(tasks, count) = task;
    for (size_t i = 1; batch && i < batch->count; i++) {
        const struct task *member = tasklist_find(&queue->def->tasks, batch->items[i].id);
        if (member && queue->plan->choices[member - queue->def->tasks.items] == CHOICE_ADOPT)
            *ARRAY_PUSH(tasks, count) = (uint32_t)(member - queue->def->tasks.items);
    }
    struct queue_item *item =
        item_new(queue, tasks, count, request); /* its job may not get to it */
    item->attempt.n = n;
    item->is_adopted = true;
    account_hold_anyway(queue->account, &item->attempt, &item->hold);
    return hand_out(queue, item);
}

size_t queue_left(const struct queue *queue)
{
    return queue->again_count + queue->order.count - queue->next;
}

void queue_mark(struct queue *queue, const struct attempt_spec *attempt, enum status status)
{
    count_attempt_as(queue, attempt, status);
}

bool queue_may_grow(struct queue *queue, struct attempt_spec *attempt, const struct request *limits)
{
    return account_resize(queue->account, attempt, limits, &((struct queue_item *)attempt)->hold);
}

static struct queue_item *take_back(struct queue *queue, struct attempt_spec *attempt)
{
    struct queue_item *item = (struct queue_item *)attempt;
    TAILQ_REMOVE(&queue->outstanding, item, link);
    queue->outstanding_count--;
    account_release(queue->account, &item->hold);
    return item;
}

/* Gives an attempt that an earlier run's job did not get to the request that this run would. A
 * retry keeps what it had been raised to, and a batch what it was sized for as a whole. */
static void size_afresh(struct queue *queue, struct queue_item *item)
{
    AUTO(error_clear) struct error ignored = {0};
    struct attempt_spec *attempt = &item->attempt;
    struct sizer_query query = {.task = attempt->task, .facts = &queue->def->facts};
    struct planned planned = {0};
    item->is_adopted = false;
    if (attempt->batch.count > 1 || !sizer_plan(queue->def->sizer, &query, &planned, &ignored) ||
        !planned.feasible)
        return;
    struct request earlier = attempt->request;
    attempt->request = planned.request;
    learn_request(queue, item, false);
    if (!history_outcome(history_of(queue, queue_task_of(queue, attempt))))
        return;
    request_widen(&attempt->request, &earlier);
    item->sized_at = 0;
}

void queue_give_back(struct queue *queue, struct attempt_spec *attempt)
{
    uint32_t task = queue_task_of(queue, attempt);
    count_attempt_as(queue, attempt, STATUS_PENDING);
    attempt->n = MAX(attempt->n, history_next_n(history_of(queue, task)));
    struct queue_item *item = take_back(queue, attempt);
    if (item->is_adopted)
        size_afresh(queue, item);
    put_first(queue, item);
}

void queue_drop(struct queue *queue, struct attempt_spec *attempt)
{
    struct queue_item *item = take_back(queue, attempt);
    for (size_t i = 0; i < queue_task_count(attempt); i++)
        queue_settle(queue, queue_task_at(queue, attempt, i), false);
    item_free(item);
}

void queue_leave_for_budget(struct queue *queue, struct attempt_spec *attempt,
                            const struct spending *of_job)
{
    leave_for_budget(queue, take_back(queue, attempt), of_job);
}

void queue_forbid_growth(struct queue *queue, struct attempt_spec *attempt)
{
    struct queue_item *item = (struct queue_item *)attempt;
    if (item->sized_at)
        learn_request(queue, item, false);
    attempt->ceiling = (struct request){0};
}

void queue_set_growth_risky(struct queue *queue, bool is_risky)
{
    queue->growth_is_risky = is_risky;
}

struct account *queue_account(const struct queue *queue)
{
    return queue->account;
}

void queue_finish(struct queue *queue, struct attempt_spec *attempt)
{
    account_charge(queue->account, history_of(queue, queue_task_of(queue, attempt))->last);
    item_free(take_back(queue, attempt));
}

void queue_retry(struct queue *queue, uint32_t task, const struct request *request)
{
    struct queue_item *item = item_new(queue, &task, 1, request);
    count_as(queue, task, STATUS_PENDING);
    /* On a cluster, hundreds of first attempts were looked at and given back, and it goes before
     * those. */
    if (queue->def->spec->on == ON_LOCAL)
        TAILQ_INSERT_TAIL(&queue->again, item, link);
    else
        TAILQ_INSERT_HEAD(&queue->again, item, link);
    queue->again_count++;
}

void queue_retry_batch(struct queue *queue, const uint32_t *tasks, size_t count,
                       const struct request *request)
{
    struct queue_item *item = item_new(queue, tasks, count, request);
    count_attempt_as(queue, &item->attempt, STATUS_PENDING);
    put_first(queue, item);
}

bool queue_has_delayed(const struct queue *queue)
{
    return !TAILQ_EMPTY(&queue->delayed);
}

double queue_pause_s(const struct queue *queue)
{
    if (!queue_has_delayed(queue) || !TAILQ_EMPTY(&queue->again) || has_next_in_order(queue))
        return 0;
    return MAX(TAILQ_FIRST(&queue->delayed)->due_s - clock_now_s(), 0);
}

bool queue_is_over_budget(const struct queue *queue, uint32_t task)
{
    return queue->over_budget[task];
}

void queue_revive(struct queue *queue, uint32_t task, const struct request *request)
{
    const struct attempt *last = history_of(queue, task)->last;
    bool was_counted = !queue->over_budget[task] && last &&
                       last->origin->run_number == session_run_number(queue->session);
    queue->progress.ended -= was_counted && queue->progress.ended;
    queue->over_budget[task] = false;
    queue->marks[task] = 0;
    queue_retry(queue, task, request);
}

/* What runs keeps its ceiling unless that is lower now, since its supervisor knows the old one. */
void queue_follow_caps(struct queue *queue)
{
    const struct caps *now = &queue->def->caps, *planned = &queue->plan->work.caps;
    queue->lowered = (struct caps){
        .mem_bytes = now->mem_bytes < (planned->mem_bytes ?: INT64_MAX) ? now->mem_bytes : 0,
        .time_s = now->time_s < (planned->time_s ?: INT64_MAX) ? now->time_s : 0};
    account_follow_caps(queue->account);
    queue->recovery.budget = account_budget(queue->account);
    struct queue_item *item;
    TAILQ_FOREACH(item, &queue->outstanding, link)
    {
        lower_to(&item->attempt.ceiling, now);
        account_release(queue->account, &item->hold);
        account_hold_anyway(queue->account, &item->attempt, &item->hold);
    }
}

static void end_cancelled(struct queue *queue, struct queue_item *item)
{
    cancellations_record(queue->session, &item->attempt);
    for (size_t i = 0; i < queue_task_count(&item->attempt); i++)
        queue_settle(queue, queue_task_at(queue, &item->attempt, i), false);
    item_free(item);
}

static void cancel_among(struct queue *queue, struct queue_items *items,
                         const struct cancellations *cancelled)
{
    for (struct queue_item *item = TAILQ_FIRST(items), *next; item; item = next) {
        next = TAILQ_NEXT(item, link);
        if (!cancellations_stop(cancelled, &item->attempt))
            continue;
        TAILQ_REMOVE(items, item, link);
        queue->again_count--;
        end_cancelled(queue, item);
    }
}

/* Canaries keep their places, and are left to their agent. */
static void cancel_planned(struct queue *queue, const struct cancellations *cancelled)
{
    size_t kept = MAX(queue->next, queue->order.canaries);
    for (size_t i = kept; i < queue->order.count; i++) {
        const struct planned *planned = &queue->plan->work.items[queue->order.items[i]];
        bool is_cancelled = false;
        FOR_EACH_MEMBER (task, &queue->plan->work, planned)
            is_cancelled |= cancellations_has(cancelled, queue->def->tasks.items[task].id);
        if (is_cancelled)
            end_cancelled(queue, item_of_planned(queue, planned, 0));
        else
            queue->order.items[kept++] = queue->order.items[i];
    }
    queue->order.count = kept;
}

void queue_cancel(struct queue *queue, const struct cancellations *cancelled, bool has_news)
{
    if (has_news)
        cancel_planned(queue, cancelled);
    cancel_among(queue, &queue->again, cancelled);
    cancel_among(queue, &queue->delayed, cancelled);
}

static void judge_canary(struct queue *queue, uint32_t task, enum status status)
{
    if (!queue->unsettled_canaries || !(queue->marks[task] & MARK_CANARY))
        return;
    queue->unsettled_canaries--;
    if (status == STATUS_OK || session_is_stopping(queue->session))
        return;
    AUTO(str_free)
    char *why = str_printf("stopped, since the canary '%s' did not pass (%s)",
                           queue->def->tasks.items[task].id, status_name(status));
    session_stop(queue->session, STOPPED_HALTED, why);
}

void queue_settle(struct queue *queue, uint32_t task, bool ran)
{
    AUTO(error_clear) struct error err = {0};
    const struct history *history = history_of(queue, task);
    enum status status = history ? history->status : STATUS_PENDING;
    queue->progress.ended += ran && (status == STATUS_OK || status_is_failure(status));
    count_as(queue, task, status);
    judge_canary(queue, task, status);
    autosize_settled(queue->autosize, task);
    if (queue->settled && !queue->settled(queue->context, task, &err))
        session_fail(queue->session, &err);
}

uint32_t queue_task_of(const struct queue *queue, const struct attempt_spec *attempt)
{
    return (uint32_t)(attempt->task - queue->def->tasks.items);
}

size_t queue_task_count(const struct attempt_spec *attempt)
{
    return MAX(attempt->batch.count, 1);
}

uint32_t queue_task_at(const struct queue *queue, const struct attempt_spec *attempt, size_t index)
{
    return (uint32_t)((index ? attempt->members.items[index].task : attempt->task) -
                      queue->def->tasks.items);
}

uint8_t queue_marks(const struct queue *queue, uint32_t task)
{
    return queue->marks[task];
}

enum status queue_status(const struct queue *queue, uint32_t task)
{
    return queue->statuses[task];
}

const struct progress *queue_progress(const struct queue *queue)
{
    return &queue->progress;
}

const struct recovery *queue_recovery(const struct queue *queue)
{
    return &queue->recovery;
}
