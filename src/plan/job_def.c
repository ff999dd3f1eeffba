#include "plan/job_def.h"

#include "input/list.h"

bool job_def_passes_mem(const struct job_def *def)
{
    return command_uses(def->command, "mem") || command_uses(def->command, "mem_mb") ||
           command_uses(def->command, "mem_gb") || (sizer_moves(def->sizer, "mem") & MOVES_COMMAND);
}

bool job_def_needs_own_job(const struct job_def *def, const struct request *request)
{
    return request->ranks || def->starts_steps;
}

bool job_def_selects(const struct job_def *def, const struct task *task)
{
    return shard_holds(def->spec->shard, task->id) && list_selects(def->spec, task);
}

const struct task *job_def_find_selected(const struct job_def *def, const char *id)
{
    const struct task *task = tasklist_find(&def->tasks, id);
    return task && job_def_selects(def, task) ? task : NULL;
}

bool job_def_names(const struct job_def *def, const struct task *task,
                   const struct request *request, const struct pairs *shrunk, struct pairs *names)
{
    AUTO(sizing_free) struct sizing sizing = {0};
    AUTO(error_clear) struct error ignored = {0};
    struct sizer_query query = {.task = task,
                                .facts = &def->facts,
                                .request = request,
                                .predict_device = true,
                                .shrunk = shrunk};
    bool whole =
        !sizer_names(def->sizer)->count || sizer_evaluate(def->sizer, &query, &sizing, &ignored);
    for (size_t i = 0; whole && i < sizing.value_count; i++)
        if (sizing.values[i].text)
            pairs_set(names, sizing.values[i].name, sizing.values[i].text);
    return whole;
}

struct recovery job_def_recovery(const struct job_def *def)
{
    return (struct recovery){
        .spec = def->spec,
        .caps = &def->caps,
        .site = def->site,
        .reserve = {.mem_bytes = def->reserve.mem_bytes, .time_s = def->reserve.time_s},
        .command_hash = def->command_hash,
        .program_hash = def->program_hash,
        .program_text = command_text(def->command),
        .command_gets_mem = job_def_passes_mem(def),
        .learns_mem = sizer_is_auto(def->sizer, RESOURCE_MEM),
        .first_run = UINT32_MAX,
    };
}
