#include "report/grid.h"

#include "base/show.h"
#include "input/result.h"
#include "os/file.h"
#include "os/mapping.h"
#include "report/replace.h"
#include "report/row_writer.h"

struct grid_column {
    char *key;              /* the result's keys, joined by dots */
    uint64_t row;           /* the last row that had a value here, which is: */
    struct json_span value; /* borrowed */
};

/* In the spool, a row's head is followed by its errors, and then by each value after its head. */
struct row_head {
    size_t task, errors_bytes, bytes;
    size_t is_unowned; /* as wide as the others, so that there is no padding to write */
};

struct value_head {
    uint32_t column, bytes;
};

struct grid {
    const struct view *view;
    char *csv_path, *jsonl_path, *split_key;
    FILE *spool;
    struct strvec titles; /* of the table's columns so far */
    struct map taken;     /* the titles that no further column may have */
    size_t id_column;     /* the input's column that only repeats the id, or SIZE_MAX */
    struct map inputs;    /* the input's columns, by name */
    struct grid_column *columns;
    size_t count;
    struct map by_key;
    uint64_t row;
    struct strbuf key, text;
    bool has_errors, has_shrunk, too_wide;
};

/* Adds the title `wanted`, or if that is taken, `wanted` after as many of `prefix` as it takes. */
static void add_title(struct grid *grid, const char *wanted, const char *prefix)
{
    char *title = str_dup(wanted);
    while (map_get(&grid->taken, title) != MAP_MISSING)
        str_set(&title, str_printf("%s%s", prefix, title));
    map_add(&grid->taken, title, 0);
    strvec_take(&grid->titles, title);
}

static bool repeats_the_id(const struct tasklist *tasks, size_t column)
{
    for (size_t i = 0; i < tasks->count; i++)
        if (!tasks->items[i].cells || !str_equal(tasks->items[i].cells[column], tasks->items[i].id))
            return false;
    return str_equal(tasks->columns.items[column], "id");
}

static void title_inputs(struct grid *grid)
{
    const struct tasklist *tasks = &grid->view->tasks;
    add_title(grid, "id", "");
    add_title(grid, "status", "");
    map_add(&grid->taken, "analysis_errors", 0);
    map_add(&grid->taken, "", 0);
    for (size_t i = 0; i < tasks->columns.count; i++) {
        map_add(&grid->inputs, tasks->columns.items[i], (uint32_t)i);
        if (repeats_the_id(tasks, i))
            grid->id_column = i;
        else
            add_title(grid, tasks->columns.items[i], "col.");
    }
}

struct grid *grid_open(const struct view *view, const char *csv_path, const char *jsonl_path,
                       const char *key, struct error *err)
{
    if (!replace_check(csv_path, DERIVED_CSV, err) ||
        (jsonl_path && !replace_check(jsonl_path, DERIVED_JSONL, err)))
        return NULL;
    FILE *spool = file_open_nameless(csv_path);
    if (!spool) {
        error_write_errno(err, "cannot write '%s'", csv_path);
        return NULL;
    }
    struct grid *grid = xmalloc(sizeof *grid);
    *grid = (struct grid){.view = view,
                          .csv_path = str_dup(csv_path),
                          .jsonl_path = str_dup(jsonl_path),
                          .split_key = str_dup(key),
                          .spool = spool,
                          .id_column = SIZE_MAX};
    title_inputs(grid);
    return grid;
}

/* The column for grid->key, or NULL if there is no room for another. */
static struct grid_column *find_column(struct grid *grid)
{
    uint32_t index = map_get(&grid->by_key, strbuf_text(&grid->key));
    if (index != MAP_MISSING)
        return &grid->columns[index];
    if (grid->count == GRID_MAX_COLUMNS || grid->key.length > GRID_MAX_NAME_BYTES) {
        grid->too_wide = true;
        return NULL;
    }
    struct grid_column *column = ARRAY_PUSH(grid->columns, grid->count);
    column->key = str_dup(strbuf_text(&grid->key));
    add_title(grid, column->key, "result.");
    map_add(&grid->by_key, column->key, (uint32_t)grid->count - 1);
    return column;
}

static void set_cell(struct grid *grid, struct json_span value)
{
    struct grid_column *column = find_column(grid);
    /* {"a.b": 1, "a": {"b": 2}} has two values for one name. */
    for (; column && column->row == grid->row; column = find_column(grid))
        strbuf_puts(&grid->key, "_2");
    if (column) {
        column->row = grid->row;
        column->value = value;
    }
}

