#include "plan/stale.h"

#include "model/history.h"

/* A task's input and its earlier stage's result stay dependencies even if it writes to them: they
 * count from where it left them. */
static bool is_given(const struct dependency *dep)
{
    return dep_is_input(dep) || dep->role == ROLE_STAGE;
}

static bool has_grown(const struct dependency *dep)
{
    return dep->change == DURING_GROWN || dep->change == DURING_ARRIVING;
}

static bool was_written(const struct dependency *dep)
{
    return dep->change == DURING_CHANGED || has_grown(dep) || dep->change == DURING_ADDED;
}

bool stale_depends_on(const struct observed_file *file)
{
    return file->dep->change != DURING_CREATED &&
           (is_given(file->dep) || file->is_edited_value || file->writer == WRITER_UNKNOWN);
}

bool stale_changed_while_running(const struct observed_file *file)
{
    return dep_changed_meanwhile(file->dep) && file->writer == WRITER_UNKNOWN &&
           !(file->dep->change == DURING_REWRITTEN && file->is_rewritten_by_tasks);
}

static bool task_edited(const struct observed_file *file)
{
    enum dep_change change = file->dep->change;
    return change == DURING_REMOVED || change == DURING_EDITED ||
           (file->writer == TASKS_EDIT_IT && was_written(file->dep) && change != DURING_ADDED);
}

/* Whether the task edited or consumed its input or a cell's file, and nobody has put it back. */
static bool edit_remains(const struct stale_case *task)
{
    for (const struct observed_file *file = task->files; file < task->files + task->count; file++) {
        bool is_there = file->state != FILE_MISSING && file->state != FILE_DIFFERENT;
        if ((file->dep->role == ROLE_INPUT || dep_is_value(file->dep)) && task_edited(file) &&
            (file->dep->change == DURING_REMOVED ? file->state == FILE_MISSING : is_there))
            return true;
    }
    return false;
}

static bool task_appended(const struct observed_file *file)
{
    return file->writer != WRITER_UNKNOWN && has_grown(file->dep);
}

/* Whether a file of the task's own is only read. One that it writes to may then be its result. */
static bool reads_own_file(const struct stale_case *task)
{
    for (const struct observed_file *file = task->files; file < task->files + task->count; file++)
        if (file->dep->slot && file->dep->role != ROLE_INDEX && file->writer == WRITER_UNKNOWN &&
            file->dep->change != DURING_CREATED)
            return true;
    return false;
}

static enum currency judge_file(const struct stale_case *task, const struct observed_file *file)
{
    const struct dependency *dep = file->dep;
    bool is_own = is_given(dep) || !file->is_shared;
    if (!stale_depends_on(file))
        return CURRENT;
    if (dep->role == ROLE_CHECK && task->succeeded) /* a run checks the result again */
        return file->state > FILE_MISSING && task->check_stands ? STALE_UNCHECKED
               : file->state == FILE_TOUCHED                    ? CURRENT_TOUCHED
                                                                : CURRENT;
    if (file->state == FILE_DIFFERENT && file->is_edited_value && reads_own_file(task))
        return STALE_UNVERIFIED;
    if (file->state == FILE_DIFFERENT && is_own)
        return STALE_OWN;
    if (stale_changed_while_running(file) && task->succeeded)
        return STALE_DURING;
    if (has_grown(dep) && file->writer == WRITER_UNKNOWN &&
        is_own) /* it failed on part of a file */
        return STALE_OWN;
    if (file->state == FILE_DIFFERENT)
        return STALE_SHARED;
    if (file->state == FILE_UNVERIFIED)
        return STALE_UNVERIFIED;
    return file->state == FILE_TOUCHED ? CURRENT_TOUCHED : CURRENT;
}

