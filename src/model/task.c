#include "model/task.h"

#include <ctype.h>
#include <strings.h>

#include "base/emit.h"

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
    copy->json = arena_dup(&list->arena, task->json);
    copy->piece = piece_copy(task->piece, &list->arena);
    if (task->cells) {
        const char **cells = arena_alloc(&list->arena, list->columns.count * sizeof(char *));
        for (size_t i = 0; i < list->columns.count; i++)
            cells[i] = str_equal(task->cells[i], task->id)
                           ? copy->id
                           : arena_dup(&list->arena, task->cells[i]);
        copy->cells = cells;
    }
    map_add(&list->index, copy->id, (uint32_t)(list->count - 1));
    return copy;
}

struct task *tasklist_add_borrowed(struct tasklist *list, const struct task *task)
{
    struct task *copy = ARRAY_PUSH(list->items, list->count);
    *copy = *task;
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

static int fold(char c)
{
    return c == ' ' || c == '-' ? '_' : tolower((unsigned char)c);
}

static bool is_spelling_of(const char *name, const char *column)
{
    while (*name && fold(*name) == fold(*column))
        name++, column++;
    return !*name && !*column;
}

int task_find_column(const struct strvec *columns, const char *name)
{
    int found = -1;
    for (size_t i = 0; i < columns->count; i++) {
        if (str_equal(name, columns->items[i]))
            return (int)i;
        if (found < 0 &&
            (is_spelling_of(name, columns->items[i]) ||
             (columns->items[i][0] == '#' && *name && is_spelling_of(name, columns->items[i] + 1))))
            found = (int)i;
    }
    return found < 0 && strncasecmp(name, "col.", 4) == 0 ? task_find_column(columns, name + 4)
                                                          : found;
}

void task_add_row(struct strbuf *out, const struct task *task, const struct strvec *columns)
{
    if (task->json) {
        strbuf_puts(out, task->json);
        return;
    }
    AUTO(strbuf_free) struct strbuf row = {0};
    emit_object(&row, NULL);
    for (size_t i = 0; task->cells && i < columns->count; i++)
        emit_string(&row, columns->items[i], task->cells[i]);
    emit_object_end(&row);
    strbuf_add(out, row.data, row.length);
}

char *task_column_key(const char *name)
{
    char *key = str_dup(name);
    for (char *at = key; *at; at++)
        *at = (char)fold(*at);
    return key;
}
