#include "report/past_records.h"

#include <unistd.h>

#include "os/file.h"
#include "report/cell.h"
#include "report/table_path.h"

struct past_records {
    const struct ledger *ledger;
    bool is_read;
    bool keeps_failed; /* the tables are those of release 0.1.0, which wrote no NAME.jsonl */
    struct map ok_ids; /* as NAME.csv spells them */
    struct arena arena;
};

struct past_records *past_records_new(const struct ledger *ledger)
{
    struct past_records *past = xmalloc(sizeof *past);
    *past = (struct past_records){.ledger = ledger};
    return past;
}

void past_records_free(struct past_records **variable)
{
    struct past_records *past = STEAL(*variable);
    if (!past)
        return;
    map_free(&past->ok_ids);
    arena_free(&past->arena);
    free(past);
}

/* Appends the next row of a CSV file: a line, or several while a quote is open. */
static bool read_row(FILE *file, struct strbuf *row)
{
    AUTO(str_free) char *line = NULL;
    bool is_quoted = false;
    size_t room = 0;
    for (ssize_t length; (length = getline(&line, &room, file)) > 0;) {
        strbuf_add(row, line, (size_t)length);
        for (ssize_t i = 0; i < length; i++)
            is_quoted ^= line[i] == '"';
        if (!is_quoted)
            break;
    }
    return row->length > 0;
}

/* How long a row's first cell is as written, with any quotes. */
static size_t first_cell_length(const char *row)
{
    size_t length = 0;
    for (bool is_quoted = false; row[length] && (is_quoted || row[length] != ','); length++)
        is_quoted ^= row[length] == '"';
    return length;
}

static void read_tables(struct past_records *past)
{
    AUTO(str_free) char *csv = table_path(past->ledger, ".csv");
    AUTO(str_free) char *jsonl = table_path(past->ledger, ".jsonl");
    AUTO(stream_close) FILE *file = file_open_own(csv);
    past->is_read = true;
    past->keeps_failed = file && access(jsonl, F_OK) != 0;
    for (AUTO(strbuf_free) struct strbuf row = {0}; file && read_row(file, &row);
         strbuf_resize(&row, 0)) {
        size_t length = first_cell_length(row.data);
        if (str_starts(row.data + length, ",ok,") || str_equal(row.data + length, ",ok\n"))
            map_add(&past->ok_ids, arena_ndup(&past->arena, row.data, length), 0);
    }
}

static bool ever_succeeded(const struct history *history)
{
    for (const struct attempt *attempt = history ? history->last : NULL; attempt;
         attempt = attempt->previous)
        if (attempt->status == STATUS_OK)
            return true;
    return false;
}

bool past_records_is_ours(struct past_records *past, const char *id)
{
    const struct history *history = ledger_find(past->ledger, id);
    /* A task that is ok and has no new record had no result to collect before either. */
    if (ledger_latest(past->ledger) && (!ever_succeeded(history) || history->status == STATUS_OK))
        return false;
    if (!past->is_read)
        read_tables(past);
    AUTO(strbuf_free) struct strbuf cell = {0};
    cell_add_name(&cell, id, false);
    return (history && past->keeps_failed) ||
           map_get(&past->ok_ids, strbuf_text(&cell)) != MAP_MISSING;
}
