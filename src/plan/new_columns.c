#include "plan/new_columns.h"

#include "base/show.h"
#include "base/text.h"
#include "command/placeholder.h"
#include "plan/row_check.h"
#include "plan/stale.h"
#include "store/task_file.h"

/* The columns of an earlier run's table, as positions among today's. */
struct earlier_columns {
    int *at;
    size_t count;
};

static void earlier_columns_free(struct earlier_columns *columns)
{
    free(columns->at);
}

static size_t table_width(const struct job_def *def)
{
    return def->tasks.columns.count - def->spec->vary.count;
}

/* False if one is gone, or if they are just today's. */
static bool read_columns(const struct job_def *def, const struct ledger *ledger,
                         const struct header *header, struct earlier_columns *columns)
{
    AUTO(arena_free) struct arena arena = {0};
    struct task_file_head head = {0};
    bool has_moved = false;
    if (!header || !task_file_is_digest(header->tasks) ||
        !task_file_read_head(ledger, header->tasks, &head, &arena))
        return false;
    for (size_t i = 0; i < head.columns.count; i++) {
        int at = task_find_column(&def->tasks.columns, head.columns.items[i]);
        if (at < 0)
            return false;
        if ((size_t)at >= table_width(def))
            continue;
        has_moved |= (size_t)at != columns->count;
        *ARRAY_PUSH(columns->at, columns->count) = at;
    }
    return columns->count && (has_moved || columns->count < table_width(def));
}

/* What --vary has added to the id: ",NAME=VALUE" for each name. */
static const char *vary_suffix(const struct job_def *def, const struct task *row)
{
    const struct strvec *names = &def->tasks.columns;
    size_t length = 0, whole = strlen(row->id);
    for (size_t i = table_width(def); i < names->count; i++)
        length += strlen(names->items[i]) + strlen(row->cells[i]) + 2;
    return row->id + whole - MIN(length, whole);
}

/* The id that the row had, as input/table.c makes it. Returns whether a template gives the same,
 * which leaves a cell's commas as they are. */
static bool add_earlier_id(struct strbuf *id, const struct job_def *def, const struct task *row,
                           const struct earlier_columns *columns)
{
    bool is_plain = true;
    for (size_t i = 0; i < columns->count; i++) {
        strbuf_puts(id, i ? "," : "");
        for (const char *at = row->cells[columns->at[i]]; *at; at++) {
            bool is_escaped = *at == ',' && columns->count > 1;
            strbuf_puts(id, is_escaped ? "%2C" : (char[]){*at, '\0'});
            is_plain &= !is_escaped;
        }
    }
    strbuf_puts(id, vary_suffix(def, row));
    return is_plain;
}

static char *id_template(const struct strvec *names, const struct earlier_columns *columns)
{
    AUTO(strbuf_free) struct strbuf template = {0};
    struct strbuf quoted = {0};
    for (size_t i = 0; i < columns->count; i++) {
        const char *name = names->items[columns->at[i]];
        struct placeholder found = {0};
        placeholder_find(name, &(struct template_options){.columns = names}, &found);
        strbuf_printf(&template, "%s{%s%s}", i ? "," : "", found.kind == PLACE_COLUMN ? "" : "col.",
                      name);
    }
    text_add_quoted(&quoted, template.data);
    return strbuf_take(&quoted);
}

static bool is_unlisted_result(const struct job_def *def, const struct history *history)
{
    return history_succeeded(history) && !history->withdrawn &&
           !tasklist_find(&def->tasks, history->id);
}

static bool check_rows(const struct job_def *def, const struct ledger *ledger,
                       const struct earlier_columns *columns, struct error *err)
{
    struct redo_cost cost = {0};
    bool has_template = true;
    for (const struct task *row = def->tasks.items; row < def->tasks.items + def->tasks.count;
         row++) {
        AUTO(strbuf_free) struct strbuf id = {0};
        bool is_plain = add_earlier_id(&id, def, row, columns);
        const struct history *earlier = ledger_find(ledger, strbuf_text(&id));
        if (!is_unlisted_result(def, earlier) || history_succeeded(ledger_find(ledger, row->id)))
            continue;
        redo_cost_add(&cost, earlier->last);
        has_template &= is_plain;
    }
    if (stale_is_redone_unasked(STALE_SHARED, &cost))
        return true;
    AUTO(str_free) char *template = id_template(&def->tasks.columns, columns);
    error_note(err, "running them again would take %s of core time%s",
               show_seconds(cost.core_s).text, cost.needs_gpu ? ", and a GPU" : "");
    error_note(err, "nothing was started");
    error_hint(err, "to keep their results, %s%s;\nto run them again, add --rerun-stale",
               has_template ? "add --id " : "put the columns back as they were",
               has_template ? template : "");
    return error_set(err, "a new or moved column in '%s' changes the id of %s finished task%s",
                     def->spec->table, show_count((int64_t)cost.count).text,
                     plural((int64_t)cost.count));
}

bool new_columns_check(const struct job_def *def, const struct ledger *ledger, struct error *err)
{
    const struct spec *spec = def->spec;
    if (!spec->table || spec->id || spec->rerun || spec->rerun_stale || row_is_taken_whole(spec))
        return true;
    AUTO(map_free) struct map lists = {0};
    for (uint32_t i = 0; i < ledger_count(ledger); i++) {
        const struct history *history = ledger_at(ledger, i);
        const struct header *header = is_unlisted_result(def, history)
                                          ? ledger_header(ledger, history->last->origin->run_number)
                                          : NULL;
        AUTO(earlier_columns_free) struct earlier_columns columns = {0};
        if (header && header->tasks && map_add(&lists, header->tasks, i) == i &&
            read_columns(def, ledger, header, &columns) && !check_rows(def, ledger, &columns, err))
            return false;
    }
    return true;
}
