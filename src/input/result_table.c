#include "input/result_table.h"

#include <ctype.h>

#include "base/csv.h"
#include "base/emit.h"
#include "base/json.h"
#include "base/map.h"

struct result_table {
    struct csv csv;
    struct strvec names;
    size_t rows;
};

static size_t space_end(const char *text, size_t at, size_t length)
{
    while (at < length && isspace((unsigned char)text[at]))
        at++;
    return at;
}

/* Every column gets a name of its own, so that no cell is lost. */
static void read_header(const struct csv *csv, struct strvec *names)
{
    AUTO(map_free) struct map taken = {0};
    for (size_t i = 0; i < csv->count; i++) {
        const char *given = str_trim(csv->cells[i]);
        char *name = *given ? str_dup(given) : str_printf("column%zu", i + 1);
        while (map_get(&taken, name) != MAP_MISSING)
            str_set(&name, str_printf("%s_%zu", name, i + 1));
        strvec_take(names, name);
        map_add(&taken, name, 0);
    }
}

static void emit_record(struct strbuf *out, const struct strvec *names, const struct csv *csv)
{
    emit_object(out, NULL);
    for (size_t i = 0; i < csv->count; i++) {
        const char *cell = csv->cells[i];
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

/* A header alone says "no rows", unless it looks more like a message or like the data itself. */
static bool is_plain_header(const struct strvec *names)
{
    for (size_t i = 0; i < names->count; i++)
        if (json_is_number(names->items[i], strlen(names->items[i])))
            return false;
    return names->count > 1;
}

/* Where the comma is the decimal mark, programs write CSV with semicolons. */
static char delimiter_of(enum collect format, const char *text, size_t length)
{
    if (format != COLLECT_CSV)
        return '\t';
    size_t start = space_end(text, 0, length);
    const char *header = text + start, *end = memchr(header, '\n', length - start);
    size_t size = end ? (size_t)(end - header) : length - start;
    return !memchr(header, ',', size) && memchr(header, ';', size) ? ';' : ',';
}

struct result_table *result_table_open(enum collect format, const char *columns, const char *text,
                                       size_t length, struct error *err)
{
    struct result_table *table = xcalloc(1, sizeof *table);
    table->csv = (struct csv){
        .text = text, .length = length, .delimiter = delimiter_of(format, text, length)};
    if (columns)
        strvec_split(&table->names, columns, ',');
    else if (csv_next(&table->csv, err))
        read_header(&table->csv, &table->names);
    else
        result_table_close(&table);
    return table;
}

bool result_table_next(struct result_table *table, size_t piece_bytes, struct strbuf *json,
                       bool *more, struct error *err)
{
    struct csv *csv = &table->csv;
    const struct strvec *names = &table->names;
    AUTO(error_clear) struct error why = {0};
    AUTO(strbuf_free) struct strbuf list = {0};
    const char *format = csv->delimiter == '\t' ? "TSV" : "CSV";
    emit_list(&list, NULL);
    for (*more = false; !*more && csv_next(csv, &why);) {
        if (csv->count != names->count)
            return error_set(err,
                             "the result is not %s: the header has %zu columns, line %u has %zu",
                             format, names->count, csv->line, csv->count);
        emit_record(&list, names, csv);
        *more = ++table->rows > 1 && list.length >= piece_bytes;
    }
    emit_list_end(&list);
    if (csv->failed)
        return error_set(err, "the result is not %s: %s", format, why.what);
    if (!table->rows && !is_plain_header(names))
        return error_set(err, "the result is one line, but %s needs a header and then rows",
                         format);
    size_t bracket = table->rows == 1;
    strbuf_add(json, list.data + bracket, list.length - 2 * bracket);
    return true;
}

void result_table_close(struct result_table **table)
{
    if (!*table)
        return;
    csv_free(&(*table)->csv);
    strvec_free(&(*table)->names);
    free(STEAL(*table));
}
