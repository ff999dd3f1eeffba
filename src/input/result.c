#include "input/result.h"

#include <ctype.h>
#include <errno.h>

#include "base/show.h"
#include "base/text.h"

enum { EXCERPT_BYTES = 60 };

static size_t space_end(const char *text, size_t at, size_t length)
{
    while (at < length && isspace((unsigned char)text[at]))
        at++;
    return at;
}

/* Says which line is at fault and how it begins, which shows a stray message for what it is. */
static bool not_json(const char *text, size_t at, size_t length, const char *problem,
                     struct error *err)
{
    size_t line = 1, end = at;
    for (size_t i = 0; i < at; i++)
        line += text[i] == '\n';
    while (end < length && end - at < EXCERPT_BYTES && text[end] != '\n' && text[end] != '\r')
        end++;
    AUTO(strbuf_free) struct strbuf excerpt = {0};
    text_add_printable(&excerpt, text + at, end - at);
    return error_set(err, "the result is not JSON: %s at line %zu: %s%s", problem, line,
                     strbuf_text(&excerpt), end - at == EXCERPT_BYTES ? "..." : "");
}

static bool parse_piece(const char *text, size_t at, size_t end, size_t length, struct json **value,
                        struct error *err)
{
    AUTO(error_clear) struct error why = {0};
    if (json_parse_exact(text + at, end - at, value, &why))
        return true;
    if (why.code == ENOMEM)
        return error_set(err, "%s", why.what);
    if (text[at] != '{' && text[at] != '[')
        return not_json(text, at, length, "other text", err);
    if (!json_extent(text + at, length - at))
        return not_json(text, at, length, "nothing closes the value that starts", err);
    AUTO(str_free) char *problem = str_printf("%s in the value", strrchr(why.what, ':') + 2);
    return not_json(text, at, length, problem, err);
}

/* Where the next item of a list begins, or the text's end after its last; 0 if neither follows. */
static size_t next_item(const char *text, size_t end, size_t length)
{
    size_t mark = space_end(text, end, length), at = space_end(text, MIN(mark + 1, length), length);
    if (mark == length)
        return 0;
    return text[mark] == (at == length ? ']' : ',') ? at : 0;
}

static bool is_long_list_of_objects(const char *text, size_t at, size_t length)
{
    if (length <= RESULT_PIECE_BYTES || text[at] != '[')
        return false;
    at = space_end(text, at + 1, length);
    do {
        size_t extent = at < length && text[at] == '{' ? json_extent(text + at, length - at) : 0;
        at = extent ? next_item(text, at + extent, length) : 0;
    } while (at && at < length);
    return at == length;
}

/* One value, or several objects, with or without line ends between them. */
static bool parse_json(struct result *result, bool is_first, struct error *err)
{
    const char *text = result->text;
    size_t length = result->length, start = space_end(text, result->at, length);
    if (is_first && (result->in_list = is_long_list_of_objects(text, start, length)))
        start = space_end(text, start + 1, length);
    size_t at = start;
    while (at < length && at - start < RESULT_PIECE_BYTES) {
        size_t extent = json_extent(text + at, length - at), end = extent ? at + extent : length;
        AUTO(json_free) struct json *value = NULL;
        if (!parse_piece(text, at, end, length, &value, err))
            return false;
        end = result->in_list ? next_item(text, end, length) : space_end(text, end, length);
        if (is_first && !result->in_list && at == start && end == length)
            result->value = STEAL(value);
        else if (json_kind(value) == JSON_OBJECT)
            json_append(&result->value, STEAL(value));
        else
            return not_json(text, at, length, "several values, and one that is no object", err);
        at = end;
    }
    result->at = at;
    result->more = at < length;
    return true;
}

static bool parse_table(struct result *result, struct error *err)
{
    AUTO(strbuf_free) struct strbuf json = {0};
    return result_table_next(result->table, RESULT_PIECE_BYTES, &json, &result->more, err) &&
           json_parse_exact(json.data, json.length, &result->value, err);
}

bool result_parse(enum collect format, const char *columns, const char *text, size_t length,
                  struct result *result, struct error *err)
{
    *result = (struct result){0};
    if (length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0)
        text += 3, length -= 3;
    if (space_end(text, 0, length) == length)
        return error_set(err, "the result is empty");
    if (format == COLLECT_JSON) {
        *result = (struct result){.text = text, .length = length};
        return parse_json(result, true, err);
    }
    result->table = result_table_open(format, columns, text, length, err);
    return result->table && parse_table(result, err);
}

bool result_next(struct result *result, struct error *err)
{
    json_free(&result->value);
    return result->table ? parse_table(result, err) : parse_json(result, false, err);
}

void result_free(struct result *result)
{
    json_free(&result->value);
    result_table_close(&result->table);
}

bool result_too_large(struct error *err)
{
    return error_set(err, "the result is larger than the limit of %s",
                     show_bytes(RESULT_MAX_BYTES).text);
}

static bool is_list_of_objects(const struct json *value)
{
    for (size_t i = 0; i < json_count(value); i++)
        if (json_kind(json_at(value, i)) != JSON_OBJECT)
            return false;
    return json_kind(value) == JSON_LIST;
}

struct rows result_rows(const struct json *value)
{
    bool several = is_list_of_objects(value);
    return (struct rows){value, several ? json_count(value) : 1, several};
}

const struct json *result_row(struct rows rows, size_t index)
{
    return rows.is_list ? json_at(rows.value, index) : rows.value;
}

void result_add_errors(struct strbuf *out, const struct json *row)
{
    for (struct json_member m = {0}; json_next(json_get(row, "errors"), &m);) {
        if (json_kind(m.value) == JSON_NULL)
            continue;
        strbuf_printf(out, "%s%s: ", out->length ? "; " : "", m.key);
        json_add_text(out, m.value);
    }
}

bool result_check(enum collect format, const char *columns, const struct strbuf *text,
                  char **errors, struct error *err)
{
    AUTO(result_free) struct result result = {0};
    AUTO(strbuf_free) struct strbuf line = {0};
    bool sound = result_parse(format, columns, strbuf_text(text), text->length, &result, err);
    for (; sound; sound = result_next(&result, err)) {
        struct rows rows = result_rows(result.value);
        for (size_t i = 0; i < rows.count; i++)
            result_add_errors(&line, result_row(rows, i));
        if (!result.more)
            break;
    }
    for (size_t i = 0; i < line.length; i++)
        if (!line.data[i] || line.data[i] == '\n' || line.data[i] == '\r')
            line.data[i] = ' ';
    *errors = sound && line.length ? strbuf_take(&line) : NULL;
    return sound;
}
