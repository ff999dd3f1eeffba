#include "cli/lookup.h"

#include "base/text.h"
#include "input/list.h"
#include "os/file.h"
#include "os/fs_info.h"
#include "plan/recorded.h"
#include "report/suggest.h"
#include "scheduler/job_liveness.h"

static bool no_such_campaign(const char *dir, const char *name, const struct strvec *names,
                             struct error *err)
{
    struct nearest nearest = {.typed = name};
    for (size_t i = 0; i < names->count; i++)
        nearest_offer(&nearest, names->items[i]);
    for (size_t i = 0; i < names->count && !nearest.best; i++)
        if (str_starts(names->items[i], name))
            nearest.best = names->items[i];
    AUTO(str_free) char *list = strvec_join(names, ", ");
    error_note(err, "it has %s", list);
    if (nearest.best)
        error_hint(err, "did you mean --name %s?", nearest.best);
    return error_set(err, "no campaign '%s' in '%s'", name, dir);
}

static bool holds_a_run(const char *dir)
{
    AUTO(strvec_free) struct strvec names = {0};
    AUTO(error_clear) struct error ignored = {0};
    return rundir_campaigns(dir, &names, NULL, &ignored) && names.count;
}

/* The run directory that the user probably means by `dir`: the snug-run in it or in a folder above
 * it, as when they name the project or work in a subfolder. NULL if there is none. */
static char *nearby_run_dir(const char *dir)
{
    AUTO(str_free) char *folder = realpath(dir, NULL) ?: realpath(".", NULL);
    for (; folder && !str_equal(folder, "/"); str_set(&folder, path_dir(folder))) {
        AUTO(str_free) char *usual = path_join(folder, "snug-run");
        if (holds_a_run(usual))
            return STEAL(usual);
    }
    return NULL;
}

static bool no_run(const char *dir, struct error *err)
{
    AUTO(str_free) char *nearby = nearby_run_dir(dir);
    AUTO(strbuf_free) struct strbuf option = {0};
    if (nearby) {
        suggest_add_words(&option, (char *[]){"-d", nearby}, 2);
        error_hint(err, "there is a run nearby; for that one, give %s", option.data);
    } else {
        error_hint(err, "go to where 'snug run' was started, or name its run directory with -d");
    }
    return error_set(err, "no run in '%s'", dir);
}

bool lookup_names(const struct invocation *call, enum lookup_scope scope, struct strvec *names,
                  struct error *err)
{
    const char *dir = call->spec.dir, *name = call->spec.name;
    AUTO(strvec_free) struct strvec all = {0};
    size_t latest = 0;
    if (!rundir_campaigns(dir, &all, &latest, err))
        return false;
    if (!all.count)
        return no_run(dir, err);
    if (name && !strvec_has(&all, name))
        return no_such_campaign(dir, name, &all, err);
    if (name || scope == SCOPE_LATEST)
        strvec_push(names, name ? name : all.items[latest]);
    else
        strvec_extend(names, &all);
    return true;
}

bool lookup_open(const struct invocation *call, enum lookup_scope scope, struct views *views,
                 struct error *err)
{
    AUTO(strvec_free) struct strvec names = {0};
    views->jobs = job_liveness_for_reader(call->flags.watch ? fs_lag_s(call->spec.dir) : 0);
    if (!lookup_names(call, scope, &names, err) ||
        !views_catch_up(views, call->spec.dir, &names, err))
        return false;
    for (size_t i = 0; i < views->count; i++) {
        const struct view *view = &views->items[i];
        for (size_t w = 0; w < ledger_warning_count(view->ledger); w++)
            error_print_as(ledger_warning_at(view->ledger, w), "warning", stderr);
    }
    return true;
}

bool lookup_refresh(const struct invocation *call, struct views *views, struct error *err)
{
    AUTO(strvec_free) struct strvec names = {0};
    return lookup_names(call, SCOPE_ALL, &names, err) &&
           views_catch_up(views, call->spec.dir, &names, err);
}

/* The id that a path has in the run's working directory. The file itself may be a link. */
static char *id_from_there(const struct ledger *ledger, const char *path)
{
    AUTO(str_free) char *folder = path_dir(path);
    AUTO(str_free) char *real = ledger_latest(ledger) ? realpath(folder, NULL) : NULL;
    if (!real)
        return NULL;
    AUTO(str_free) char *there = recorded_work_dir_absolute(ledger);
    str_set(&real, path_join(real, path_base(path)));
    if (!str_starts(real, there) || real[strlen(there)] != '/')
        return NULL;
    return str_dup(real + strlen(there) + 1);
}

const struct task *lookup_task(const struct view *view, const char *operand)
{
    AUTO(strbuf_free) struct strbuf unescaped = {0};
    text_add_unescaped(&unescaped, operand, strlen(operand));
    AUTO(str_free) char *from_here = *operand ? list_file_id(operand) : NULL;
    AUTO(str_free) char *from_there = from_here ? id_from_there(view->ledger, from_here) : NULL;
    const char *ids[] = {operand, strbuf_text(&unescaped), from_here, from_there};
    const struct task *task = NULL;
    for (size_t i = 0; !task && i < ARRAY_LEN(ids); i++)
        task = ids[i] ? tasklist_find(&view->tasks, ids[i]) : NULL;
    return task;
}

const struct task *lookup_busiest(const struct views *views, const char *operand, size_t *view,
                                  struct error *err)
{
    const struct task *best = NULL;
    double best_rank = -1;
    for (size_t i = 0; i < views->count; i++) {
        const struct ledger *ledger = views->items[i].ledger;
        const struct task *task = lookup_task(&views->items[i], operand);
        struct task_view found = task ? task_view_of(ledger, task->id) : (struct task_view){0};
        bool is_due = found.status <= STATUS_RUNNING && view_activity(ledger).live;
        double rank = is_due ? 1e12 * (1 + found.status) : found.last ? found.last->started_s : 0;
        if (!task || rank < best_rank)
            continue;
        best = task;
        best_rank = rank;
        *view = i;
    }
    if (!best)
        lookup_no_such_task(views, operand, err);
    return best;
}

/* An id that ends in the same file name, or else one that differs by a typo. */
static const char *nearest_id(const struct views *views, const char *operand)
{
    struct nearest nearest = {.typed = operand};
    const char *name = path_base(operand);
    for (size_t v = 0; v < views->count; v++) {
        const struct tasklist *tasks = &views->items[v].tasks;
        for (size_t i = 0; i < tasks->count; i++) {
            const char *id = tasks->items[i].id, *base = path_base(id);
            if (*name && str_starts(base, name) && strchr(".", base[strlen(name)]))
                return id;
            if (!nearest.best || nearest.distance > 1)
                nearest_offer(&nearest, id);
        }
    }
    return nearest.best;
}

bool lookup_no_such_task(const struct views *views, const char *operand, struct error *err)
{
    const struct ledger *ledger = views->items[0].ledger;
    const char *nearest = nearest_id(views, operand);
    AUTO(str_free) char *listing = suggest_reader(ledger, "status --csv", NULL);
    if (nearest)
        error_hint(err, "did you mean '%s'?", nearest);
    else
        error_hint(err, "'%s' lists the ids", listing);
    return error_set(err, "no task '%s' in '%s'", operand,
                     views->count == 1 ? ledger_name(ledger) : ledger_dir(ledger));
}
