/* Numbers in a table that semicolons separate, as spreadsheets write it in much of the world. */
#include "input/number.h"
#include "input/sheet.h"

/* The first cell of each style. */
struct examples {
    const char *cell[STYLE_COUNT];
    uint32_t line[STYLE_COUNT];
};

static struct examples survey(const struct sheet *sheet, size_t column)
{
    struct examples found = {0};
    for (size_t i = sheet->count; i--;) {
        const struct sheet_row *row = &sheet->rows[i];
        if (column >= row->count)
            continue;
        enum number_style style = number_style(row->cells[column]);
        found.cell[style] = row->cells[column];
        found.line[style] = row->line;
    }
    if (found.cell[STYLE_TEXT_WITH_COMMA]) /* a column of lists */
        return (struct examples){0};
    return found;
}

static bool refuse(const struct examples *in_column, enum number_style style, const char *column,
                   const char *other, struct error *err)
{
    error_note(err, "the table also has '%s'", other);
    error_hint(err, "write every number with the same decimal mark, and none between thousands");
    return error_set(err,
                     "'%s' on line %u, in the column '%s', is ambiguous: its %s may mark "
                     "decimals or thousands",
                     in_column->cell[style], in_column->line[style], column,
                     style == STYLE_POINT_OR_GROUP ? "point" : "comma");
}

bool sheet_convert_decimal_commas(struct sheet *sheet, struct error *err)
{
    AUTO(ptr_free) struct examples *found = xcalloc(sheet->columns.count, sizeof *found);
    const char *comma = NULL, *point = NULL, *likely_comma = NULL;
    for (size_t i = 0; i < sheet->columns.count; i++) {
        found[i] = survey(sheet, i);
        comma = comma ?: found[i].cell[STYLE_COMMA];
        point = point ?: found[i].cell[STYLE_POINT];
        likely_comma = likely_comma ?: found[i].cell[STYLE_COMMA_OR_GROUP];
    }
    for (size_t i = 0; i < sheet->columns.count; i++) {
        const char *const *has = found[i].cell;
        if (has[STYLE_POINT_OR_GROUP] && !has[STYLE_POINT] && (comma || likely_comma))
            return refuse(&found[i], STYLE_POINT_OR_GROUP, sheet->columns.items[i],
                          comma ?: likely_comma, err);
        if (has[STYLE_COMMA_OR_GROUP] && !has[STYLE_COMMA] && point && (has[STYLE_POINT] || !comma))
            return refuse(&found[i], STYLE_COMMA_OR_GROUP, sheet->columns.items[i], point, err);
    }
    for (size_t i = 0; i < sheet->count; i++) {
        for (size_t k = 0; k < sheet->rows[i].count; k++) {
            char *cell = sheet->rows[i].cells[k];
            if ((found[k].cell[STYLE_COMMA] || found[k].cell[STYLE_COMMA_OR_GROUP]) &&
                strchr(cell, ',') && number_is(cell))
                number_rewrite_with_point(cell);
        }
    }
    return true;
}