static char *describe(const struct observed_file *file, enum currency currency)
{
    const struct dependency *dep = file->dep;
    const char *what = dep->role == ROLE_STAGE ? "the earlier result " : "";
    if (currency == STALE_UNCHECKED)
        return str_printf("'%s' changed since --check passed this result", dep->path);
    if (currency == STALE_DURING && dep->change == DURING_REWRITTEN)
        return str_printf("%s'%s' may have been changed and put back while the task ran", what,
                          dep->path);
    if (currency == STALE_DURING)
        return str_printf("%s'%s' changed while the task ran", what, dep->path);
    if (currency == STALE_UNVERIFIED && file->state == FILE_DIFFERENT)
        return str_printf("'%s' changed, and a redo would write to it", dep->path);
    if (currency == STALE_UNVERIFIED)
        return str_printf("%s'%s' has a new timestamp or inode, and is too large to compare", what,
                          dep->path);
    return str_printf("%s'%s' %s", what, dep->path,
                      dep->print.size_bytes < 0 ? "has appeared" : "changed");
}

struct staleness stale_judge(const struct stale_case *task)
{
    if (task->upstream)
        return (struct staleness){task->upstream_withdrawn ? CURRENCY_WITHDRAWN : STALE_UPSTREAM,
                                  .detail = str_dup(task->upstream)};
    if (task->row_changed && edit_remains(task))
        return (struct staleness){
            STALE_NOT_REPEATABLE,
            .detail = str_dup("its row changed, but a redo would find its input edited or gone")};
    if (task->row_changed)
        return (struct staleness){STALE_OWN, .detail = str_dup("its row changed")};
    if (task->members_changed)
        return (struct staleness){STALE_OWN,
                                  .detail = str_dup("a member was added, changed or withdrawn")};
    if (task->result_moved)
        return (struct staleness){
            STALE_OWN, .detail = str_dup("the earlier stage has put it in another batch")};
    if (task->piece_changed)
        return (struct staleness){STALE_OWN, .detail = str_dup("its piece of the input changed")};
    if (task->other_input) /* it may be the same data in a new place, or another sample */
        return (struct staleness){
            STALE_UNVERIFIED, .detail = str_printf("--id now gives its id to another input, '%s'",
                                                   task->other_input)};
    if (task->lacks_record)
        return (struct staleness){STALE_UNVERIFIED,
                                  .detail = str_dup("the record of its dependencies is damaged")};

    enum currency worst = task->result_fault ? STALE_RESULT : CURRENT;
    const char *fault = task->result_fault;
    const struct observed_file *cause = NULL;
    bool edits = task->edits, appends = task->appends;
    for (const struct observed_file *file = task->files; file < task->files + task->count; file++) {
        enum currency currency = judge_file(task, file);
        cause = currency > worst ? file : cause;
        worst = MAX(worst, currency);
        edits |= task_edited(file);
        appends |= task_appended(file);
    }
    if (worst <= CURRENT_TOUCHED)
        return (struct staleness){.currency = worst};

    struct staleness result = {worst, cause ? describe(cause, worst) : str_dup(fault),
                               !cause ? NULL : cause->dep->word ?: cause->dep->path};
    bool repeats_edit = worst == STALE_OWN && edit_remains(task);
    if (repeats_edit ||
        (stale_is_by_cost(worst) && (edits || (appends && worst == STALE_SHARED)))) {
        result.currency = STALE_NOT_REPEATABLE;
        str_set(&result.detail,
                str_printf("%s, but a redo would %s", result.detail,
                           edits ? "find its input edited or gone" : "append to a file again"));
    }
    return result;
}

void redo_cost_add(struct redo_cost *cost, const struct attempt *attempt)
{
    cost->count++;
    if (attempt->is_follower)
        return;
    cost->core_s += MAX(attempt->usage.elapsed_s, 0) * (double)request_total_cpus(attempt->request);
    cost->needs_gpu |= attempt->request->gpus > 0;
}

bool stale_is_redone_unasked(enum currency currency, const struct redo_cost *cost)
{
    return currency == STALE_OWN ||
           (stale_is_by_cost(currency) && cost->core_s < STALE_CHEAP_CORE_S && !cost->needs_gpu);
}
