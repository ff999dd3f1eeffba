#include "plan/visible.h"

#include <sys/stat.h>

#include "scheduler/scheduler.h"

/* A word that is the same for all tasks is seldom meant as the folder of that name. */
static bool is_file_here(const struct dependency *dep)
{
    struct stat status;
    return stat(dep->path, &status) == 0 &&
           (S_ISREG(status.st_mode) ||
            (S_ISDIR(status.st_mode) && (dep->slot || dep->role != ROLE_NAMED)));
}

static bool check_task(const struct plan *plan, size_t position, struct error *err)
{
    const struct job_def *def = plan->def;
    const struct planned *item = &plan->work.items[position];
    const struct task *task = &def->tasks.items[item->task];
    const struct scheduler_ops *ops = scheduler_find(def->spec->on);
    if (task->piece && !ops->check_visible(def->spec, task->input, true, err))
        return false;
    AUTO(pairs_free) struct pairs names = {0};
    AUTO(attempt_paths_free) struct attempt_paths paths = {0};
    job_def_names(def, task, &item->request, NULL, &names);
    named_files_of(def->named_files, &(struct template_values){task, .names = &names}, &paths);
    for (const struct dependency *dep = paths.reads.items;
         dep < paths.reads.items + paths.reads.count; dep++) {
        bool is_given = dep_is_input(dep) || dep->role == ROLE_DECLARED;
        if ((position && !dep->slot) || dep->role == ROLE_STAGE || !is_file_here(dep))
            continue;
        if (!ops->check_visible(def->spec, dep->path, is_given, err)) {
            if (dep->slot)
                error_note(err, "the task '%s' names it", task->id);
            return false;
        }
    }
    return true;
}

bool visible_check(const struct plan *plan, struct error *err)
{
    const struct scheduler_ops *ops = scheduler_find(plan->def->spec->on);
    for (size_t i = 0; ops && ops->check_visible && i < plan->work.count; i++)
        if (!check_task(plan, i, err))
            return false;
    return true;
}
