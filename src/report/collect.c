#include "report/collect.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <strings.h>
#include <xxhash.h>

#include "base/show.h"
#include "input/result.h"
#include "os/file.h"
#include "report/batch_rows.h"
#include "report/grid.h"
#include "report/keyed_json.h"
#include "report/value.h"
#include "store/names.h"
#include "store/streams.h"

enum { MAX_KEY_BYTES = 100 };

struct split {
    char *key, *csv_path, *json_path;
    struct grid *grid;
    struct keyed *keyed;
    size_t task; /* whose record is open in `keyed`, or SIZE_MAX */
};

struct collector {
    const struct view *view;
    struct grid *grid;
    struct keyed *keyed;
    struct split *splits;
    size_t split_count;
    struct map split_index;
    struct batch_rows *batch_rows; /* NULL until a batch is met */
    struct strvec unowned;         /* rows of batches, for NAME.json */
    size_t unreadable;
    char *first_problem;
};

static void collector_free(struct collector *collector)
{
    for (size_t i = 0; i < collector->split_count; i++) {
        grid_free(&collector->splits[i].grid);
        free(collector->splits[i].key);
        keyed_free(&collector->splits[i].keyed);
        free(collector->splits[i].csv_path);
        free(collector->splits[i].json_path);
    }
    free(collector->splits);
    map_free(&collector->split_index);
    grid_free(&collector->grid);
    keyed_free(&collector->keyed);
    batch_rows_free(&collector->batch_rows);
    strvec_free(&collector->unowned);
    free(collector->first_problem);
}

static bool differs_only_in_case(const struct collector *collector, const char *key)
{
    for (size_t i = 0; i < collector->split_count; i++)
        if (strcasecmp(collector->splits[i].key, key) == 0)
            return true;
    return false;
}

/* The stem of the table for one key. A key is data: it becomes one component of a name, which no
 * other key or campaign shares. */
char *collect_split_stem(const struct ledger *ledger, const char *key, bool with_hash)
{
    AUTO(strbuf_free) struct strbuf name = {0};
    const char *at = key;
    strbuf_printf(&name, "%s.", ledger_name(ledger));
    for (size_t limit = name.length + MAX_KEY_BYTES; *at && name.length < limit; at++) {
        bool plain = isalnum((unsigned char)*at) || *at == '_' || *at == '-';
        strbuf_printf(&name, plain ? "%c" : "%%%02X", (unsigned char)*at);
    }
    if (*at || with_hash || rundir_journals_hash(ledger_dir(ledger), name.data))
        strbuf_printf(&name, "~%016" PRIx64, (uint64_t)XXH3_64bits(key, strlen(key)));
    return path_join(ledger_dir(ledger), name.data);
}

static struct split *find_split(struct collector *collector, const char *key, struct error *err)
{
    uint32_t index = map_get(&collector->split_index, key);
    if (index < collector->split_count)
        return &collector->splits[index];
    if (collector->split_count == COLLECT_MAX_SPLITS) {
        error_write_what(err, "the results of '%s' have more than %d top-level keys",
                         ledger_name(collector->view->ledger), COLLECT_MAX_SPLITS);
        error_hint(err, "leave out --split, which writes a table for each");
        return NULL;
    }
    const struct ledger *ledger = collector->view->ledger;
    bool with_hash = differs_only_in_case(collector, key) && names_ignore_case(ledger);
    AUTO(str_free) char *stem = collect_split_stem(ledger, key, with_hash);
    struct split *split = ARRAY_PUSH(collector->splits, collector->split_count);
    *split = (struct split){str_dup(key), str_printf("%s.csv", stem), str_printf("%s.json", stem),
                            .task = SIZE_MAX};
    map_add(&collector->split_index, split->key, (uint32_t)collector->split_count - 1);
    bool is_open = (split->grid = grid_open(collector->view, split->csv_path, NULL, key, err)) &&
                   (split->keyed = keyed_open_own(split->json_path, &collector->view->tasks, err));
    return is_open ? split : NULL;
}

