#include "input/result.h"

#include <ctype.h>

#include "base/show.h"
#include "base/text.h"
#include "input/result_table.h"

enum { EXCERPT_BYTES = 60, TABLE_PIECE_BYTES = 1 << 18, MAX_ERRORS_BYTES = 1 << 20 };

struct result {
    struct rows rows;
    struct result_table *table; /* NULL for JSON */
    struct strbuf piece;        /* the table's rows that are being given out, as JSON */
    bool more;                  /* another piece follows */
};

struct rows rows_of(struct json_span value)
{
    bool only_objects = json_span_kind(value) == JSON_LIST;
    for (struct json_item item = {0}; only_objects && json_span_next(value, &item);)
        only_objects = json_span_kind(item.value) == JSON_OBJECT;
    if (only_objects)
        value = (struct json_span){value.start + 1, value.end - 1};
    return (struct rows){value, only_objects};
}

bool rows_next(struct rows *rows, struct json_span *row)
{
    const char *end = rows->rest.end, *at = json_scan_space(rows->rest.start, end);
    struct json_fault past_the_last;
    if (at < end && *at == ',')
        at = json_scan_space(at + 1, end);
    *row = (struct json_span){at, rows->is_list ? json_scan_value(at, end, &past_the_last) : end};
    rows->rest.start = row->end ? row->end : end;
    return at < end;
}

/* Says which line is at fault and how it begins, which shows a stray message for what it is. */
static bool not_json(struct json_span text, const char *at, const char *problem, struct error *err)
{
    size_t line = 1, length = 0;
    for (const char *c = text.start; c < at; c++)
        line += *c == '\n';
    while (at + length < text.end && length < EXCERPT_BYTES && at[length] != '\n' &&
           at[length] != '\r')
        length++;
    AUTO(strbuf_free) struct strbuf excerpt = {0};
    text_add_printable(&excerpt, at, length);
    return error_set(err, "the result is not JSON: %s at line %zu: %s%s", problem, line,
                     strbuf_text(&excerpt), length == EXCERPT_BYTES ? "..." : "");
}

static bool explain_fault(struct json_span text, const char *value, struct json_fault fault,
                          struct error *err)
{
    if (*value != '{' && *value != '[')
        return not_json(text, value, "other text", err);
    if (fault.at == text.end)
        return not_json(text, value, "nothing closes the value that starts", err);
    AUTO(str_free) char *problem = str_printf("%s in the value", fault.what);
    return not_json(text, value, problem, err);
}

/* One value, or several objects, with or without line ends between them. */
static bool open_json(struct result *result, struct json_span text, struct error *err)
{
    const char *first = json_scan_space(text.start, text.end);
    result->rows = (struct rows){text, true};
    for (const char *at = first, *next; at < text.end; at = next) {
        struct json_fault fault;
        const char *end = json_scan_value(at, text.end, &fault);
        if (!end)
            return explain_fault(text, at, fault, err);
        next = json_scan_space(end, text.end);
        if (at == first && next == text.end)
            result->rows = rows_of((struct json_span){at, end});
        else if (*at != '{')
            return not_json(text, at, "several values, and one that is no object", err);
    }
    return true;
}

static bool read_piece(struct result *result, struct error *err)
{
    struct strbuf *piece = &result->piece;
    strbuf_resize(piece, 0);
    if (!result_table_next(result->table, TABLE_PIECE_BYTES, piece, &result->more, err))
        return false;
    result->rows = rows_of((struct json_span){piece->data, piece->data + piece->length});
    return true;
}

static bool begin_table(struct result *result, enum collect format, const char *columns,
                        struct json_span text, struct error *err)
{
    result_table_close(&result->table);
    result->table = result_table_open(format, columns, text.start, json_span_length(text), err);
    return result->table && read_piece(result, err);
}

