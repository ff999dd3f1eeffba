#include "input/table.h"

#include "base/show.h"
#include "base/text.h"
#include "input/cell.h"
#include "input/number.h"
#include "input/sheet_load.h"

enum { MAX_TABLE_CELLS = 200000000 };

/* The row's values with commas between them, in the row's own order: no other row has a say. */
static void add_values(struct strbuf *id, const struct sheet_row *row, size_t column_count)
{
    char *const *values = row->written ? row->written : row->cells;
    bool has_several = row->written ? values[1] != NULL : column_count > 1;
    for (size_t i = 0; i < row->count && values[i]; i++) {
        if (i)
            strbuf_putc(id, ',');
        for (const char *at = values[i]; *at; at++) {
            if (*at == ',' && has_several)
                strbuf_puts(id, "%2C");
            else
                strbuf_putc(id, *at);
        }
    }
}

static bool refuse_unknown_id(const struct strvec *columns, const char *name, struct error *err)
{
    struct nearest search = {.typed = name};
    for (size_t i = 0; i < columns->count; i++)
        nearest_offer(&search, columns->items[i]);
    AUTO(str_free) char *all = strvec_join(columns, ", ");
    error_note(err, "its columns: %.300s", all);
    if (search.best)
        error_hint(err, "did you mean '%s'?", search.best);
    return error_set(err, "--id names the column '%s', which the table does not have", name);
}

static bool add_task(struct tasklist *tasks, const struct task *task, struct error *err)
{
    size_t before = tasks->count;
    const struct task *known = tasklist_add(tasks, task);
    for (size_t i = 0; tasks->count == before && i < tasks->columns.count; i++) {
        if (str_equal(known->cells[i], task->cells[i]))
            continue;
        error_note(err, "they differ in the column '%s'", tasks->columns.items[i]);
        error_hint(err, "give each row its own id, or pick another column with --id");
        return error_set(err, "the rows on lines %u and %u have the same id, '%s'", known->line,
                         task->line, task->id);
    }
    return true;
}

/* Adds a row that has every cell, and a new id among them, with no copy. */
static bool add_in_place(struct tasklist *tasks, const struct sheet_row *row, struct task task)
{
    if (row->count != tasks->columns.count || tasklist_find(tasks, task.id))
        return false;
    task.cells = memcpy(row->cells, task.cells, row->count * sizeof *row->cells);
    tasklist_add_borrowed(tasks, &task);
    return true;
}

/* Where it can, the list takes over the sheet's text, so that a long table is not held twice. A
 * JSON table's has much that tasks do not need. */
static bool add_tasks(struct sheet *sheet, int id_column, struct tasklist *tasks, struct error *err)
{
    bool takes_text = id_column >= 0 && !sheet->rows->json && !tasks->arena.block;
    if (takes_text)
        tasks->arena.block = STEAL(sheet->arena.block);
    AUTO(ptr_free) const char **cells = xcalloc(sheet->columns.count, sizeof *cells);
    strvec_extend(&tasks->columns, &sheet->columns);
    map_reserve(&tasks->index, sheet->count);
    for (const struct sheet_row *row = sheet->rows; row < sheet->rows + sheet->count; row++) {
        AUTO(strbuf_free) struct strbuf values = {0};
        for (size_t i = 0; i < sheet->columns.count; i++)
            cells[i] = sheet_cell(row, i);
        if (id_column < 0)
            add_values(&values, row, sheet->columns.count);
        struct task task = {.id = id_column < 0 ? strbuf_text(&values) : cells[id_column],
                            .cells = cells,
                            .json = row->json,
                            .size_bytes = -1,
                            .line = row->line,
                            .kind = TASK_ROW};
        if (!task.id[0]) {
            error_hint(err, "fill it in, or pick another column with --id");
            return error_set(err, "the row on line %u has no id: the column '%s' is empty",
                             row->line, sheet->columns.items[MAX(id_column, 0)]);
        }
        if (!(takes_text && add_in_place(tasks, row, task)) && !add_task(tasks, &task, err))
            return false;
    }
    return true;
}

bool table_read(struct strbuf *text, const char *name, const char *columns, const char *id_column,
                struct tasklist *tasks, struct error *err)
{
    AUTO(sheet_free) struct sheet sheet = {0};
    struct layout_options options = {.columns = columns, .flag = "--table-columns"};
    if (!sheet_load(&sheet, text, name, &options, err))
        return false;
    strbuf_free(text);
    if (!sheet.count)
        return error_set(err, "there is no task: the table %s",
                         sheet.columns.count ? "has a header but no rows" : "is empty");
    if (sheet.count * sheet.columns.count > MAX_TABLE_CELLS)
        return error_set(err, "the table has more than the limit of %s cells",
                         show_count(MAX_TABLE_CELLS).text);

    if (task_id_is_template(id_column))
        return add_tasks(&sheet, -1, tasks, err);
    AUTO(str_free) char *wanted = str_dup(id_column ? id_column : "id");
    int position = task_find_column(&sheet.columns, str_trim(wanted));
    if (id_column && position < 0)
        return refuse_unknown_id(&sheet.columns, id_column, err);
    return add_tasks(&sheet, position, tasks, err);
}

bool table_check_header(const struct tasklist *tasks, const struct strvec *names, struct error *err)
{
    const struct task *first = tasks->count ? &tasks->items[0] : NULL;
    if (!first || !first->line || first->json)
        return true;
    const struct strvec cells = {(char **)first->cells, tasks->columns.count};
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        if (!*name || number_is(name) || task_find_column(&cells, name) < 0)
            continue;
        AUTO(str_free) char *all = strvec_join(&tasks->columns, ", ");
        error_note(err, "it holds the name of {%s}, but the columns are: %.300s", name, all);
        error_hint(err, "remove the title above line %u", first->line);
        return error_set(err, "line %u of the table is ambiguous: it may be the header or a row",
                         first->line);
    }
    return true;
}

bool table_check_plain_header(const struct tasklist *tasks, struct error *err)
{
    const struct task *first = tasks->count ? &tasks->items[0] : NULL;
    if (!first || first->json || !cells_are_plain(tasks->columns.items, tasks->columns.count))
        return true;
    for (size_t i = 0; i < tasks->columns.count; i++)
        if (!cell_is_plain_above(tasks->columns.items[i], first->cells[i]))
            return true;
    AUTO(str_free) char *all = strvec_join(&tasks->columns, ",");
    error_note(err, "it is plain words like the rows beneath it, and the command names no column");
    error_hint(err,
               "if it is a row, name the columns with --table-columns; if it is the header, add "
               "--table-columns '%.200s'",
               all);
    return error_set(err, "the table's first line is ambiguous: '%.60s' may be the header or a row",
                     all);
}

const char *table_find_decimal_comma(const struct tasklist *tasks, const char **column)
{
    for (size_t k = 0; k < tasks->columns.count; k++) {
        const char *found = NULL;
        size_t i = 0;
        for (; i < tasks->count; i++) {
            const char *cell = tasks->items[i].cells[k];
            if (*cell && (!number_is(cell) || strchr(cell, '.')))
                break;
            found = !found && strchr(cell, ',') ? cell : found;
        }
        *column = tasks->columns.items[k];
        if (found && i == tasks->count)
            return found;
    }
    return NULL;
}