static void end_split_record(struct split *split)
{
    if (split->task != SIZE_MAX)
        keyed_end_record(split->keyed);
}

/* Where the result is a list of rows, a key's record is the list of its values in them. */
static bool add_splits(struct collector *collector, size_t task, struct json_span row, bool is_list,
                       const struct out_move *move, struct error *err)
{
    if (json_span_kind(row) != JSON_OBJECT)
        return true;
    for (struct json_item member = {0}; json_span_next(row, &member);) {
        AUTO(strbuf_free) struct strbuf key = {0};
        value_add_key(&key, member.key, move);
        struct split *split = find_split(collector, strbuf_text(&key), err);
        if (!split)
            return false;
        if (split->task != task || !is_list) {
            end_split_record(split);
            keyed_begin_record(split->keyed, split->task = task, is_list);
        }
        keyed_add_row(split->keyed, member.value, move);
        struct rows rows = rows_of(member.value);
        for (struct json_span part; rows_next(&rows, &part);)
            grid_add(split->grid, task, part, move);
    }
    return true;
}

/* A result's text: in memory if the journal holds it, and otherwise in its file. */
struct result_text {
    struct strbuf held;
    struct mapping file;
};

static void source_free(struct result_text *source)
{
    strbuf_free(&source->held);
    mapping_close(&source->file);
}

static struct result *open_result(const struct view *view, const struct task_view *task_view,
                                  struct result_text *source, struct error *err)
{
    const struct attempt *last = task_view->last;
    enum stream_kind which = last->has_result ? STREAM_RESULT : STREAM_STDOUT;
    if (!last->has_result && !view->result_is_stdout) {
        error_write_what(err, "it ran without --collect");
        return NULL;
    }
    if (!(last->has_result ? last->result_in_file : last->stdout_in_file)) {
        if (!streams_tail(view->ledger, task_view->history, last, which, SIZE_MAX, &source->held,
                          err))
            return NULL;
        return result_open(view->collect, view->collect_columns, strbuf_text(&source->held),
                           source->held.length, err);
    }
    AUTO(place_free) struct place place = outputs_place(view->ledger, task_view->id, last->n);
    if (outputs_map_stream(&place, which, RESULT_MAX_BYTES, &source->file, err))
        return result_open(view->collect, view->collect_columns, source->file.text,
                           source->file.length, err);
    if (err->code == EFBIG)
        result_too_large(err);
    return NULL;
}

static struct json_span span_of(const char *text)
{
    return (struct json_span){text, strchr(text, '\0')};
}

static void add_unowned(struct collector *collector, size_t task, const char *row,
                        const struct out_move *move)
{
    struct strbuf moved = {0};
    grid_add_unowned(collector->grid, task, span_of(row), move);
    for (struct json_span rest = span_of(row); value_add_json(&moved, &rest, move);)
        continue;
    strvec_take(&collector->unowned, strbuf_take(&moved));
}

/* `result` is its batch's, or NULL if that has been dealt out. */
static bool add_member(struct collector *collector, size_t task, struct result *result, bool split,
                       struct error *err)
{
    struct task_view task_view = view_task(collector->view, task);
    AUTO(out_move_free) struct out_move move = value_move_of(collector->view->ledger, &task_view);
    AUTO(strvec_free) struct strvec others = {0};
    collector->batch_rows = collector->batch_rows ?: batch_rows_new(collector->view);
    if (result)
        batch_rows_deal(collector->batch_rows, task, result, &others);
    for (size_t i = 0; i < others.count; i++)
        add_unowned(collector, task, others.items[i], &move);
    AUTO(strvec_free) struct strvec rows = batch_rows_take(collector->batch_rows, task);
    keyed_begin_record(collector->keyed, task, rows.count != 1);
    for (size_t i = 0; i < rows.count; i++) {
        struct json_span row = span_of(rows.items[i]);
        keyed_add_row(collector->keyed, row, &move);
        grid_add(collector->grid, task, row, &move);
        if (split && !add_splits(collector, task, row, rows.count != 1, &move, err))
            return false;
    }
    keyed_end_record(collector->keyed);
    return true;
}

