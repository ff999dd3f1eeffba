#include "coordinator/order.h"

#include "plan/orders.h"
#include "policy/halt.h"

static const struct task *task_at(const struct plan *plan, uint32_t position)
{
    return &plan->def->tasks.items[plan->work.items[position].task];
}

static void put_canaries_first(const struct plan *plan, struct start_order *order)
{
    size_t count = order->count, wanted = MIN((size_t)plan->def->spec->canary, count);
    if (!wanted || wanted == count)
        return;
    AUTO(ptr_free) int64_t *sizes = xcalloc(count, sizeof *sizes);
    for (size_t i = 0; i < count; i++) {
        int64_t size_bytes = task_at(plan, order->items[i])->size_bytes;
        sizes[i] =
            size_bytes >= 0 ? size_bytes : plan->work.items[order->items[i]].request.mem_bytes;
    }
    AUTO(ptr_free) size_t *picked = xcalloc(wanted, sizeof *picked);
    AUTO(ptr_free) uint32_t *before = order->items;
    order->items = xcalloc(count, sizeof *order->items);
    order->canaries = halt_pick_canaries(sizes, count, wanted, picked);
    size_t at = 0;
    for (; at < order->canaries; at++) {
        order->items[at] = before[picked[at]];
        before[picked[at]] = UINT32_MAX;
    }
    for (size_t i = 0; i < count; i++)
        if (before[i] != UINT32_MAX)
            order->items[at++] = before[i];
}

typedef bool item_test(const struct plan *plan, uint32_t position);

/* Moves the items that pass to the end, in their order. Returns how many do not. */
static size_t put_last(const struct plan *plan, struct start_order *order, item_test *passes)
{
    AUTO(ptr_free) uint32_t *moved = NULL;
    size_t kept = 0, count = 0;
    for (size_t i = 0; ledger_count(plan->ledger) && i < order->count; i++) {
        uint32_t position = order->items[i];
        if (passes(plan, position))
            *ARRAY_PUSH(moved, count) = position;
        else
            order->items[kept++] = position;
    }
    for (size_t i = 0; i < count; i++)
        order->items[kept + i] = moved[i];
    return kept;
}

/* Whether the task last ran out of storage. Such a task runs late, or it would fill the disk ahead
 * of the rest in every run. */
static bool has_filled_disk(const struct plan *plan, uint32_t position)
{
    const struct history *history = ledger_find(plan->ledger, task_at(plan, position)->id);
    return history && history->status == STATUS_OUT_OF_STORAGE;
}

/* By the choice of the run that detached. */
static bool has_no_canary(const struct plan *plan, uint32_t position)
{
    FOR_EACH_MEMBER (task, &plan->work, &plan->work.items[position])
        if (orders_marks(plan, task) & MARK_CANARY)
            return false;
    return true;
}

struct start_order order_make(const struct plan *plan, struct autosize *autosize)
{
    struct start_order order = {.items = xcalloc(plan->work.count, sizeof *order.items)};
    for (uint32_t i = 0; i < plan->work.count; i++)
        if (plan->work.items[i].feasible || plan->def->spec->infeasible == INFEASIBLE_RUN)
            order.items[order.count++] = i;
    autosize_order(autosize, order.items, order.count);
    put_last(plan, &order, has_filled_disk);
    if (!plan->orders)
        put_canaries_first(plan, &order);
    else if (plan->def->spec->canary)
        order.canaries = put_last(plan, &order, has_no_canary);
    return order;
}
