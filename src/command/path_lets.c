#include "command/path_lets.h"

#include "formula/formula.h"

enum { MAX_DEPTH = 50 };
/* A name's slot is a column's position, or this, or below it for a let. */
enum { SLOT_INPUT = -1 };

struct path_let {
    struct formula *formula; /* NULL unless it is used */
    bool is_wanted, is_bound;
};

struct path_lets {
    const struct settings *settings;
    const struct strvec *columns;
    struct path_let *lets;
    bool *used_columns;
};

struct path_lets *path_lets_new(const struct settings *lets, const struct strvec *columns)
{
    struct path_lets *self = xmalloc(sizeof *self);
    *self = (struct path_lets){lets, columns, xcalloc(lets->count + 1, sizeof(struct path_let)),
                               xcalloc(columns->count + 1, sizeof(bool))};
    return self;
}

void path_lets_free(struct path_lets *self)
{
    if (!self)
        return;
    for (size_t i = 0; i < self->settings->count; i++)
        formula_free(self->lets[i].formula);
    free(self->lets);
    free(self->used_columns);
    free(self);
}

static bool refuse(const struct formula *formula, const char *what, struct error *err)
{
    error_hint(err, "make it of input, columns and --vary names, which stay the same for a task");
    return error_set(err, "--id cannot use {%s}, which depends on %s", formula->label, what);
}

static bool bind(struct path_lets *self, size_t position, int depth, struct error *err)
{
    const struct setting *setting = &self->settings->items[position];
    struct path_let *let = &self->lets[position];
    if (let->formula)
        return let->is_bound || refuse(let->formula, "itself", err);
    struct formula *formula = let->formula =
        formula_parse(setting->text, setting->name, setting->where, UNIT_NONE, err);
    if (!formula)
        return false;
    if (formula->measure_count || depth > MAX_DEPTH)
        return refuse(formula, formula->measure_count ? "a file's content" : "too many lets", err);
    for (struct formula_name *name = formula->names; name < formula->names + formula->name_count;
         name++) {
        const struct setting *other = settings_find(self->settings, name->text);
        if (str_equal(name->text, "input")) {
            name->slot = SLOT_INPUT;
        } else if (other) {
            name->slot = SLOT_INPUT - 1 - (int)(other - self->settings->items);
            if (!bind(self, (size_t)(other - self->settings->items), depth + 1, err))
                return false;
        } else if ((name->slot = task_find_column(self->columns, name->text)) >= 0) {
            self->used_columns[name->slot] = true;
        } else {
            formula_point(formula, name->at, name->length, err);
            return refuse(formula, name->text, err);
        }
    }
    return let->is_bound = true;
}

bool path_lets_want(struct path_lets *self, size_t position, struct error *err)
{
    self->lets[position].is_wanted = true;
    return bind(self, position, 0, err);
}

bool path_lets_use_column(const struct path_lets *self, int column)
{
    return self->used_columns[column];
}

struct task_scope {
    struct scope scope;
    const struct path_lets *lets;
    const struct task *task;
    struct value **known; /* for each let, or NULL */
};

static struct value look_up(struct scope *scope, int slot)
{
    const struct task_scope *self = (const struct task_scope *)scope;
    if (slot >= SLOT_INPUT) {
        const char *text = slot == SLOT_INPUT ? self->task->input : self->task->cells[slot];
        if (text && *text)
            return value_cell(text);
        return value_missing(text ? value_fault(scope->arena, "column '%s' is empty",
                                                self->lets->columns->items[slot])
                                  : value_fault(scope->arena, "there is no input"));
    }
    int position = SLOT_INPUT - 1 - slot;
    if (!self->known[position]) {
        struct value value = formula_evaluate(self->lets->lets[position].formula, scope);
        self->known[position] =
            memcpy(arena_alloc(scope->arena, sizeof value), &value, sizeof value);
    }
    return *self->known[position];
}

bool path_lets_evaluate(const struct path_lets *self, const struct task *task, struct pairs *texts,
                        struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    AUTO(ptr_free)
    struct value **known = xcalloc(self->settings->count + 1, sizeof(struct value *));
    struct task_scope scope = {{.lookup = look_up, .arena = &arena}, self, task, known};
    for (size_t i = 0; i < self->settings->count; i++) {
        if (!self->lets[i].is_wanted)
            continue;
        struct value value = look_up(&scope.scope, SLOT_INPUT - 1 - (int)i);
        if (value.kind == VALUE_FAULT)
            return formula_error(value.fault, err);
        bool is_text = value.is_cell || !value_is_number(value);
        pairs_set(texts, self->settings->items[i].name,
                  is_text ? value.text : value_digits(&arena, value.number));
    }
    return true;
}