/* A table of several pieces is read twice, so that no row is given out if a later one is bad. */
static bool open_table(struct result *result, enum collect format, const char *columns,
                       struct json_span text, struct error *err)
{
    if (!begin_table(result, format, columns, text, err))
        return false;
    if (!result->more)
        return true;
    while (result->more)
        if (!read_piece(result, err))
            return false;
    return begin_table(result, format, columns, text, err);
}

static bool is_blank(struct json_span text)
{
    while (text.start < text.end && isspace((unsigned char)*text.start))
        text.start++;
    return text.start == text.end;
}

struct result *result_open(enum collect format, const char *columns, const char *text,
                           size_t length, struct error *err)
{
    bool has_bom = length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0;
    struct json_span whole = {text + (has_bom ? 3 : 0), text + length};
    if (is_blank(whole) && !columns) { /* with no header, no rows are no text */
        error_write_what(err, "the result is empty");
        return NULL;
    }
    struct result *result = xcalloc(1, sizeof *result);
    if (!(format == COLLECT_JSON ? open_json(result, whole, err)
                                 : open_table(result, format, columns, whole, err)))
        result_close(&result);
    return result;
}

bool result_is_list(const struct result *result)
{
    return result->rows.is_list;
}

bool result_next(struct result *result, struct json_span *row)
{
    while (!rows_next(&result->rows, row)) {
        AUTO(error_clear) struct error checked_on_opening = {0};
        if (!result->more || !read_piece(result, &checked_on_opening))
            return false;
    }
    return true;
}

void result_close(struct result **result)
{
    if (!*result)
        return;
    result_table_close(&(*result)->table);
    strbuf_free(&(*result)->piece);
    free(STEAL(*result));
}

bool result_too_large(struct error *err)
{
    return error_set(err, "the result is larger than the limit of %s",
                     show_bytes(RESULT_MAX_BYTES).text);
}

void result_add_errors(struct strbuf *out, struct json_span errors)
{
    if (json_span_kind(errors) != JSON_OBJECT)
        return;
    for (struct json_item m = {0}; out->length < MAX_ERRORS_BYTES && json_span_next(errors, &m);) {
        if (json_span_kind(m.value) == JSON_NULL)
            continue;
        strbuf_puts(out, out->length ? "; " : "");
        json_span_add_string(out, m.key);
        strbuf_puts(out, ": ");
        if (json_span_kind(m.value) == JSON_STRING)
            json_span_add_string(out, m.value);
        else
            json_span_add_compact(out, m.value, MAX_ERRORS_BYTES);
    }
    if (out->length >= MAX_ERRORS_BYTES) {
        strbuf_resize(out, MAX_ERRORS_BYTES);
        strbuf_puts(out, "...");
    }
}

/* Refuses a row with a token that is too long.
 * A string or a number is the one thing that writing the tables holds in memory whole. */
static bool check_tokens(struct json_span row, struct error *err)
{
    for (struct json_span token;
         json_span_length(row) > RESULT_MAX_TEXT_BYTES && json_span_token(&row, &token);)
        if (json_span_length(token) > RESULT_MAX_TEXT_BYTES)
            return error_set(err, "a text in the result is longer than the limit of %s",
                             show_bytes(RESULT_MAX_TEXT_BYTES).text);
    return true;
}

bool result_check(enum collect format, const char *columns, const char *code, const char *text,
                  size_t length, char **errors, struct error *err)
{
    AUTO(result_close) struct result *result = result_open(format, columns, text, length, err);
    AUTO(strbuf_free) struct strbuf line = {0};
    *errors = NULL;
    if (!result || (result->table && !result_table_confirm(result->table, code, err)))
        return false;
    for (struct json_span row; format == COLLECT_JSON && result_next(result, &row);) {
        if (!check_tokens(row, err))
            return false;
        result_add_errors(&line, json_span_get(row, "errors"));
    }
    for (size_t i = 0; i < line.length; i++)
        if (!line.data[i] || line.data[i] == '\n' || line.data[i] == '\r')
            line.data[i] = ' ';
    *errors = line.length ? strbuf_take(&line) : NULL;
    return true;
}