static void add_unowned_record(struct collector *collector)
{
    keyed_begin_unowned(collector->keyed);
    for (size_t i = 0; i < collector->unowned.count; i++)
        keyed_add_row(collector->keyed, span_of(collector->unowned.items[i]), NULL);
    keyed_end_record(collector->keyed);
}

static bool add_task(struct collector *collector, size_t task, bool split, struct error *err)
{
    struct task_view task_view = view_task(collector->view, task);
    if (task_view.status != STATUS_OK || !task_view.last)
        return true;
    if (collector->batch_rows && batch_rows_has(collector->batch_rows, task))
        return add_member(collector, task, NULL, split, err);
    AUTO(source_free) struct result_text source = {0};
    AUTO(error_clear) struct error why = {0};
    AUTO(result_close)
    struct result *result = open_result(collector->view, &task_view, &source, &why);
    if (!result) {
        if (!collector->unreadable++)
            collector->first_problem = str_printf("'%s': %s", task_view.id, why.what);
        return true;
    }
    if (attempt_batch(task_view.last).count)
        return add_member(collector, task, result, split, err);
    AUTO(out_move_free) struct out_move move = value_move_of(collector->view->ledger, &task_view);
    keyed_begin_record(collector->keyed, task, result_is_list(result));
    for (struct json_span row; result_next(result, &row);) {
        keyed_add_row(collector->keyed, row, &move);
        grid_add(collector->grid, task, row, &move);
        if (split && !add_splits(collector, task, row, result_is_list(result), &move, err))
            return false;
    }
    keyed_end_record(collector->keyed);
    return true;
}

static bool commit_splits(struct collector *collector, struct merged *merged, struct error *err)
{
    for (struct split *s = collector->splits; s != collector->splits + collector->split_count;
         s++) {
        end_split_record(s);
        if (!grid_commit(s->grid, &merged->warnings, err) || !keyed_commit(s->keyed, err))
            return false;
        strvec_push(&merged->paths, s->csv_path);
        strvec_push(&merged->paths, s->json_path);
    }
    return true;
}

bool collect_write(const struct view *view, bool split, struct merged *merged, struct error *err)
{
    AUTO(str_free) char *csv = table_path(view->ledger, ".csv");
    AUTO(str_free) char *json = table_path(view->ledger, ".json");
    AUTO(str_free) char *jsonl = table_path(view->ledger, ".jsonl");
    AUTO(collector_free) struct collector collector = {.view = view};
    if (!(collector.grid = grid_open(view, csv, jsonl, NULL, err)) ||
        !(collector.keyed = keyed_open(view->ledger, &view->tasks, err)))
        return false;
    for (size_t task = 0; task < view->tasks.count; task++)
        if (!add_task(&collector, task, split, err))
            return false;
    if (collector.unowned.count)
        add_unowned_record(&collector);
    if (!keyed_keep_others(collector.keyed, NULL, NULL, &merged->warnings, err) ||
        !grid_commit(collector.grid, &merged->warnings, err) || !keyed_commit(collector.keyed, err))
        return false;
    strvec_push(&merged->paths, csv);
    strvec_push(&merged->paths, json);
    strvec_push(&merged->paths, jsonl);
    if (collector.unreadable)
        strvec_take(&merged->warnings,
                    str_printf("'%s' lacks the result%s of %s finished task%s; the first is %s",
                               csv, plural((int64_t)collector.unreadable),
                               show_count((int64_t)collector.unreadable).text,
                               plural((int64_t)collector.unreadable), collector.first_problem));
    return commit_splits(&collector, merged, err);
}
