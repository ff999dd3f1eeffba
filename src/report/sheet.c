#include "report/sheet.h"

#include <unistd.h>

#include "base/file.h"
#include "base/show.h"
#include "model/result.h"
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

struct sheet {
    const struct view *view;
    char *path, *value_column;
    FILE *spool;
    struct strvec input_titles; /* "" for a column that is not shown */
    struct column *columns;
    size_t count;
    struct map by_key, titles;
    uint64_t row;
    struct strbuf key, text, cells, line;
    bool has_errors, too_wide;
};

/* `wanted`, or if that is taken, `wanted` after as many of `prefix` as it takes. */
static char *claim_title(struct sheet *sheet, const char *wanted, const char *prefix)
{
    char *title = str_dup(wanted);
    while (map_get(&sheet->titles, title) != MAP_MISSING)
        str_set(&title, str_printf("%s%s", prefix, title));
    map_add(&sheet->titles, title, 0);
    return title;
}

static bool repeats_the_id(const struct tasklist *tasks, size_t column)
{
    for (size_t i = 0; i < tasks->count; i++)
        if (!tasks->items[i].cells || !str_equal(tasks->items[i].cells[column], tasks->items[i].id))
            return false;
    return str_equal(tasks->columns.items[column], "id");
}

static void title_inputs(struct sheet *sheet)
{
    static const char *const own[] = {"id", "status", "analysis_errors", ""};
    const struct tasklist *tasks = &sheet->view->tasks;
    for (size_t i = 0; i < ARRAY_LEN(own); i++)
        map_add(&sheet->titles, own[i], 0);
    for (size_t i = 0; i < tasks->columns.count; i++)
        strvec_take(&sheet->input_titles,
                    repeats_the_id(tasks, i) ? str_dup("")
                                             : claim_title(sheet, tasks->columns.items[i], "col."));
}

struct sheet *sheet_open(const struct view *view, const char *path, const char *value_column,
                         struct error *err)
{
    AUTO(str_free) char *temp = file_temp_name(path);
    FILE *spool = fopen(temp, "w+xe");
    if (!spool) {
        error_write_errno(err, "cannot write '%s'", path);
        return NULL;
    }
    unlink(temp);
    struct sheet *sheet = xmalloc(sizeof *sheet);
    *sheet = (struct sheet){
        .view = view, .path = str_dup(path), .value_column = str_dup(value_column), .spool = spool};
    strbuf_reserve(&sheet->key, 1);
    strbuf_reserve(&sheet->text, 1);
    strbuf_reserve(&sheet->cells, 1);
    strbuf_reserve(&sheet->line, 1);
    title_inputs(sheet);
    return sheet;
}

/* The column for sheet->key, or NULL if there is no room for another. */
static struct column *find_column(struct sheet *sheet)
{
    uint32_t index = map_get(&sheet->by_key, strbuf_text(&sheet->key));
    if (index != MAP_MISSING)
        return &sheet->columns[index];
    if (sheet->count == SHEET_MAX_COLUMNS) {
        sheet->too_wide = true;
        return NULL;
    }
    struct column *column = ARRAY_PUSH(sheet->columns, sheet->count);
    column->key = str_dup(strbuf_text(&sheet->key));
    column->title = claim_title(sheet, column->key, "result.");
    map_add(&sheet->by_key, column->key, (uint32_t)sheet->count - 1);
    return column;
}

static void set_cell(struct sheet *sheet, const struct json *value)
{
    struct column *column = find_column(sheet);
    /* {"a.b": 1, "a": {"b": 2}} has two values for one name. */
    for (; column && column->row == sheet->row; column = find_column(sheet))
        strbuf_puts(&sheet->key, "_2");
    if (!column)
        return;
    strbuf_resize(&sheet->text, 0);
    json_add_text(&sheet->text, value);
    column->row = sheet->row;
    column->start = sheet->cells.length;
    cell_add_text(&sheet->cells, sheet->text.data, sheet->text.length);
    column->length = sheet->cells.length - column->start;
}

static void flatten(struct sheet *sheet, const struct json *object, bool without_errors)
{
    size_t stem = sheet->key.length;
    for (struct json_member m = {0}; json_next(object, &m);) {
        bool nested = json_kind(m.value) == JSON_OBJECT;
        if (nested && without_errors && str_equal(m.key, "errors"))
            continue;
        strbuf_puts(&sheet->key, m.key);
        if (nested) {
            strbuf_putc(&sheet->key, '.');
            flatten(sheet, m.value, false);
        } else {
            set_cell(sheet, m.value);
        }
        strbuf_resize(&sheet->key, stem);
    }
}

