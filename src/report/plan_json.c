/* plan --json */
#include <math.h>

#include "base/emit.h"
#include "learn/autosize.h"
#include "plan/planned_command.h"
#include "report/plan.h"

/* NAN without a price or a time limit. */
static double max_cost(const struct worklist *plan, const struct sizing *sizing)
{
    struct route route;
    int64_t time_s = plan_ceilings(plan, sizing, &route).time_s;
    return time_s ? route.price * (double)(time_s + sizing->routing.reserve.time_s) / 3600 : NAN;
}

static void emit_learned(struct strbuf *out, const struct sizer *sizer)
{
    if (!sizer_is_auto(sizer, RESOURCE_MEM) && !sizer_is_auto(sizer, RESOURCE_TIME))
        return;
    emit_list(out, "learned");
    for (enum resource which = RESOURCE_MEM; which <= RESOURCE_TIME; which++)
        if (sizer_is_auto(sizer, which))
            emit_string(out, NULL, resource_name(which));
    emit_list_end(out);
}

static void emit_values(struct strbuf *out, const char *key, const struct sized_value *values,
                        size_t count)
{
    emit_object(out, key);
    for (size_t i = 0; i < count; i++)
        (values[i].is_number ? emit_raw : emit_string)(out, values[i].name, values[i].text);
    emit_object_end(out);
}

static void emit_task(struct strbuf *out, const struct plan *whole, const struct task *task,
                      const struct task *leader, const struct sizing *sizing, const char *command)
{
    const struct worklist *plan = &whole->work;
    size_t lets = plan->spec->lets.count;
    bool feasible = !sizing->reason;
    emit_object(out, NULL);
    emit_string(out, "campaign", plan->spec->name);
    emit_string(out, "id", task->id);
    emit_limit(out, "mem", sizing->request.mem_bytes);
    emit_limit(out, "time", sizing->request.time_s);
    emit_int(out, "cpus", sizing->request.cpus);
    emit_int(out, "ranks", MAX(sizing->request.ranks, 1));
    emit_int(out, "nodes", request_nodes(&sizing->request));
    emit_int(out, "gpus", sizing->request.gpus);
    emit_limit(out, "vram", sizing->request.vram_bytes);
    emit_learned(out, whole->def->sizer);
    emit_list(out, "tiers");
    for (size_t i = 0; feasible && i < sizing->route.tier_count; i++)
        emit_string(out, NULL, plan->site->tiers[sizing->route.tiers[i]].name);
    emit_list_end(out);
    emit_double(out, "max_cost", feasible ? max_cost(plan, sizing) * (task == leader) : NAN, 9);
    emit_values(out, "values", sizing->values, lets);
    emit_values(out, "probes", sizing->values + lets, plan->spec->probes.count);
    if (plan->next_member)
        emit_string(out, "batch", leader->id);
    emit_string(out, "command", task == leader ? command : NULL);
    emit_bool(out, "feasible", feasible);
    emit_string(out, "reason", sizing->reason);
    emit_string(out, "stale", plan->changes ? plan->changes[task - plan->tasks->items] : NULL);
    emit_object_end(out);
    strbuf_putc(out, '\n');
}

static bool print_lines(const struct plan *whole, struct autosize *autosize, FILE *stream,
                        struct error *err)
{
    const struct worklist *plan = &whole->work;
    const struct sizer *sizer = whole->def->sizer;
    const struct facts *facts = &whole->def->facts;
    AUTO(strbuf_free) struct strbuf line = {0};
    for (size_t i = 0; i < plan->count && !ferror(stream); i++) {
        struct planned item = plan->items[i];
        item.request = autosize_request_now(autosize, &item);
        struct sizer_query query = sizer_query_of(plan, &item, facts);
        const struct task *leader = query.task;
        AUTO(str_free) char *command = planned_command(whole, &item);
        FOR_EACH_MEMBER (task, plan, &plan->items[i]) {
            AUTO(sizing_free) struct sizing sizing = {0};
            query.task = &plan->tasks->items[task];
            if (!sizer_evaluate(sizer, &query, &sizing, err))
                return false;
            emit_task(&line, whole, query.task, leader, &sizing, command);
        }
        fwrite(line.data, 1, line.length, stream);
        strbuf_resize(&line, 0);
    }
    return true;
}

bool plan_print_json(const struct plan *plan, FILE *stream, struct error *err)
{
    struct autosize *autosize = autosize_open(plan);
    bool printed = print_lines(plan, autosize, stream, err);
    autosize_close(autosize);
    return printed;
}
