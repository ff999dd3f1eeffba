/* plan --json */
#include <math.h>

#include "base/emit.h"
#include "plan/planned_command.h"
#include "report/plan.h"

/* NAN without a price or a time limit. */
static double max_cost(const struct sizing *sizing)
{
    int64_t time_s = sizing->request.time_s;
    return time_s ? sizing->route.price * (double)(time_s + sizing->routing.reserve.time_s) / 3600
                  : NAN;
}

static void emit_values(struct strbuf *out, const char *key, const struct sized_value *values,
                        size_t count)
{
    emit_object(out, key);
    for (size_t i = 0; i < count; i++)
        (values[i].is_number ? emit_raw : emit_string)(out, values[i].name, values[i].text);
    emit_object_end(out);
}

static void emit_task(struct strbuf *out, const struct worklist *plan, const struct task *task,
                      const struct task *leader, const struct sizing *sizing, const char *command)
{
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
    emit_list(out, "tiers");
    for (size_t i = 0; feasible && i < sizing->route.tier_count; i++)
        emit_string(out, NULL, plan->site->tiers[sizing->route.tiers[i]].name);
    emit_list_end(out);
    emit_double(out, "max_cost", feasible ? max_cost(sizing) * (task == leader) : NAN, 9);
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

bool plan_print_json(const struct plan *whole, FILE *stream, struct error *err)
{
    const struct worklist *plan = &whole->work;
    const struct sizer *sizer = whole->def->sizer;
    const struct facts *facts = &whole->def->facts;
    AUTO(strbuf_free) struct strbuf line = {0};
    for (size_t i = 0; i < plan->count && !ferror(stream); i++) {
        struct sizer_query query = sizer_query_of(plan, &plan->items[i], facts);
        const struct task *leader = query.task;
        AUTO(str_free) char *command = planned_command(whole, &plan->items[i]);
        FOR_EACH_MEMBER (task, plan, &plan->items[i]) {
            AUTO(sizing_free) struct sizing sizing = {0};
            query.task = &plan->tasks->items[task];
            if (!sizer_evaluate(sizer, &query, &sizing, err))
                return false;
            emit_task(&line, plan, query.task, leader, &sizing, command);
        }
        fwrite(line.data, 1, line.length, stream);
        strbuf_resize(&line, 0);
    }
    return true;
}
