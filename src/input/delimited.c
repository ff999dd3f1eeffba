#include "input/delimited.h"

#include "input/header.h"

struct delimited {
    struct csv csv;
    struct layout layout;
    bool is_output;
    uint32_t next_line;               /* the one beneath the last record that was not empty */
    uint32_t plain_line, marked_line; /* of the last row without a '#', and with one */
};

struct delimited *delimited_open(const char *text, size_t length,
                                 const struct layout_options *options, struct error *err)
{
    AUTO(delimited_close) struct delimited *table = xcalloc(1, sizeof *table);
    table->csv = (struct csv){.text = text, .length = length};
    table->is_output = options->promised;
    return layout_find(&table->csv, options, &table->layout, err) ? STEAL(table) : NULL;
}

const struct layout *delimited_layout(const struct delimited *table)
{
    return &table->layout;
}

static bool repeats_header(const struct delimited *table)
{
    const struct strvec *names = &table->layout.names;
    for (size_t i = 0; i < names->count; i++) {
        const char *cell = i < table->csv.count ? table->csv.cells[i] : "";
        const char *name = header_unmarked(names->items[i]);
        cell = header_unmarked(cell + strspn(cell, " "));
        if (!str_starts(cell, name) || cell[strlen(name) + strspn(cell + strlen(name), " ")])
            return false;
    }
    return names->count > 1;
}

/* Whether a line with that mark is a comment.
 * People comment rows out, and programs do not: QUAST has a row "# contigs", with a number. */
static bool is_comment(const struct delimited *table, enum mark mark)
{
    size_t width = table->layout.names.count;
    if (mark == MARK_NONE || mark == MARK_COMMENT)
        return mark == MARK_COMMENT;
    AUTO(arena_free) struct arena arena = {0};
    struct record r = record_of(&table->csv, &arena);
    if (mark == MARK_NUMBER)
        return r.filled == 1 && width > 1 && r.has_phrase;
    if (!table->is_output || r.count != width || r.is_prose || header_has_types(&r))
        return true;
    if (mark == MARK_SPACED)
        return !r.values || table->csv.delimiter == ' ';
    return r.filled == 1 && (width > 1 || r.has_phrase);
}

/* Refuses a line of a user's table that may or may not be a row. */
static bool check_is_row(struct delimited *table, enum mark mark, bool after_gap, struct error *err)
{
    const struct csv *csv = &table->csv;
    if (csv->count == 1 && table->layout.names.count > 1 && after_gap &&
        strpbrk(cell_trim(csv->cells[0]), " :")) {
        error_hint(err, "remove it or begin it with '# '; if it is a task, give it every cell");
        return error_set(err, "line %u looks like a note, not a task", csv->line);
    }
    if (csv->cells[0][0] != '#' || mark == MARK_NUMBER)
        *(mark == MARK_NUMBER ? &table->marked_line : &table->plain_line) = csv->line;
    if (!table->marked_line || !table->plain_line)
        return true;
    error_hint(err, "put a space after the '#' of a comment, or quotes around a cell");
    return error_set(err, "line %u is ambiguous: it may be a comment or a row", table->marked_line);
}

struct csv *delimited_next(struct delimited *table, struct error *err)
{
    struct csv *csv = &table->csv;
    while (csv_next(csv, err)) {
        if (csv_is_blank(csv))
            continue;
        bool after_gap = csv->line > table->next_line;
        table->next_line = csv->lines_read + 2;
        enum mark mark = record_mark(csv);
        if (csv->line <= table->layout.rows_after || repeats_header(table) ||
            is_comment(table, mark))
            continue;
        return table->is_output || check_is_row(table, mark, after_gap, err) ? csv : NULL;
    }
    return NULL;
}

void delimited_close(struct delimited **table)
{
    if (!*table)
        return;
    csv_free(&(*table)->csv);
    strvec_free(&(*table)->layout.names);
    free(STEAL(*table));
}
