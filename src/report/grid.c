#include "report/grid.h"

#include <unistd.h>

#include "base/file.h"
#include "base/show.h"
#include "input/result.h"
#include "report/cell.h"

struct column {
    char *key, *title; /* the result's keys joined by dots; that, or another name if it is taken */
    uint64_t row;      /* the last row that had a value here, which is in `cells` at: */
    size_t start, length;
};

/* In the spool, this is followed by the cells, each after a comma, and then the errors' cell. */
struct spooled {
    size_t task, columns, cells_bytes, errors_bytes;
};

struct grid {
    const struct view *view;
    char *path, *value_column;
    FILE *spool;
    struct strvec input_titles; /* "" for a column that is not shown */
    struct column *columns;
    size_t count;
    struct map by_key, titles;
    uint64_t row;
    struct strbuf key, text, cells, line;
    bool has_errors, has_shrunk, too_wide;
};

/* `wanted`, or if that is taken, `wanted` after as many of `prefix` as it takes. */
static char *claim_title(struct grid *grid, const char *wanted, const char *prefix)
{
    char *title = str_dup(wanted);
    while (map_get(&grid->titles, title) != MAP_MISSING)
        str_set(&title, str_printf("%s%s", prefix, title));
    map_add(&grid->titles, title, 0);
    return title;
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
    static const char *const own[] = {"id", "status", "analysis_errors", ""};
    const struct tasklist *tasks = &grid->view->tasks;
    for (size_t i = 0; i < ARRAY_LEN(own); i++)
        map_add(&grid->titles, own[i], 0);
    for (size_t i = 0; i < tasks->columns.count; i++)
        strvec_take(&grid->input_titles, repeats_the_id(tasks, i)
                                             ? str_dup("")
                                             : claim_title(grid, tasks->columns.items[i], "col."));
}

struct grid *grid_open(const struct view *view, const char *path, const char *value_column,
                       struct error *err)
{
    AUTO(str_free) char *temp = file_temp_name(path);
    FILE *spool = fopen(temp, "w+xe");
    if (!spool) {
        error_write_errno(err, "cannot write '%s'", path);
        return NULL;
    }
    unlink(temp);
    struct grid *grid = xmalloc(sizeof *grid);
    *grid = (struct grid){
        .view = view, .path = str_dup(path), .value_column = str_dup(value_column), .spool = spool};
    strbuf_reserve(&grid->key, 1);
    strbuf_reserve(&grid->text, 1);
    strbuf_reserve(&grid->cells, 1);
    strbuf_reserve(&grid->line, 1);
    title_inputs(grid);
    return grid;
}

/* The column for grid->key, or NULL if there is no room for another. */
static struct column *find_column(struct grid *grid)
{
    uint32_t index = map_get(&grid->by_key, strbuf_text(&grid->key));
    if (index != MAP_MISSING)
        return &grid->columns[index];
    if (grid->count == GRID_MAX_COLUMNS) {
        grid->too_wide = true;
        return NULL;
    }
    struct column *column = ARRAY_PUSH(grid->columns, grid->count);
    column->key = str_dup(strbuf_text(&grid->key));
    column->title = claim_title(grid, column->key, "result.");
    map_add(&grid->by_key, column->key, (uint32_t)grid->count - 1);
    return column;
}

static void set_cell(struct grid *grid, const struct json *value)
{
    struct column *column = find_column(grid);
    /* {"a.b": 1, "a": {"b": 2}} has two values for one name. */
    for (; column && column->row == grid->row; column = find_column(grid))
        strbuf_puts(&grid->key, "_2");
    if (!column)
        return;
    strbuf_resize(&grid->text, 0);
    json_add_text(&grid->text, value);
    column->row = grid->row;
    column->start = grid->cells.length;
    cell_add_text(&grid->cells, grid->text.data, grid->text.length);
    column->length = grid->cells.length - column->start;
}

static void flatten(struct grid *grid, const struct json *object, bool without_errors)
{
    size_t stem = grid->key.length;
    for (struct json_member m = {0}; json_next(object, &m);) {
        bool nested = json_kind(m.value) == JSON_OBJECT;
        if (nested && without_errors && str_equal(m.key, "errors"))
            continue;
        strbuf_puts(&grid->key, m.key);
        if (nested) {
            strbuf_putc(&grid->key, '.');
            flatten(grid, m.value, false);
        } else {
            set_cell(grid, m.value);
        }
        strbuf_resize(&grid->key, stem);
    }
}

static void add_row(struct grid *grid, size_t task, const struct json *row, bool whole)
{
    grid->row++;
    strbuf_resize(&grid->key, 0);
    strbuf_resize(&grid->cells, 0);
    if (json_kind(row) == JSON_OBJECT) {
        flatten(grid, row, whole);
    } else if (json_kind(row) != JSON_NULL) {
        strbuf_puts(&grid->key, grid->value_column);
        set_cell(grid, row);
    }

    strbuf_resize(&grid->line, 0);
    for (const struct column *c = grid->columns; c != grid->columns + grid->count; c++) {
        strbuf_putc(&grid->line, ',');
        if (c->row == grid->row)
            strbuf_add(&grid->line, grid->cells.data + c->start, c->length);
    }
    struct spooled head = {.task = task, .columns = grid->count, .cells_bytes = grid->line.length};
    strbuf_resize(&grid->text, 0);
    if (whole)
        result_add_errors(&grid->text, row);
    cell_add_text(&grid->line, grid->text.data, grid->text.length);
    head.errors_bytes = grid->line.length - head.cells_bytes;
    grid->has_errors |= whole && json_kind(json_get(row, "errors")) == JSON_OBJECT;
    fwrite(&head, sizeof head, 1, grid->spool);
    fwrite(grid->line.data, 1, grid->line.length, grid->spool);
}

