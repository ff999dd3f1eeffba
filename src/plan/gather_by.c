#include "plan/gather_by.h"

#include "command/path_lets.h"
#include "command/template.h"
#include "plan/recorded.h"

struct gather_by {
    struct settings lets;
    struct path_lets *values;
    struct template *template;
};

struct gather_by *gather_by_new(void)
{
    return xcalloc(1, sizeof(struct gather_by));
}

void gather_by_free(struct gather_by **variable)
{
    struct gather_by *self = STEAL(*variable);
    template_free(&self->template);
    path_lets_free(self->values);
    settings_free(&self->lets);
    free(self);
}

static void add_lets(struct settings *to, const struct settings *lets)
{
    for (size_t i = 0; i < lets->count; i++)
        settings_set(to, lets->items[i].name, lets->items[i].text, lets->items[i].where ?: "--let");
}

void gather_by_add_lets(struct gather_by *self, const struct header *header)
{
    AUTO(spec_free) struct spec then = {0};
    recorded_spec(header, &then);
    add_lets(&self->lets, &then.lets);
}

bool gather_by_compile(struct gather_by *self, const struct spec *spec,
                       const struct tasklist *members, struct error *err)
{
    AUTO(strvec_free) struct strvec names = {0};
    add_lets(&self->lets, &spec->lets);
    for (size_t i = 0; i < self->lets.count; i++)
        strvec_push(&names, self->lets.items[i].name);
    struct template_options options = {.columns = &members->columns,
                                       .names = &names,
                                       .where = "--by",
                                       .no_input = !members->items[0].input};
    self->template = template_compile_value(spec->by, &options, err);
    if (!self->template || !template_check_braces(self->template, err))
        return false;
    if (template_strays(self->template)->count) {
        error_hint(err, "it can use the members' {id}, {} and its parts, columns, and --let names");
        return error_set(err, "--by cannot use {%s}", template_strays(self->template)->items[0]);
    }
    self->values = path_lets_new(&self->lets, &members->columns);
    for (size_t i = 0; i < names.count; i++)
        if (template_uses(self->template, names.items[i]) && !path_lets_want(self->values, i, err))
            return false;
    return true;
}

bool gather_by_name(const struct gather_by *self, const struct task *member, char **id, char **key,
                    struct error *err)
{
    AUTO(pairs_free) struct pairs names = {0};
    struct template_values values = {.task = member, .names = &names};
    if (!self->template) {
        *id = str_dup("all");
        return true;
    }
    if (!path_lets_evaluate(self->values, member, &names, err) ||
        !(*id = template_expand_value(self->template, &values, err)) ||
        !(*key = template_expand_key(self->template, &values, err)))
        return false;
    return **id ||
           error_set(err, "--by gives '%s' an empty value, and a task needs an id", member->id);
}