/* Sets a cell for each value that is no object. A whole result's errors go to grid->text. */
static void flatten(struct grid *grid, struct json_span object, const struct out_move *move)
{
    size_t stem = grid->key.length;
    for (struct json_item m = {0}; json_span_next(object, &m); strbuf_resize(&grid->key, stem)) {
        value_add_key(&grid->key, m.key, move);
        if (json_span_kind(m.value) != JSON_OBJECT || grid->key.length > GRID_MAX_NAME_BYTES) {
            set_cell(grid, m.value);
        } else if (!grid->split_key && str_equal(grid->key.data, "errors")) {
            grid->has_errors = true;
            result_add_errors(&grid->text, m.value);
        } else {
            strbuf_putc(&grid->key, '.');
            flatten(grid, m.value, move);
        }
    }
}

static void spool_row(struct grid *grid, size_t task, bool is_unowned)
{
    struct row_head head = {task, grid->text.length, grid->text.length, is_unowned};
    for (size_t i = 0; i < grid->count; i++)
        if (grid->columns[i].row == grid->row)
            head.bytes += sizeof(struct value_head) + json_span_length(grid->columns[i].value);
    fwrite_unlocked(&head, sizeof head, 1, grid->spool);
    fwrite_unlocked(strbuf_text(&grid->text), 1, grid->text.length, grid->spool);
    for (uint32_t i = 0; i < grid->count; i++) {
        if (grid->columns[i].row != grid->row)
            continue;
        struct value_head value = {i, (uint32_t)json_span_length(grid->columns[i].value)};
        fwrite(&value, sizeof value, 1, grid->spool);
        fwrite_unlocked(grid->columns[i].value.start, 1, value.bytes, grid->spool);
    }
}

/* NULL unless the task's result was made with a value that --shrink had lowered. */
static const struct pairs *shrunk_of(const struct task_view *task_view)
{
    const struct attempt_notes *notes = task_view->last ? task_view->last->notes : NULL;
    return task_view->status == STATUS_OK && notes && notes->shrunk.count ? &notes->shrunk : NULL;
}

static void read_row(struct grid *grid, size_t task, struct json_span row,
                     const struct out_move *move)
{
    struct task_view task_view = view_task(grid->view, task);
    grid->has_shrunk |= shrunk_of(&task_view) != NULL;
    grid->row++;
    strbuf_resize(&grid->key, 0);
    strbuf_resize(&grid->text, 0);
    if (json_span_kind(row) == JSON_OBJECT) {
        flatten(grid, row, move);
    } else if (json_span_kind(row) != JSON_NULL) {
        strbuf_puts(&grid->key, grid->split_key ? grid->split_key : "result");
        set_cell(grid, row);
    }
    value_move_paths(&grid->text, move);
}

void grid_add(struct grid *grid, size_t task, struct json_span row, const struct out_move *move)
{
    read_row(grid, task, row, move);
    spool_row(grid, task, false);
}

void grid_add_unowned(struct grid *grid, size_t task, struct json_span row,
                      const struct out_move *move)
{
    read_row(grid, task, row, move);
    spool_row(grid, task, true);
}

/* The values of a row of a JSON table, by column. The caller frees them. */
static struct json_span *typed_cells(const struct grid *grid, const char *json)
{
    struct json_span *values = xcalloc(grid->view->tasks.columns.count + 1, sizeof *values);
    struct json_span row = {json, strchr(json, '\0')};
    for (struct json_item member = {0}; *json == '{' && json_span_next(row, &member);) {
        AUTO(strbuf_free) struct strbuf key = {0};
        json_span_add_string(&key, member.key);
        uint32_t column = map_get(&grid->inputs, key.data);
        if (column != MAP_MISSING)
            values[column] = member.value;
    }
    return values;
}

/* A cell of an input table is text, unless it came from JSON that had another type there. */
static void write_inputs(const struct grid *grid, const struct task *task,
                         struct row_writer *writer)
{
    AUTO(ptr_free) struct json_span *typed = task->json ? typed_cells(grid, task->json) : NULL;
    for (size_t i = 0; i < grid->view->tasks.columns.count; i++) {
        const char *cell = task->cells ? task->cells[i] : NULL;
        if (i == grid->id_column)
            continue;
        if (typed && (typed[i].start ? *typed[i].start != '"' : str_equal(cell, "")))
            row_writer_value(writer, typed[i], NULL);
        else
            row_writer_text(writer, cell, cell ? strlen(cell) : 0);
    }
}

static void write_shrunk(const struct pairs *shrunk, struct row_writer *writer)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    for (size_t i = 0; shrunk && i < shrunk->count; i++)
        strbuf_printf(&text, "%s%s=%s", i ? " " : "", shrunk->items[i].name,
                      shrunk->items[i].value);
    row_writer_text(writer, text.data, text.length);
}

