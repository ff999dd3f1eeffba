#include "report/value.h"

#include <ctype.h>

#include "base/emit.h"
#include "base/text.h"
#include "report/cell.h"

enum { PART_BYTES = 1 << 16 };

struct out_move value_move_of(const struct ledger *ledger, const struct task_view *task_view)
{
    if (task_view->status != STATUS_OK || !task_view->last || !task_view->last->has_out)
        return (struct out_move){0};
    AUTO(place_free) struct place place = outputs_place(ledger, task_view->id, task_view->last->n);
    return outputs_move(&place);
}

static const char *find_out(const char *at, const char *end, const struct out_move *move)
{
    return move && move->from ? memmem(at, (size_t)(end - at), move->from, strlen(move->from))
                              : NULL;
}

/* Whether the name "out" goes on here, as in "out.log" or "out_2", which are other files. */
static bool continues_name(const char *at)
{
    return isalnum((unsigned char)at[*at == '.' || *at == '_' || *at == '-']);
}

void value_move_paths(struct strbuf *text, const struct out_move *move)
{
    const char *at = strbuf_text(text), *end = at + text->length;
    if (!find_out(at, end, move))
        return;
    struct strbuf moved = {0};
    for (const char *found; (found = find_out(at, end, move));) {
        strbuf_add(&moved, at, (size_t)(found - at));
        at = found + strlen(move->from);
        strbuf_puts(&moved, continues_name(at) ? move->from : move->to);
    }
    strbuf_add(&moved, at, (size_t)(end - at));
    strbuf_free(text);
    *text = moved;
}

static struct strbuf text_of(struct json_span string, const struct out_move *move)
{
    struct strbuf text = {0};
    json_span_add_string(&text, string);
    value_move_paths(&text, move);
    return text;
}

void value_add_key(struct strbuf *out, struct json_span key, const struct out_move *move)
{
    AUTO(strbuf_free) struct strbuf text = text_of(key, move);
    if (memchr(text.data, '\0', text.length))
        text_add_escaped(out, text.data, text.length);
    else
        strbuf_add(out, text.data, text.length);
}

void value_add_string(struct strbuf *out, const char *bytes, size_t length)
{
    size_t valid = 0;
    for (size_t step; (step = text_utf8_length(bytes + valid, length - valid));)
        valid += step;
    if (valid == length) {
        emit_quoted(out, bytes, length);
        return;
    }
    AUTO(strbuf_free) struct strbuf escaped = {0};
    text_add_escaped(&escaped, bytes, length);
    emit_quoted(out, escaped.data, escaped.length);
}

/* Whether the string would be written just as it was read. */
static bool is_plain(struct json_span string, const struct out_move *move)
{
    for (const char *at = string.start; at < string.end; at++)
        if (*at < ' ' || *at > '~' || *at == '\\')
            return false;
    return !find_out(string.start, string.end, move);
}

/* Numbers such as "1.", ".5" and "00.5" get the digits that JSON wants, and no other change. */
static void add_number(struct strbuf *out, struct json_span number)
{
    const char *at = number.start + (*number.start == '-'), *end = number.end;
    if (*at == 'N' || *at == 'I') {
        strbuf_puts(out, "null");
        return;
    }
    strbuf_add(out, number.start, (size_t)(at - number.start));
    while (*at == '0' && at + 1 < end && isdigit((unsigned char)at[1]))
        at++;
    if (*at == '.')
        strbuf_putc(out, '0');
    const char *point = memchr(at, '.', (size_t)(end - at));
    if (point && (point + 1 == end || !isdigit((unsigned char)point[1]))) {
        strbuf_add(out, at, (size_t)(point - at));
        at = point + 1;
    }
    strbuf_add(out, at, (size_t)(end - at));
}

bool value_add_json(struct strbuf *out, struct json_span *rest, const struct out_move *move)
{
    size_t enough = out->length + PART_BYTES;
    for (struct json_span token; out->length < enough && json_span_token(rest, &token);) {
        if (*token.start == '"' && !is_plain(token, move)) {
            AUTO(strbuf_free) struct strbuf text = text_of(token, move);
            value_add_string(out, text.data, text.length);
        } else if (json_span_kind(token) == JSON_NUMBER && !strchr(",:]}", *token.start)) {
            add_number(out, token);
        } else {
            strbuf_add(out, token.start, json_span_length(token));
        }
    }
    return rest->start < rest->end;
}

void value_flush(struct strbuf *line, FILE *stream)
{
    if (line->length)
        fwrite(line->data, 1, line->length, stream);
    strbuf_resize(line, 0);
}

void value_write_json(struct strbuf *line, FILE *stream, struct json_span value,
                      const struct out_move *move)
{
    if (!value.start)
        strbuf_puts(line, "null");
    while (value_add_json(line, &value, move) || line->length >= PART_BYTES)
        value_flush(line, stream);
}

static void write_json_cell(struct strbuf *line, FILE *stream, struct json_span value,
                            const struct out_move *move)
{
    AUTO(strbuf_free) struct strbuf part = {0};
    if (!value_add_json(&part, &value, move)) {
        cell_add_text(line, part.data, part.length);
        return;
    }
    strbuf_putc(line, '"');
    while (part.length) {
        cell_add_part(line, part.data, part.length);
        value_flush(line, stream);
        strbuf_resize(&part, 0);
        value_add_json(&part, &value, move);
    }
    strbuf_putc(line, '"');
}

void value_write_cell(struct strbuf *line, FILE *stream, struct json_span value,
                      const struct out_move *move)
{
    enum json_kind kind = json_span_kind(value);
    if (kind == JSON_STRING) {
        AUTO(strbuf_free) struct strbuf text = text_of(value, move);
        cell_add_text(line, text.data, text.length);
    } else if (kind == JSON_LIST || kind == JSON_OBJECT) {
        write_json_cell(line, stream, value, move);
    } else if (kind != JSON_NULL) {
        strbuf_add(line, value.start, json_span_length(value));
    }
    if (line->length >= PART_BYTES)
        value_flush(line, stream);
}
