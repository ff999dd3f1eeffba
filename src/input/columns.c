#include "input/columns.h"

#include <math.h>

enum { LONG_AXIS = 10 }; /* so many numbers do not rise by chance */

struct column_stats {
    size_t kinds[CELL_BASES + 1]; /* how many cells are of each kind */
    size_t values;
    bool has_sibling, ends_alike; /* some cell, compared with the one above the column */
};

/* Whether one record repeats the other.
 * Joined files repeat their header. */
static bool repeats(const struct record *a, const struct record *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (!str_equal(a->cells[i], b->cells[i]))
            return false;
    return a->count == b->count && a->count > 1;
}

static struct column_stats survey(const struct record *above, size_t position,
                                  const struct preview *preview, size_t first)
{
    struct column_stats column = {0};
    const char *top = above->cells[position];
    for (size_t i = first; i < preview->count; i++) {
        const struct record *row = &preview->rows[i];
        if (position >= row->count || (str_equal(top, row->cells[position]) && repeats(above, row)))
            continue;
        column.kinds[row->kinds[position]]++;
        column.values += cell_kind_is_value(row->kinds[position]);
        if (row->kinds[position] != CELL_TEXT)
            continue;
        column.has_sibling |= cell_is_sibling(top, row->cells[position]);
        column.ends_alike |= cell_ends_alike(top, row->cells[position]);
    }
    return column;
}

/* Whether a top cell of that kind names the column.
 * A file or a date may name a column of numbers, as in a table of counts. */
static bool is_headed(enum cell_kind top, const struct column_stats *column)
{
    return top != CELL_BLANK && top != CELL_NUMBER && column->values > column->kinds[CELL_TEXT] &&
           (top == CELL_TEXT || !column->kinds[top]);
}

size_t columns_headed(const struct record *record, const struct preview *preview, size_t first)
{
    size_t count = 0;
    for (size_t i = 0; i < record->count; i++) {
        struct column_stats column = survey(record, i, preview, first);
        count += record->kinds[i] == CELL_TEXT && column.values && !column.kinds[CELL_TEXT];
    }
    return count;
}

static bool rises_along(const struct record *record)
{
    double last = -INFINITY;
    for (size_t i = 0; i < record->count; i++) {
        if (record->kinds[i] != CELL_NUMBER)
            continue;
        if (strtod(record->cells[i], NULL) <= last)
            return false;
        last = strtod(record->cells[i], NULL);
    }
    return true;
}

/* Whether the record is the header of a matrix.
 * Numbers name the columns of a matrix: "gene,0,24,48", or ",0,1,2" from pandas. */
static bool heads_matrix(const struct record *record, const struct record *next)
{
    bool rises = rises_along(record);
    if (!record->cells[0][0])
        return rises && record->numbers > 1 && record->numbers + 1 == record->count;
    if (rises && record->numbers >= LONG_AXIS && record->kinds[0] == CELL_TEXT &&
        !rises_along(next))
        return true;
    return cell_is_key_name(record->cells[0]) && record->numbers > (rises ? 1 : 2);
}

/* Each cell is evidence for a header or for data. A tie is data, so that the user is asked. */
const char *columns_find_data(const struct record *record, const struct preview *preview,
                              size_t first)
{
    size_t names = 0, headed = 0, values = 0, siblings = 0;
    const char *value = NULL, *sibling = NULL;
    bool is_matrix = first < preview->count && heads_matrix(record, &preview->rows[first]);
    for (size_t i = 0; i < record->count; i++) {
        struct column_stats column = survey(record, i, preview, first);
        enum cell_kind kind = record->kinds[i];
        const char *cell = record->cells[i];
        if (kind == CELL_TEXT && cell_is_usual_name(cell) && !column.ends_alike) {
            names++;
        } else if (is_headed(kind, &column) || (is_matrix && kind == CELL_NUMBER)) {
            headed++;
        } else if (kind == CELL_NUMBER && !column.values && column.kinds[CELL_TEXT] && names) {
            continue; /* as a year above text */
        } else if (cell_kind_is_value(kind)) {
            values++;
            value = value ?: cell;
        } else if (kind == CELL_TEXT && column.has_sibling) {
            siblings++;
            sibling = sibling ?: cell;
        }
    }
    /* A usual name outweighs any number of siblings: "sample,rep1" may head "A,rep1". */
    size_t for_data = values + (names ? 0 : siblings);
    return for_data && for_data >= names + headed ? value ?: sibling : NULL;
}
