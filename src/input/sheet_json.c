/* JSON Lines and JSON lists. Rows are parsed one by one, so a long list never becomes one tree. */
#include "base/csv.h"
#include "base/json.h"
#include "base/show.h"
#include "input/cell.h"
#include "input/sheet.h"

struct cursor {
    const char *at;
    uint32_t line;
};

static void step(struct cursor *c)
{
    c->line += c->at[0] == '\n' || (c->at[0] == '\r' && c->at[1] != '\n');
    c->at++;
}

/* Comments between rows count as space. */
static char skip_space(struct cursor *c)
{
    for (;;) {
        if (*c->at == '#' || str_starts(c->at, "//"))
            c->at += strcspn(c->at, "\r\n");
        if (!*c->at || !strchr(" \t\r\n", *c->at))
            return *c->at;
        step(c);
    }
}

/* Moves past the object that starts here, and copies it without the space between its parts. */
static bool cut_object(struct cursor *c, struct strbuf *compact, struct error *err)
{
    uint32_t line = c->line;
    bool in_string = false, escaped = false;
    for (size_t depth = 0; *c->at && !(in_string && *c->at == '\n'); step(c)) {
        char letter = *c->at;
        if (in_string || !strchr(" \t\r\n", letter))
            strbuf_putc(compact, letter);
        if (compact->length > CSV_MAX_RECORD_BYTES)
            return error_set(err, "the row on line %u is longer than the limit of %s", line,
                             show_bytes(CSV_MAX_RECORD_BYTES).text);
        if (escaped && str_starts(c->at, "u0000"))
            return error_set(err, "line %u has a NUL character, which no command can take",
                             c->line);
        in_string ^= letter == '"' && !escaped;
        escaped = in_string && !escaped && letter == '\\';
        depth += !in_string && letter == '{';
        if (!in_string && letter == '}' && !--depth) {
            step(c);
            return true;
        }
    }
    return error_set(err, "the object that starts on line %u is not closed", line);
}

static const char *cell_text(const struct json *value)
{
    return json_kind(value) == JSON_NULL ? "" : json_string(value) ?: json_source(value);
}

static size_t column_for(struct sheet *sheet, const char *key)
{
    AUTO(str_free) char *name = str_dup(key);
    return sheet_column(sheet, cell_trim(name));
}

static bool add_row(struct sheet *sheet, const struct json *object, const char *source,
                    uint32_t line, struct error *err)
{
    size_t count = 0;
    for (struct json_member m = {0}; json_next(object, &m);) {
        size_t column = column_for(sheet, m.key);
        count = MAX(count, column + 1);
    }
    if (count > CSV_MAX_CELLS)
        return error_set(err, "by line %u there are more than the limit of %s columns", line,
                         show_count(CSV_MAX_CELLS).text);
    if (!count)
        return true;
    struct sheet_row *row = sheet_add_row(sheet, count, line);
    row->json = arena_dup(&sheet->arena, source);
    char **written = row->written = arena_alloc(&sheet->arena, (count + 1) * sizeof(char *));
    for (struct json_member m = {0}; json_next(object, &m);) {
        char **cell = &row->cells[column_for(sheet, m.key)];
        if (*cell)
            return error_set(err, "the row on line %u has two spellings of the key '%s'", line,
                             m.key);
        *written++ = *cell = arena_dup(&sheet->arena, cell_text(m.value));
        if (strlen(*cell) > CSV_MAX_CELL_BYTES)
            return error_set(err, "'%s' on line %u is longer than the limit of %s", m.key, line,
                             show_bytes(CSV_MAX_CELL_BYTES).text);
    }
    return true;
}

static bool read_row(struct sheet *sheet, struct cursor *c, struct error *err)
{
    struct cursor start = *c;
    if (*c->at != '{') {
        error_hint(err, "write each row as {\"name\": value}, or use --list for plain words");
        return error_set(err, "line %u has something other than a JSON object", c->line);
    }
    AUTO(strbuf_free) struct strbuf compact = {0};
    AUTO(json_free) struct json *object = NULL;
    AUTO(error_clear) struct error syntax = {0};
    if (!cut_object(c, &compact, err))
        return false;
    if (!json_parse(start.at, (size_t)(c->at - start.at), &object, &syntax))
        return error_set(err, "the row on line %u has %s", start.line, syntax.what);
    return add_row(sheet, object, compact.data, start.line, err);
}

static bool read_list(struct sheet *sheet, struct cursor *c, struct error *err)
{
    step(c);
    while (skip_space(c) && *c->at != ']') {
        if (!read_row(sheet, c, err))
            return false;
        if (skip_space(c) == ',')
            step(c);
        else if (*c->at && *c->at != ']')
            return error_set(err, "a comma is missing between rows on line %u", c->line);
    }
    if (!*c->at)
        return error_set(err, "the JSON list is not closed: the file may have been cut short");
    step(c);
    return !skip_space(c) || error_set(err, "line %u has text after the end of the list", c->line);
}

bool sheet_read_json(struct sheet *sheet, const struct strbuf *text, struct error *err)
{
    struct cursor c = {strbuf_text(text), 1};
    if (strlen(c.at) < text->length)
        return error_set(err, "the table has a NUL byte, so it is not text");
    if (skip_space(&c) == '[')
        return read_list(sheet, &c, err);
    while (skip_space(&c)) {
        if (!read_row(sheet, &c, err))
            return false;
        c.at += skip_space(&c) == ',';
    }
    return true;
}

bool sheet_is_json(const char *text, const char *name)
{
    struct cursor c = {text, 1};
    if (skip_space(&c) != '{' && *c.at != '[')
        return false;
    /* A header such as "[Na+],pH" starts as JSON does. */
    step(&c);
    return strcasestr(strrchr(name, '.') ?: "", "json") || strchr("{\"]}", skip_space(&c));
}
