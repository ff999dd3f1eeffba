/* The rows of a CSV or TSV table, held whole. */
#include <math.h>
#include <strings.h>

#include "input/cell.h"
#include "input/delimited.h"
#include "input/number.h"
#include "input/sheet.h"

static bool add_row(struct sheet *sheet, struct csv *csv, const struct layout *layout,
                    struct error *err)
{
    size_t extent = 0, width = layout->names.count;
    for (size_t i = 0; i < csv->count; i++)
        if (*(csv->cells[i] = cell_trim(csv->cells[i])))
            extent = i + 1;
    /* Between spaces no cell can be empty, so nothing shows which one a short row lacks. */
    if (extent > width || (extent < width && csv->count < width && csv->delimiter == ' ')) {
        error_hint(err, "quote a cell that holds a '%c', and begin a title with '# '",
                   csv->delimiter);
        if (!layout->header_line)
            return error_set(err, "line %u has %zu cells, but --table-columns names %zu", csv->line,
                             extent, width);
        return error_set(err, "line %u has %zu cells, but the header on line %u has %zu", csv->line,
                         extent, layout->header_line, width);
    }
    if (!extent)
        return true;
    struct sheet_row *row = sheet_add_row(sheet, extent, csv->line);
    for (size_t i = 0; i < extent; i++)
        row->cells[i] = arena_dup(&sheet->arena, csv->cells[i]);
    return true;
}

/* A column without a name is named by its position, unless it is only padding. */
static bool name_columns(struct sheet *sheet, const struct layout *layout, struct error *err)
{
    char *const *names = layout->names.items;
    size_t width = layout->names.count;
    while (width && !names[width - 1][0])
        width--;
    for (size_t i = 0; i < sheet->count; i++)
        width = MAX(width, sheet->rows[i].count);
    for (size_t i = 0; i < width; i++) {
        AUTO(str_free) char *numbered = str_printf("column%zu", i + 1);
        const char *name = names[i][0] ? names[i] : numbered;
        size_t position = sheet_column(sheet, name);
        if (position == i)
            continue;
        error_hint(err, "rename one of them; case does not tell names apart");
        return error_set(err, "columns %zu and %zu on line %u are both named '%s'", position + 1,
                         i + 1, layout->header_line, name);
    }
    return true;
}

static double number_at(const struct sheet_row *row, size_t column)
{
    return column < row->count && number_is(row->cells[column]) ? strtod(row->cells[column], NULL)
                                                                : NAN;
}

static bool is_label_of_totals(const char *cell)
{
    static const char *const labels[] = {
        "total", "totals", "total:", "grand total", "sum", "summe"};
    for (size_t i = 0; i < ARRAY_LEN(labels); i++)
        if (strcasecmp(cell, labels[i]) == 0)
            return true;
    return false;
}

static bool ends_with_totals(const struct sheet *sheet)
{
    const struct sheet_row *last = &sheet->rows[sheet->count - 1];
    bool is_labelled = false, adds_up = false;
    for (size_t i = 0; i < last->count; i++)
        is_labelled |= is_label_of_totals(last->cells[i]);
    for (size_t i = 0; is_labelled && i < last->count; i++) {
        double sum = 0, total = number_at(last, i);
        for (const struct sheet_row *row = sheet->rows; row < last; row++)
            sum += isnan(number_at(row, i)) ? 0 : number_at(row, i);
        adds_up |= fabs(sum - total) < 1e-9 * fabs(total);
    }
    return adds_up && sheet->count > 2;
}

static bool check_no_totals(const struct sheet *sheet, struct error *err)
{
    if (!sheet->count || !ends_with_totals(sheet))
        return true;
    error_hint(err,
               "remove it or begin it with '# '; if it is a task, move it among the other rows");
    return error_set(err, "line %u looks like a row of totals, not a task",
                     sheet->rows[sheet->count - 1].line);
}

bool sheet_read_delimited(struct sheet *sheet, const struct strbuf *text,
                          const struct layout_options *options, struct error *err)
{
    AUTO(delimited_close)
    struct delimited *table = delimited_open(strbuf_text(text), text->length, options, err);
    if (!table)
        return false;
    const struct layout *layout = delimited_layout(table);
    char delimiter = '\0';
    for (struct csv *row; (row = delimited_next(table, err)); delimiter = row->delimiter)
        if (!add_row(sheet, row, layout, err))
            return false;
    return !err->what && name_columns(sheet, layout, err) &&
           (delimiter != ';' || sheet_convert_decimal_commas(sheet, err)) &&
           check_no_totals(sheet, err);
}
