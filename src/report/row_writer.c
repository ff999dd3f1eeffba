#include "report/row_writer.h"

#include "base/emit.h"
#include "base/text.h"
#include "os/atomic_file.h"
#include "os/file.h"
#include "report/cell.h"
#include "report/replace.h"

struct row_writer {
    struct atomic_file csv, jsonl; /* the second has no stream if it is not wanted */
    struct strbuf csv_line, jsonl_line;
    struct strvec keys; /* what precedes each column's value in JSON */
    size_t column;
};

struct row_writer *row_writer_open(const char *csv_path, const char *jsonl_path,
                                   const struct strvec *titles, struct error *err)
{
    AUTO(row_writer_free) struct row_writer *writer = xcalloc(1, sizeof *writer);
    if (!atomic_file_open(&writer->csv, csv_path, err) ||
        (jsonl_path && !atomic_file_open(&writer->jsonl, jsonl_path, err)))
        return NULL;
    for (size_t i = 0; i < titles->count; i++) {
        const char *title = titles->items[i];
        cell_add_text(&writer->csv_line, title, strlen(title));
        strbuf_putc(&writer->csv_line, i + 1 < titles->count ? ',' : '\n');
        struct strbuf key = {0};
        strbuf_putc(&key, i ? ',' : '{');
        value_add_string(&key, title, strlen(title));
        strbuf_putc(&key, ':');
        strvec_take(&writer->keys, strbuf_take(&key));
    }
    value_flush(&writer->csv_line, writer->csv.stream);
    return STEAL(writer);
}

/* Writes the column's key; false if no JSON is wanted. */
static bool begin_member(struct row_writer *writer)
{
    if (writer->jsonl.stream)
        strbuf_puts(&writer->jsonl_line, writer->keys.items[writer->column]);
    return writer->jsonl.stream;
}

static void end_column(struct row_writer *writer)
{
    writer->column = (writer->column + 1) % writer->keys.count;
    strbuf_putc(&writer->csv_line, writer->column ? ',' : '\n');
    if (writer->column)
        return;
    value_flush(&writer->csv_line, writer->csv.stream);
    if (writer->jsonl.stream) {
        strbuf_puts(&writer->jsonl_line, "}\n");
        value_flush(&writer->jsonl_line, writer->jsonl.stream);
    }
}

void row_writer_id(struct row_writer *writer, const char *id)
{
    cell_add_name(&writer->csv_line, id, false);
    if (begin_member(writer)) {
        AUTO(strbuf_free) struct strbuf escaped = {0};
        text_add_escaped(&escaped, id, strlen(id));
        emit_quoted(&writer->jsonl_line, strbuf_text(&escaped), escaped.length);
    }
    end_column(writer);
}

void row_writer_text(struct row_writer *writer, const char *text, size_t length)
{
    if (!text) {
        row_writer_value(writer, (struct json_span){0}, NULL);
        return;
    }
    cell_add_text(&writer->csv_line, text, length);
    if (begin_member(writer))
        value_add_string(&writer->jsonl_line, text, length);
    end_column(writer);
}

void row_writer_value(struct row_writer *writer, struct json_span value,
                      const struct out_move *move)
{
    value_write_cell(&writer->csv_line, writer->csv.stream, value, move);
    if (begin_member(writer))
        value_write_json(&writer->jsonl_line, writer->jsonl.stream, value, move);
    end_column(writer);
}

bool row_writer_commit(struct row_writer *writer, const struct ledger *ledger,
                       struct strvec *warnings, struct error *err)
{
    return replace_table(ledger, &writer->csv, warnings, err) &&
           (!writer->jsonl.stream || replace_table(ledger, &writer->jsonl, warnings, err));
}

void row_writer_free(struct row_writer **variable)
{
    struct row_writer *writer = STEAL(*variable);
    if (!writer)
        return;
    atomic_file_discard(&writer->csv);
    atomic_file_discard(&writer->jsonl);
    strbuf_free(&writer->csv_line);
    strbuf_free(&writer->jsonl_line);
    strvec_free(&writer->keys);
    free(writer);
}