/* NULL unless the task's result was made with a value that --shrink had lowered. */
static const struct pairs *shrunk_of(const struct standing *standing)
{
    const struct attempt_notes *notes = standing->last ? standing->last->notes : NULL;
    return standing->status == STATUS_OK && notes && notes->shrunk.count ? &notes->shrunk : NULL;
}

void grid_add(struct grid *grid, size_t task, const struct json *value, bool whole)
{
    struct standing standing = view_standing(grid->view, task);
    grid->has_shrunk |= shrunk_of(&standing) != NULL;
    struct rows rows = result_rows(value);
    for (size_t i = 0; i < rows.count; i++)
        add_row(grid, task, result_row(rows, i), whole);
}

static void add_text_cell(struct strbuf *line, const char *text)
{
    strbuf_putc(line, ',');
    cell_add_text(line, text, strlen(text));
}

static void write_header(struct grid *grid, FILE *stream)
{
    struct strbuf *line = &grid->line;
    strbuf_resize(line, 0);
    strbuf_puts(line, "id,status");
    for (size_t i = 0; i < grid->input_titles.count; i++)
        if (*grid->input_titles.items[i])
            add_text_cell(line, grid->input_titles.items[i]);
    for (size_t i = 0; i < grid->count; i++)
        add_text_cell(line, grid->columns[i].title);
    strbuf_puts(line, grid->has_errors ? ",analysis_errors" : "");
    AUTO(str_free) char *shrunk = grid->has_shrunk ? claim_title(grid, "shrunk", "snug.") : NULL;
    if (shrunk)
        add_text_cell(line, shrunk);
    strbuf_putc(line, '\n');
    fwrite(line->data, 1, line->length, stream);
}

static void add_shrunk_cell(struct strbuf *line, const struct pairs *shrunk)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    for (size_t i = 0; shrunk && i < shrunk->count; i++)
        strbuf_printf(&text, "%s%s=%s", i ? " " : "", shrunk->items[i].name,
                      shrunk->items[i].value);
    add_text_cell(line, strbuf_text(&text));
}

/* `grid->cells` holds what followed `head` in the spool. */
static void write_row(struct grid *grid, const struct spooled *head, FILE *stream)
{
    const struct task *task = &grid->view->tasks.items[head->task];
    struct strbuf *line = &grid->line;
    strbuf_resize(line, 0);
    cell_add_name(line, task->id, false);
    struct standing standing = view_standing(grid->view, head->task);
    add_text_cell(line, status_name(standing.status));
    for (size_t i = 0; i < grid->input_titles.count; i++)
        if (*grid->input_titles.items[i])
            add_text_cell(line, task->cells ? task->cells[i] : "");
    strbuf_add(line, grid->cells.data, head->cells_bytes);
    for (size_t i = head->columns; i < grid->count + grid->has_errors; i++)
        strbuf_putc(line, ',');
    strbuf_add(line, grid->cells.data + head->cells_bytes, head->errors_bytes);
    if (grid->has_shrunk)
        add_shrunk_cell(line, shrunk_of(&standing));
    strbuf_putc(line, '\n');
    fwrite(line->data, 1, line->length, stream);
}

static bool write_rows(struct grid *grid, FILE *stream)
{
    size_t next = 0;
    for (struct spooled head; fread(&head, sizeof head, 1, grid->spool) == 1;
         next = head.task + 1) {
        for (; next < head.task; next++)
            write_row(grid, &(struct spooled){.task = next}, stream);
        size_t length = head.cells_bytes + head.errors_bytes;
        strbuf_resize(&grid->cells, 0);
        strbuf_reserve(&grid->cells, length);
        if (fread(grid->cells.data, 1, length, grid->spool) != length)
            return false;
        write_row(grid, &head, stream);
    }
    for (; next < grid->view->tasks.count; next++)
        write_row(grid, &(struct spooled){.task = next}, stream);
    return !ferror(grid->spool);
}

bool grid_commit(struct grid *grid, struct strvec *warnings, struct error *err)
{
    if (fflush(grid->spool) != 0 || ferror(grid->spool) || fseek(grid->spool, 0, SEEK_SET) != 0)
        return error_errno(err, "cannot write '%s'", grid->path);
    AUTO(draft_discard) struct draft draft = {0};
    if (!draft_open(&draft, grid->path, err))
        return false;
    write_header(grid, draft.stream);
    if (!write_rows(grid, draft.stream))
        return error_errno(err, "cannot write '%s'", grid->path);
    if (grid->too_wide)
        strvec_take(warnings,
                    str_printf("'%s' has only the first %s fields; the JSON table has all",
                               grid->path, show_count(GRID_MAX_COLUMNS).text));
    return draft_commit(&draft, err);
}

void grid_free(struct grid **variable)
{
    struct grid *grid = STEAL(*variable);
    if (!grid)
        return;
    stream_close(&grid->spool);
    for (size_t i = 0; i < grid->count; i++) {
        free(grid->columns[i].key);
        free(grid->columns[i].title);
    }
    struct strbuf *buffers[] = {&grid->key, &grid->text, &grid->cells, &grid->line};
    for (size_t i = 0; i < ARRAY_LEN(buffers); i++)
        strbuf_free(buffers[i]);
    map_free(&grid->by_key);
    map_free(&grid->titles);
    strvec_free(&grid->input_titles);
    free(grid->columns);
    free(grid->value_column);
    free(grid->path);
    free(grid);
}