/* `body` is what follows `head` in the spool. */
static void write_row(const struct grid *grid, struct row_head head, const char *body,
                      struct row_writer *writer)
{
    struct task_view task_view = view_task(grid->view, head.task);
    AUTO(out_move_free) struct out_move move = value_move_of(grid->view->ledger, &task_view);
    const char *status = status_name(task_view.status);
    if (task_view.status == STATUS_WITHDRAWN)
        return;
    row_writer_id(writer, head.is_unowned ? "" : task_view.id);
    row_writer_text(writer, status, strlen(status));
    write_inputs(grid, head.is_unowned ? &(struct task){0} : &grid->view->tasks.items[head.task],
                 writer);
    for (size_t i = 0, at = head.errors_bytes; i < grid->count; i++) {
        struct value_head next = {.column = UINT32_MAX};
        struct json_span value = {0};
        if (at < head.bytes)
            memcpy(&next, body + at, sizeof next);
        if (next.column == i) {
            at += sizeof next + next.bytes;
            value = (struct json_span){body + at - next.bytes, body + at};
        }
        row_writer_value(writer, value, &move);
    }
    if (grid->has_errors)
        row_writer_text(writer, head.errors_bytes ? body : NULL, head.errors_bytes);
    if (grid->has_shrunk)
        write_shrunk(shrunk_of(&task_view), writer);
}

/* A long row is written from the spool's own pages, so that it takes no memory. */
static bool write_spooled_row(struct grid *grid, struct row_head head, struct row_writer *writer)
{
    if (head.bytes >= MAPPING_MIN_BYTES) {
        AUTO(mapping_close) struct mapping spool = {0};
        off_t at = ftello(grid->spool);
        if (at < 0 || !mapping_open(&spool, fileno(grid->spool), SIZE_MAX))
            return false;
        write_row(grid, head, spool.text + at, writer);
        return fseeko(grid->spool, at + (off_t)head.bytes, SEEK_SET) == 0;
    }
    strbuf_reserve(&grid->text, head.bytes + 1);
    if (fread(grid->text.data, 1, head.bytes, grid->spool) != head.bytes)
        return false;
    write_row(grid, head, grid->text.data, writer);
    return true;
}

static bool write_rows(struct grid *grid, struct row_writer *writer)
{
    size_t next = 0;
    for (struct row_head head; fread(&head, sizeof head, 1, grid->spool) == 1;
         next = MAX(next, head.task + !head.is_unowned)) {
        for (; next < head.task; next++)
            write_row(grid, (struct row_head){.task = next}, "", writer);
        if (!write_spooled_row(grid, head, writer))
            return false;
    }
    for (; next < grid->view->tasks.count; next++)
        write_row(grid, (struct row_head){.task = next}, "", writer);
    return !ferror(grid->spool);
}

bool grid_commit(struct grid *grid, struct strvec *warnings, struct error *err)
{
    if (fflush(grid->spool) != 0 || ferror(grid->spool) || fseek(grid->spool, 0, SEEK_SET) != 0)
        return error_errno(err, "cannot write '%s'", grid->csv_path);
    if (grid->has_errors)
        strvec_push(&grid->titles, "analysis_errors");
    if (grid->has_shrunk)
        add_title(grid, "shrunk", "snug.");
    AUTO(row_writer_free)
    struct row_writer *writer =
        row_writer_open(grid->csv_path, grid->jsonl_path, &grid->titles, err);
    if (!writer)
        return false;
    if (!write_rows(grid, writer))
        return error_errno(err, "cannot write '%s'", grid->csv_path);
    if (grid->too_wide)
        strvec_take(warnings, str_printf("'%s' has only the first %s fields, and none whose name "
                                         "is over %s; '%s.json' has all",
                                         grid->csv_path, show_count(GRID_MAX_COLUMNS).text,
                                         show_bytes(GRID_MAX_NAME_BYTES).text,
                                         ledger_name(grid->view->ledger)));
    return row_writer_commit(writer, grid->view->ledger, warnings, err);
}

void grid_free(struct grid **variable)
{
    struct grid *grid = STEAL(*variable);
    if (!grid)
        return;
    stream_close(&grid->spool);
    for (size_t i = 0; i < grid->count; i++)
        free(grid->columns[i].key);
    free(grid->columns);
    strbuf_free(&grid->key);
    strbuf_free(&grid->text);
    map_free(&grid->by_key);
    map_free(&grid->taken);
    map_free(&grid->inputs);
    strvec_free(&grid->titles);
    free(grid->split_key);
    free(grid->jsonl_path);
    free(grid->csv_path);
    free(grid);
}
