/* The particulars of one attempt: its values, tier and price, and how far it may be stretched. */
#include "engine/agenda_state.h"

#include <math.h>

#include "base/show.h"
#include "engine/adviser.h"
#include "plan/upstream.h"
#include "policy/stretch.h"

static bool evaluate(const struct agenda *agenda, const struct due *due,
                     const struct request *request, const struct grant *grant,
                     struct sizing *sizing, struct error *err)
{
    const struct plan *plan = agenda->plan;
    bool has_device = grant && grant->total_bytes;
    struct sizer_query query = {.task = &plan->def->tasks.items[due->task],
                                .facts = &plan->def->facts,
                                .request = request,
                                .gpu_share_bytes = has_device ? grant->portion.bytes : 0,
                                .gpu_total_bytes = has_device ? grant->total_bytes : 0,
                                .predict_device = !has_device,
                                .shrunk = due->shrunk};
    return sizer_evaluate(plan->def->sizer, &query, sizing, err);
}

static double hourly_cost(const struct agenda *agenda, const struct due *due,
                          const struct request *request)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(sizing_free) struct sizing sizing = {0};
    bool routed =
        evaluate(agenda, due, request, NULL, &sizing, &ignored) && sizing.route.tier_count;
    return routed ? sizing.route.price : NAN;
}

struct spending agenda_worst(const struct agenda *agenda, const struct due *due,
                             const struct request *request)
{
    if (!agenda->has_budget)
        return (struct spending){0};
    struct request whole = *request;
    whole.mem_bytes += whole.mem_bytes ? agenda->plan->def->reserve.mem_bytes : 0;
    int64_t grace_s = due->has_grace ? (int64_t)ceil(request_grace_s((double)whole.time_s)) : 0;
    whole.time_s += whole.time_s ? MAX(agenda->plan->def->reserve.time_s, grace_s) : 0;
    return budget_worst(&whole, hourly_cost(agenda, due, request));
}

static void add_values(const struct sizing *sizing, struct ticket *ticket)
{
    for (size_t i = 0; i < sizing->value_count; i++) {
        const struct sized_value *value = &sizing->values[i];
        if (value->text)
            pairs_set(&ticket->names, value->name, value->text);
        if (value->text && value->is_number)
            pairs_set(&ticket->numbers, value->name, "");
    }
}

bool agenda_ticket(struct agenda *agenda, const struct due *due, struct grant *grant,
                   struct ticket *ticket, struct error *err)
{
    const struct plan *plan = agenda->plan;
    *ticket = (struct ticket){.task = &plan->def->tasks.items[due->task],
                              .n = due->n,
                              .request = due->request,
                              .checkpoint_from = due->checkpoint_from,
                              .fresh_worker = due->fresh_worker,
                              .strict_time = agenda->has_budget && !due->has_grace,
                              .why = str_dup(due->why),
                              .tier_price = NAN,
                              .hourly_cost = NAN};
    if (grant) {
        ticket->grant = *grant;
        *grant = (struct grant){0};
    }
    AUTO(sizing_free) struct sizing sizing = {0};
    if (!evaluate(agenda, due, &due->request, &ticket->grant, &sizing, err))
        return false;
    if (sizing.route.tier_count) {
        const struct tier *tier = &plan->def->site->tiers[sizing.route.tiers[0]];
        ticket->tier = str_dup(tier->name);
        ticket->tier_price = tier->price;
        ticket->hourly_cost = sizing.route.price;
    }
    ticket->gpu_memory_bytes = sizing.gpu_memory_bytes;
    ticket->spill_fraction = sizing.spill_fraction;
    add_values(&sizing, ticket);
    upstream_add_names(plan->upstream, ticket->task->id, &ticket->names);
    for (size_t i = 0; due->shrunk && i < due->shrunk->count; i++)
        pairs_set(&ticket->shrunk, due->shrunk->items[i].name, due->shrunk->items[i].value);
    if (agenda->decides)
        ticket->ceiling = stretch_ceilings(&agenda->recovery, &due->request);
    return true;
}

char *agenda_stretch(struct agenda *agenda, struct due *due, struct ticket *ticket,
                     const struct runner_event *at_limit, int64_t room)
{
    struct stretch_case task = {.limits = due->request,
                                .resource = at_limit->resource,
                                .in_use_bytes = at_limit->in_use_bytes,
                                .elapsed_s = at_limit->elapsed_s,
                                .idle_s = at_limit->idle_s,
                                .room = room};
    int64_t exceeded = MAX(request_get(&due->request, task.resource),
                           task.resource == RESOURCE_MEM ? task.in_use_bytes : 0);
    task.learned = adviser_next(agenda->adviser, due->task, task.resource, exceeded,
                                at_limit->elapsed_s, true);
    struct request limits;
    if (!stretch_decide(&agenda->recovery, &task, &limits) || !agenda_resize(agenda, due, &limits))
        return NULL;
    ticket->request = limits;
    ticket->hourly_cost = hourly_cost(agenda, due, &limits);
    if (task.resource == RESOURCE_TIME)
        return str_printf("still making progress after %s", show_seconds(task.elapsed_s).text);
    return str_printf("%s in use at a limit of %s", show_bytes(task.in_use_bytes).text,
                      show_bytes(task.limits.mem_bytes).text);
}
