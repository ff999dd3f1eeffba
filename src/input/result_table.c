#include "input/result_table.h"

#include <ctype.h>

#include "base/emit.h"
#include "base/json.h"
#include "base/map.h"
#include "input/cell.h"
#include "input/delimited.h"

struct result_table {
    struct delimited *reader;
    struct layout_options options;
    struct strvec names;
    size_t rows;
    bool says_no_hits; /* as BLAST does, in place of its header */
};

static size_t space_end(const char *text, size_t at, size_t length)
{
    while (at < length && isspace((unsigned char)text[at]))
        at++;
    return at;
}

/* Every column gets a name of its own, so that no cell is lost. */
static void name_columns(const struct strvec *header, struct strvec *names)
{
    AUTO(map_free) struct map taken = {0};
    for (size_t i = 0; i < header->count; i++) {
        const char *given = header->items[i];
        char *name = *given ? str_dup(given) : str_printf("column%zu", i + 1);
        while (map_get(&taken, name) != MAP_MISSING)
            str_set(&name, str_printf("%s_%zu", name, i + 1));
        strvec_take(names, name);
        map_add(&taken, name, 0);
    }
}

static void emit_record(struct strbuf *out, const struct result_table *table, const struct csv *csv)
{
    const struct layout *layout = delimited_layout(table->reader);
    const struct strvec *names = &table->names;
    size_t count = csv->count;
    while (count && !layout->names.items[count - 1][0] && !csv->cells[count - 1][0])
        count--; /* a delimiter at the end of each line makes no column */
    emit_object(out, NULL);
    for (size_t i = 0; i < count; i++) {
        const char *cell = csv->cells[i] + (i && layout->is_spaced && csv->cells[i][0] == ' ');
        size_t length = strlen(cell), start = space_end(cell, 0, length), end = length;
        while (end > start && cell[end - 1] == ' ')
            end--;
        if (json_is_number(cell + start, end - start))
            emit_raw(out, names->items[i], cell);
        else
            emit_utf8(out, names->items[i], cell, length);
    }
    emit_object_end(out);
}

/* Whether these names, with nothing beneath, pass for a header.
 * A header alone says "no rows", unless it looks more like a message or like a row. */
static bool is_plain_header(const struct strvec *names)
{
    bool has_usual_name = false, has_digit = false;
    for (size_t i = 0; i < names->count; i++) {
        has_usual_name |= cell_is_usual_name(names->items[i]);
        has_digit |= strpbrk(names->items[i], "0123456789") != NULL;
    }
    return names->count > 1 && (has_usual_name || !has_digit || names->count > 4);
}

static const char *format_name(const struct result_table *table)
{
    return table->options.promised == '\t' ? "TSV" : "CSV";
}

/* Fails with the reason and its hint.
 * A task's detail is one line, so the hint joins it. */
static bool refuse(const struct result_table *table, const struct error *why, struct error *err)
{
    return error_set(err, "the result is not %s: %s%s%s", format_name(table), why->what,
                     why->hint ? "; " : "", why->hint ?: "");
}

struct result_table *result_table_open(enum collect format, const char *columns, const char *text,
                                       size_t length, struct error *err)
{
    AUTO(result_table_close) struct result_table *table = xcalloc(1, sizeof *table);
    AUTO(error_clear) struct error why = {0};
    table->options = (struct layout_options){.columns = columns,
                                             .flag = "--collect-columns",
                                             .promised = format == COLLECT_TSV ? '\t' : ','};
    table->reader = delimited_open(text, length, &table->options, &why);
    if (!table->reader) {
        refuse(table, &why, err);
        return NULL;
    }
    name_columns(&delimited_layout(table->reader)->names, &table->names);
    table->says_no_hits = !table->names.count && strstr(text, "\n# 0 hits found");
    return STEAL(table);
}

static bool check_width(const struct result_table *table, const struct csv *row, struct error *err)
{
    return row->count == table->names.count ||
           error_set(err, "%s %zu columns, line %u has %zu",
                     table->options.columns ? "--collect-columns names" : "the header has",
                     table->names.count, row->line, row->count);
}

bool result_table_next(struct result_table *table, size_t piece_bytes, struct strbuf *json,
                       bool *more, struct error *err)
{
    AUTO(error_clear) struct error why = {0};
    AUTO(strbuf_free) struct strbuf list = {0};
    const struct csv *row = NULL;
    emit_list(&list, NULL);
    for (*more = false;
         !*more && (row = delimited_next(table->reader, &why)) && check_width(table, row, &why);) {
        emit_record(&list, table, row);
        *more = ++table->rows > 1 && list.length >= piece_bytes;
    }
    emit_list_end(&list);
    if (why.what)
        return refuse(table, &why, err);
    if (!table->rows && !table->options.columns && !table->says_no_hits &&
        !is_plain_header(&table->names))
        return error_set(err,
                         "the result is %s, but %s needs a header and then rows; if the "
                         "program prints no header, name the columns with --collect-columns",
                         table->names.count ? "one line" : "only comments", format_name(table));
    size_t bracket = table->rows == 1;
    strbuf_add(json, list.data + bracket, list.length - 2 * bracket);
    return true;
}

bool result_table_confirm(const struct result_table *table, const char *code, struct error *err)
{
    const struct layout *layout = delimited_layout(table->reader);
    for (size_t i = 0; layout->is_plain && i < layout->names.count; i++) {
        if (!*layout->names.items[i] || cell_is_named_in(layout->names.items[i], code))
            continue;
        AUTO(str_free) char *names = strvec_join(&layout->names, ",");
        return error_set(err,
                         "line %u of the result, '%.60s', may be the header or a row; name the "
                         "columns with --collect-columns, by those words if it is the header",
                         layout->header_line, names);
    }
    return true;
}

void result_table_close(struct result_table **table)
{
    if (!*table)
        return;
    delimited_close(&(*table)->reader);
    strvec_free(&(*table)->names);
    free(STEAL(*table));
}
