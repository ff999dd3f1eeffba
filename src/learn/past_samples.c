#include "learn/past_samples.h"

#include "store/tasks.h"

void past_samples_list(const struct plan *plan, const uint32_t *positions, size_t count,
                       struct tasklist *past_tasks)
{
    const struct strvec *columns = &plan->def->tasks.columns;
    AUTO(tasklist_free) struct tasklist recorded = {0};
    AUTO(ptr_free) const char **cells = xcalloc(columns->count + 1, sizeof *cells);
    if (columns->count)
        tasks_load(plan->ledger, &recorded);
    strvec_extend(&past_tasks->columns, columns);
    for (size_t i = 0; i < count; i++) {
        const struct history *history = ledger_at(plan->ledger, positions[i]);
        const struct task *then = tasklist_find(&recorded, history->id);
        for (size_t c = 0; c < columns->count; c++) {
            int at = task_find_column(&recorded.columns, columns->items[c]);
            cells[c] = then && then->cells && at >= 0 ? then->cells[at] : "";
        }
        tasklist_add(past_tasks, &(struct task){.id = history->id,
                                                .input = then ? then->input : history->id,
                                                .cells = columns->count ? cells : NULL,
                                                .size_bytes = history->last->stamp.size_bytes});
    }
}

static bool recall_size(void *context, const char *path, struct measure what, double *value,
                        struct error *err)
{
    const struct task *past_task = context;
    struct stat st;
    if (str_equal(path, past_task->input))
        *value = (double)past_task->size_bytes;
    else
        *value = stat(path, &st) == 0 && S_ISREG(st.st_mode) ? (double)st.st_size : 0;
    return (what.kind == MEASURE_DISK_SIZE && *value > 0) ||
           error_set(err, "'%s' is no input of this run", path);
}

static bool refuse_probe(void *context, const struct task *task, const char *name,
                         const char **text, struct error *err)
{
    (void)context;
    *text = "";
    return error_set(err, "'%s' is not probed for '%s' in this run", name, task->id);
}

struct facts past_samples_facts(const struct task *past_task)
{
    return (struct facts){recall_size, refuse_probe, (void *)past_task};
}
