#include "model/task.h"

struct task *tasklist_add(struct tasklist *list, const struct task *task)
{
    uint32_t known = map_get(&list->index, task->id);
    if (known != MAP_MISSING)
        return &list->items[known];

    struct task *copy = ARRAY_PUSH(list->items, list->count);
    *copy = *task;
    copy->id = arena_dup(&list->arena, task->id);
    copy->input =
        str_equal(task->input, task->id) ? copy->id : arena_dup(&list->arena, task->input);
    if (task->cells) {
        const char **cells = arena_alloc(&list->arena, list->columns.count * sizeof(char *));
        for (size_t i = 0; i < list->columns.count; i++)
            cells[i] = arena_dup(&list->arena, task->cells[i]);
        copy->cells = cells;
    }
    map_add(&list->index, copy->id, (uint32_t)(list->count - 1));
    return copy;
}

const struct task *tasklist_find(const struct tasklist *list, const char *id)
{
    uint32_t position = map_get(&list->index, id);
    return position == MAP_MISSING ? NULL : &list->items[position];
}

void tasklist_free(struct tasklist *list)
{
    free(list->items);
    strvec_free(&list->columns);
    map_free(&list->index);
    arena_free(&list->arena);
    *list = (struct tasklist){0};
}
