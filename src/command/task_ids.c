#include "command/task_ids.h"

#include "command/path_lets.h"
#include "command/template.h"

struct namer {
    const struct spec *spec;
    const struct tasklist *tasks;
    struct template *template;
    struct path_lets *lets;
    int id_column;      /* that {id} stands for, or -1 */
    struct strvec rest; /* the --vary names that the template does not use, sorted */
};

static void namer_free(struct namer *self)
{
    template_free(&self->template);
    path_lets_free(self->lets);
    strvec_free(&self->rest);
}

static bool refuse_placeholder(const char *name, struct error *err)
{
    error_hint(err, "an id can be made of {} and its parts, columns, and --vary and --let names");
    return error_set(err, "--id cannot use {%s}", name);
}

static bool check_placeholders(const struct namer *self, struct error *err)
{
    static const char *const of_attempts[] = {"attempt", "out",    "checkpoint", "mem",
                                              "mem_mb",  "mem_gb", "time",       "cpus"};
    for (size_t i = 0; i < ARRAY_LEN(of_attempts); i++)
        if (template_uses(self->template, of_attempts[i]))
            return refuse_placeholder(of_attempts[i], err);
    if (template_uses(self->template, "id") && self->id_column < 0)
        return refuse_placeholder("id", err);
    const struct strvec *strays = template_strays(self->template);
    return template_check_braces(self->template, err) &&
           (!strays->count || refuse_placeholder(strays->items[0], err));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool compile(struct namer *self, struct error *err)
{
    const struct spec *spec = self->spec;
    const struct strvec *columns = &self->tasks->columns;
    AUTO(strvec_free) struct strvec names = {0};
    for (size_t i = 0; i < spec->lets.count; i++)
        strvec_push(&names, spec->lets.items[i].name);
    struct template_options options = {.columns = columns,
                                       .names = &names,
                                       .where = "--id",
                                       .no_input = !self->tasks->items[0].input};
    self->id_column = task_find_column(columns, "id");
    self->template = template_compile_value(spec->id, &options, err);
    if (!self->template || !check_placeholders(self, err))
        return false;

    self->lets = path_lets_new(&spec->lets, columns);
    for (size_t i = 0; i < names.count; i++)
        if (template_uses(self->template, names.items[i]) && !path_lets_want(self->lets, i, err))
            return false;
    for (size_t i = 0; i < spec->vary.count; i++) {
        const char *name = spec->vary.items[i].name;
        if (!template_uses(self->template, name) &&
            !path_lets_use_column(self->lets, task_find_column(columns, name)))
            strvec_push(&self->rest, name);
    }
    if (self->rest.count)
        qsort(self->rest.items, self->rest.count, sizeof(char *), compare_names);
    return true;
}

/* A task in the user's terms, before it has its id. */
static char *describe(const struct task *task)
{
    return task->line ? str_printf("the row on line %u", task->line) : str_printf("'%s'", task->id);
}

static bool make_id(const struct namer *self, const struct task *task, struct strbuf *id,
                    struct error *err)
{
    AUTO(pairs_free) struct pairs names = {0};
    struct task given = *task;
    if (self->id_column >= 0)
        given.id = task->cells[self->id_column];
    if (!path_lets_evaluate(self->lets, task, &names, err))
        return false;
    struct template_values values = {.task = &given, .names = &names};
    AUTO(str_free) char *text = template_expand_value(self->template, &values, err);
    if (!text)
        return false;
    if (!*text)
        return error_set(err, "--id '%s' gives an empty id", self->spec->id);
    strbuf_puts(id, text);
    for (size_t i = 0; i < self->rest.count; i++)
        strbuf_printf(id, ",%s=%s", self->rest.items[i],
                      task->cells[task_find_column(&self->tasks->columns, self->rest.items[i])]);
    return true;
}

static bool refuse_twins(const struct task *first, const struct task *second, const char *id,
                         struct error *err)
{
    AUTO(str_free) char *one = describe(first);
    AUTO(str_free) char *other = describe(second);
    error_hint(err, "add to --id what tells them apart, such as %s",
               first->input ? "the directory, {//}, or the suffix, with {/}" : "another column");
    return error_set(err, "%s and %s have the same id, '%s'", one, other, id);
}

bool task_ids_apply(const struct spec *spec, struct tasklist *tasks, struct error *err)
{
    if (!task_id_is_template(spec->id) || !tasks->count)
        return true;
    AUTO(namer_free) struct namer self = {spec, .tasks = tasks};
    AUTO(tasklist_free) struct tasklist renamed = {0};
    if (!compile(&self, err))
        return false;
    strvec_extend(&renamed.columns, &tasks->columns);
    map_reserve(&renamed.index, tasks->count);
    for (size_t i = 0; i < tasks->count; i++) {
        AUTO(strbuf_free) struct strbuf id = {0};
        struct task task = tasks->items[i];
        if (!make_id(&self, &task, &id, err)) {
            AUTO(str_free) char *which = describe(&task);
            error_note(err, "in the id of %s", which);
            return false;
        }
        task.id = id.data;
        const struct task *holder = tasklist_add(&renamed, &task);
        if (renamed.count == i)
            return refuse_twins(&tasks->items[holder - renamed.items], &tasks->items[i], id.data,
                                err);
    }
    struct tasklist old = *tasks;
    *tasks = renamed;
    renamed = old;
    return true;
}
