#include "input/sheet.h"

#include "model/task.h"

size_t sheet_column(struct sheet *sheet, const char *name)
{
    AUTO(str_free) char *key = task_column_key(name);
    uint32_t known = map_get(&sheet->column_index, key);
    if (known != MAP_MISSING)
        return known;
    strvec_push(&sheet->columns, name);
    return map_add(&sheet->column_index, arena_dup(&sheet->arena, key),
                   (uint32_t)sheet->columns.count - 1);
}

struct sheet_row *sheet_add_row(struct sheet *sheet, size_t cell_count, uint32_t line)
{
    struct sheet_row *row = ARRAY_PUSH(sheet->rows, sheet->count);
    row->cells = arena_alloc(&sheet->arena, cell_count * sizeof *row->cells);
    row->count = (uint32_t)cell_count;
    row->line = line;
    return row;
}

const char *sheet_cell(const struct sheet_row *row, size_t column)
{
    return column < row->count && row->cells[column] ? row->cells[column] : "";
}

void sheet_free(struct sheet *sheet)
{
    strvec_free(&sheet->columns);
    map_free(&sheet->column_index);
    free(sheet->rows);
    arena_free(&sheet->arena);
    *sheet = (struct sheet){0};
}