static void add_row(struct sheet *sheet, size_t task, const struct json *row, bool whole)
{
    sheet->row++;
    strbuf_resize(&sheet->key, 0);
    strbuf_resize(&sheet->cells, 0);
    if (json_kind(row) == JSON_OBJECT) {
        flatten(sheet, row, whole);
    } else if (json_kind(row) != JSON_NULL) {
        strbuf_puts(&sheet->key, sheet->value_column);
        set_cell(sheet, row);
    }

    strbuf_resize(&sheet->line, 0);
    for (const struct column *c = sheet->columns; c != sheet->columns + sheet->count; c++) {
        strbuf_putc(&sheet->line, ',');
        if (c->row == sheet->row)
            strbuf_add(&sheet->line, sheet->cells.data + c->start, c->length);
    }
    struct spooled head = {
        .task = task, .columns = sheet->count, .cells_bytes = sheet->line.length};
    strbuf_resize(&sheet->text, 0);
    if (whole)
        result_add_errors(&sheet->text, row);
    cell_add_text(&sheet->line, sheet->text.data, sheet->text.length);
    head.errors_bytes = sheet->line.length - head.cells_bytes;
    sheet->has_errors |= whole && json_kind(json_get(row, "errors")) == JSON_OBJECT;
    fwrite(&head, sizeof head, 1, sheet->spool);
    fwrite(sheet->line.data, 1, sheet->line.length, sheet->spool);
}

void sheet_add(struct sheet *sheet, size_t task, const struct json *value, bool whole)
{
    struct rows rows = result_rows(value);
    for (size_t i = 0; i < rows.count; i++)
        add_row(sheet, task, result_row(rows, i), whole);
}

static void add_text_cell(struct strbuf *line, const char *text)
{
    strbuf_putc(line, ',');
    cell_add_text(line, text, strlen(text));
}

static void write_header(struct sheet *sheet, FILE *stream)
{
    struct strbuf *line = &sheet->line;
    strbuf_resize(line, 0);
    strbuf_puts(line, "id,status");
    for (size_t i = 0; i < sheet->input_titles.count; i++)
        if (*sheet->input_titles.items[i])
            add_text_cell(line, sheet->input_titles.items[i]);
    for (size_t i = 0; i < sheet->count; i++)
        add_text_cell(line, sheet->columns[i].title);
    strbuf_puts(line, sheet->has_errors ? ",analysis_errors\n" : "\n");
    fwrite(line->data, 1, line->length, stream);
}

/* `sheet->cells` holds what followed `head` in the spool. */
static void write_row(struct sheet *sheet, const struct spooled *head, FILE *stream)
{
    const struct task *task = &sheet->view->tasks.items[head->task];
    struct strbuf *line = &sheet->line;
    strbuf_resize(line, 0);
    cell_add_name(line, task->id, false);
    add_text_cell(line, status_name(view_standing(sheet->view, head->task).status));
    for (size_t i = 0; i < sheet->input_titles.count; i++)
        if (*sheet->input_titles.items[i])
            add_text_cell(line, task->cells ? task->cells[i] : "");
    strbuf_add(line, sheet->cells.data, head->cells_bytes);
    for (size_t i = head->columns; i < sheet->count + sheet->has_errors; i++)
        strbuf_putc(line, ',');
    strbuf_add(line, sheet->cells.data + head->cells_bytes, head->errors_bytes);
    strbuf_putc(line, '\n');
    fwrite(line->data, 1, line->length, stream);
}

static bool write_rows(struct sheet *sheet, FILE *stream)
{
    size_t next = 0;
    for (struct spooled head; fread(&head, sizeof head, 1, sheet->spool) == 1;
         next = head.task + 1) {
        for (; next < head.task; next++)
            write_row(sheet, &(struct spooled){.task = next}, stream);
        size_t length = head.cells_bytes + head.errors_bytes;
        strbuf_resize(&sheet->cells, 0);
        strbuf_reserve(&sheet->cells, length);
        if (fread(sheet->cells.data, 1, length, sheet->spool) != length)
            return false;
        write_row(sheet, &head, stream);
    }
    for (; next < sheet->view->tasks.count; next++)
        write_row(sheet, &(struct spooled){.task = next}, stream);
    return !ferror(sheet->spool);
}

bool sheet_commit(struct sheet *sheet, struct strvec *warnings, struct error *err)
{
    if (fflush(sheet->spool) != 0 || ferror(sheet->spool) || fseek(sheet->spool, 0, SEEK_SET) != 0)
        return error_errno(err, "cannot write '%s'", sheet->path);
    AUTO(draft_discard) struct draft draft = {0};
    if (!draft_open(&draft, sheet->path, err))
        return false;
    write_header(sheet, draft.stream);
    if (!write_rows(sheet, draft.stream))
        return error_errno(err, "cannot write '%s'", sheet->path);
    if (sheet->too_wide)
        strvec_take(warnings,
                    str_printf("'%s' has only the first %s fields; the JSON table has all",
                               sheet->path, show_count(SHEET_MAX_COLUMNS).text));
    return draft_commit(&draft, err);
}

void sheet_free(struct sheet **variable)
{
    struct sheet *sheet = STEAL(*variable);
    if (!sheet)
        return;
    stream_close(&sheet->spool);
    for (size_t i = 0; i < sheet->count; i++) {
        free(sheet->columns[i].key);
        free(sheet->columns[i].title);
    }
    struct strbuf *buffers[] = {&sheet->key, &sheet->text, &sheet->cells, &sheet->line};
    for (size_t i = 0; i < ARRAY_LEN(buffers); i++)
        strbuf_free(buffers[i]);
    map_free(&sheet->by_key);
    map_free(&sheet->titles);
    strvec_free(&sheet->input_titles);
    free(sheet->columns);
    free(sheet->value_column);
    free(sheet->path);
    free(sheet);
}
