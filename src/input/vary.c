#include "input/vary.h"

#include "base/emit.h"
#include "base/json_scan.h"
#include "input/range.h"

struct axis {
    const char *name;
    const char **values;
    size_t count, current;
};

struct vary_axes {
    struct axis *axes;
    size_t *by_name; /* positions in axes */
    size_t count;
    struct arena arena;
};

static void grid_free(struct vary_axes *grid)
{
    for (size_t i = 0; i < grid->count; i++)
        free(grid->axes[i].values);
    free(grid->axes);
    free(grid->by_name);
    arena_free(&grid->arena);
}

static bool too_many(struct error *err)
{
    return error_set(err, "--vary would make more than the limit of %s tasks",
                     show_count(VARY_MAX_TASKS).text);
}

static bool add_range(struct vary_axes *grid, struct axis *axis, const char *item,
                      struct error *err)
{
    struct range range;
    if (!range_parse(item, &range, err))
        return false;
    if (range.count > VARY_MAX_TASKS - (int64_t)axis->count)
        return too_many(err);
    for (int64_t i = 0; i < range.count; i++)
        *ARRAY_PUSH(axis->values, axis->count) = arena_dup(&grid->arena, range_at(&range, i).text);
    return true;
}

static bool add_axis(struct vary_axes *grid, const struct setting *vary, struct strvec *columns,
                     struct error *err)
{
    if (task_find_column(columns, vary->name) >= 0)
        return error_set(err, "--vary %s has the name of a column or of another --vary",
                         vary->name);
    if (!vary->text[0])
        return error_set(err, "--vary %s has no values", vary->name);
    strvec_push(columns, vary->name);

    size_t place = grid->count++;
    struct axis *axis = &grid->axes[place];
    axis->name = vary->name;
    for (; place && strcmp(grid->axes[grid->by_name[place - 1]].name, axis->name) > 0; place--)
        grid->by_name[place] = grid->by_name[place - 1];
    grid->by_name[place] = grid->count - 1;

    AUTO(strvec_free) struct strvec items = {0};
    strvec_split(&items, vary->text, ',');
    for (size_t i = 0; i < items.count; i++) {
        const char *item = str_trim(items.items[i]);
        if (!range_is_meant(item))
            *ARRAY_PUSH(axis->values, axis->count) = arena_dup(&grid->arena, item);
        else if (!add_range(grid, axis, item, err))
            return false;
    }
    return true;
}

/* Steps to the next combination. After the last it is back at the first, and returns false. */
static bool advance(struct vary_axes *grid)
{
    for (size_t i = grid->count; i--;) {
        struct axis *axis = &grid->axes[i];
        axis->current = (axis->current + 1) % axis->count;
        if (axis->current)
            return true;
    }
    return false;
}

static void add_combination(struct tasklist *out, const struct vary_axes *grid, struct task task,
                            const char **cells)
{
    AUTO(strbuf_free) struct strbuf id = {0};
    AUTO(strbuf_free) struct strbuf json = {0};
    strbuf_puts(&id, task.id);
    if (task.json)
        strbuf_add(&json, task.json, strlen(task.json) - 1);
    for (size_t i = 0; i < grid->count; i++) {
        const struct axis *axis = &grid->axes[i], *named = &grid->axes[grid->by_name[i]];
        cells[out->columns.count - grid->count + i] = axis->values[axis->current];
        strbuf_printf(&id, "%s%s=%s", id.length ? "," : "", named->name,
                      named->values[named->current]);
        if (task.json)
            emit_string(&json, axis->name, axis->values[axis->current]);
    }
    if (task.json)
        emit_object_end(&json);
    task.id = id.data;
    task.json = json.data;
    task.cells = cells;
    tasklist_add(out, &task);
}

bool vary_tasks(const struct settings *vary, struct tasklist *tasks, struct error *err)
{
    AUTO(grid_free)
    struct vary_axes grid = {.axes = xcalloc(vary->count, sizeof(struct axis)),
                             .by_name = xcalloc(vary->count, sizeof(size_t))};
    AUTO(tasklist_free) struct tasklist plain = *tasks;
    *tasks = (struct tasklist){0};
    strvec_extend(&tasks->columns, &plain.columns);
    if (!plain.count)
        tasklist_add(&plain, &(struct task){.id = "", .size_bytes = -1, .kind = TASK_ROW});

    size_t total = plain.count;
    for (size_t i = 0; i < vary->count; i++) {
        if (!add_axis(&grid, &vary->items[i], &tasks->columns, err)) {
            error_where(err, "%s", vary->items[i].where ? vary->items[i].where : "--vary");
            return false;
        }
        if ((total *= grid.axes[i].count) > VARY_MAX_TASKS)
            return too_many(err);
    }
    map_reserve(&tasks->index, total);
    AUTO(ptr_free) const char **cells = xcalloc(tasks->columns.count, sizeof *cells);
    for (size_t i = 0; i < plain.count; i++) {
        for (size_t k = 0; k < plain.columns.count; k++)
            cells[k] = plain.items[i].cells[k];
        do
            add_combination(tasks, &grid, plain.items[i], cells);
        while (advance(&grid));
    }
    return true;
}

enum vary_type vary_type_of(const char *values)
{
    AUTO(strvec_free) struct strvec items = {0};
    bool has_range = false, has_fraction = false;
    strvec_split(&items, values, ',');
    for (size_t i = 0; i < items.count; i++) {
        AUTO(error_clear) struct error ignored = {0};
        const char *item = str_trim(items.items[i]);
        struct range range;
        bool is_range = range_is_meant(item) && range_parse(item, &range, &ignored);
        if (is_range ? range.width > 0 : !json_is_number(item, strlen(item)))
            return VARY_TEXT;
        has_range |= is_range;
        has_fraction |= is_range ? range.decimals > 0 : strpbrk(item, ".eE") != NULL;
    }
    return !has_range ? VARY_TEXT : has_fraction ? VARY_DECIMAL : VARY_WHOLE;
}
