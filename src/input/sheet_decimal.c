/* Numbers in a table that semicolons separate, as spreadsheets write it in much of the world. */
#include "input/sheet.h"

enum style {
    TEXT,
    TEXT_WITH_COMMA, /* 1,2,3 */
    WHOLE,
    COMMA,          /* 1,5 and 1.234,5 */
    POINT,          /* 1.5 */
    COMMA_OR_GROUP, /* 1,234 */
    POINT_OR_GROUP, /* 1.234 */
    STYLE_COUNT,
};

/* The first cell of each style. */
struct examples {
    const char *cell[STYLE_COUNT];
    uint32_t line[STYLE_COUNT];
};

static size_t count_digits(const char *text)
{
    return strspn(text, "0123456789");
}

/* The length of a mark between thousands: a point, an apostrophe, or some kind of space. */
static size_t group_mark(const char *at)
{
    static const char *const marks[] = {".", "'", " ", "\xc2\xa0", "\xe2\x80\xaf"};
    for (size_t i = 0; i < ARRAY_LEN(marks); i++)
        if (str_starts(at, marks[i]) && count_digits(at + strlen(marks[i])) == 3)
            return strlen(marks[i]);
    return 0;
}

static bool ends_number(const char *at)
{
    if (*at != 'e' && *at != 'E')
        return !*at;
    at += 1 + (at[1] == '-' || at[1] == '+');
    return count_digits(at) && !at[count_digits(at)];
}

/* An amount such as 1,5G or 0,5 h, which formulas read. */
static bool is_unit(const char *at)
{
    at += *at == ' ';
    return at[0] && strlen(at) <= 3 && !at[strspn(at, "kKmMgGtTiBbnshd%")];
}

static enum style style_of(const char *cell)
{
    const char *at = cell + (*cell == '-' || *cell == '+');
    size_t whole = count_digits(at);
    bool may_group = whole >= 1 && whole <= 3 && *at != '0';
    at += whole;
    if (whole && ends_number(at))
        return WHOLE;
    size_t fraction = *at == '.' || *at == ',' ? count_digits(at + 1) : 0;
    if (fraction && (ends_number(at + 1 + fraction) || is_unit(at + 1 + fraction))) {
        if (may_group && fraction == 3 && !at[4])
            return *at == ',' ? COMMA_OR_GROUP : POINT_OR_GROUP;
        return *at == ',' ? COMMA : POINT;
    }
    while (may_group && group_mark(at))
        at += group_mark(at) + 3;
    if (may_group && *at == ',' && count_digits(at + 1) && !at[1 + count_digits(at + 1)])
        return COMMA;
    return strchr(cell, ',') && count_digits(cell) ? TEXT_WITH_COMMA : TEXT;
}

bool sheet_is_number(const char *cell)
{
    return style_of(cell) >= WHOLE;
}

static void rewrite_with_point(char *cell)
{
    char *to = cell;
    for (const char *from = cell; *from; from++) {
        from += group_mark(from);
        *to++ = *from == ',' ? '.' : *from;
    }
    *to = '\0';
}

static struct examples survey(const struct sheet *sheet, size_t column)
{
    struct examples found = {0};
    for (size_t i = sheet->count; i--;) {
        const struct sheet_row *row = &sheet->rows[i];
        if (column >= row->count)
            continue;
        enum style style = style_of(row->cells[column]);
        found.cell[style] = row->cells[column];
        found.line[style] = row->line;
    }
    if (found.cell[TEXT_WITH_COMMA]) /* a column of lists */
        return (struct examples){0};
    return found;
}

static bool refuse(const struct examples *in_column, enum style style, const char *column,
                   const char *other, struct error *err)
{
    error_note(err, "the table also has '%s'", other);
    error_hint(err, "write every number with the same decimal mark, and none between thousands");
    return error_set(err,
                     "'%s' on line %u, in the column '%s', is ambiguous: its %s may mark "
                     "decimals or thousands",
                     in_column->cell[style], in_column->line[style], column,
                     style == POINT_OR_GROUP ? "point" : "comma");
}

bool sheet_convert_decimal_commas(struct sheet *sheet, struct error *err)
{
    AUTO(ptr_free) struct examples *found = xcalloc(sheet->columns.count, sizeof *found);
    const char *comma = NULL, *point = NULL, *likely_comma = NULL;
    for (size_t i = 0; i < sheet->columns.count; i++) {
        found[i] = survey(sheet, i);
        comma = comma ?: found[i].cell[COMMA];
        point = point ?: found[i].cell[POINT];
        likely_comma = likely_comma ?: found[i].cell[COMMA_OR_GROUP];
    }
    for (size_t i = 0; i < sheet->columns.count; i++) {
        const char *const *has = found[i].cell;
        if (has[POINT_OR_GROUP] && !has[POINT] && (comma || likely_comma))
            return refuse(&found[i], POINT_OR_GROUP, sheet->columns.items[i], comma ?: likely_comma,
                          err);
        if (has[COMMA_OR_GROUP] && !has[COMMA] && point && (has[POINT] || !comma))
            return refuse(&found[i], COMMA_OR_GROUP, sheet->columns.items[i], point, err);
    }
    for (size_t i = 0; i < sheet->count; i++) {
        for (size_t k = 0; k < sheet->rows[i].count; k++) {
            char *cell = sheet->rows[i].cells[k];
            if ((found[k].cell[COMMA] || found[k].cell[COMMA_OR_GROUP]) && strchr(cell, ',') &&
                sheet_is_number(cell))
                rewrite_with_point(cell);
        }
    }
    return true;
}
