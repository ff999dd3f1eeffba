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

char *sheet_trim(char *cell)
{
    static const char no_break_space[] = "\xc2\xa0";
    while (str_starts(cell += strspn(cell, " \t\n"), no_break_space))
        cell += 2;
    for (size_t length = strlen(cell); length; cell[length] = '\0') {
        if (length >= 2 && str_equal(cell + length - 2, no_break_space))
            length -= 2;
        else if (strchr(" \t\n", cell[length - 1]))
            length--;
        else
            break;
    }
    return cell;
}

void sheet_free(struct sheet *sheet)
{
    strvec_free(&sheet->columns);
    map_free(&sheet->column_index);
    free(sheet->rows);
    arena_free(&sheet->arena);
    *sheet = (struct sheet){0};
}
