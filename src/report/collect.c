#include "report/collect.h"

#include <ctype.h>
#include <inttypes.h>
#include <xxhash.h>

#include "base/show.h"
#include "input/result.h"
#include "report/grid.h"
#include "report/keyed.h"

enum { MAX_SPLITS = 500, MAX_KEY_BYTES = 100 };

struct split {
    char *key, *path;
    struct grid *grid;
};

struct collector {
    const struct view *view;
    struct grid *grid;
    struct keyed keyed;
    struct split *splits;
    size_t split_count;
    struct map split_index;
    struct strbuf text;
    size_t unreadable;
    char *first_problem;
};

static void collector_free(struct collector *collector)
{
    for (size_t i = 0; i < collector->split_count; i++) {
        grid_free(&collector->splits[i].grid);
        free(collector->splits[i].key);
        free(collector->splits[i].path);
    }
    free(collector->splits);
    map_free(&collector->split_index);
    grid_free(&collector->grid);
    keyed_free(&collector->keyed);
    strbuf_free(&collector->text);
    free(collector->first_problem);
}

char *collect_path(const struct ledger *ledger, const char *suffix)
{
    AUTO(str_free) char *name = str_printf("%s%s", ledger->name, suffix);
    return path_join(ledger->dir, name);
}

/* A key is data: it becomes one component of a name, which no other key shares. */
static char *split_path(const struct ledger *ledger, const char *key)
{
    AUTO(strbuf_free) struct strbuf suffix = {0};
    strbuf_putc(&suffix, '.');
    for (const char *at = key; *at; at++) {
        if (suffix.length > MAX_KEY_BYTES) {
            strbuf_printf(&suffix, "~%016" PRIx64, (uint64_t)XXH3_64bits(key, strlen(key)));
            break;
        }
        bool plain = isalnum((unsigned char)*at) || *at == '_' || *at == '-';
        strbuf_printf(&suffix, plain ? "%c" : "%%%02X", (unsigned char)*at);
    }
    strbuf_puts(&suffix, ".csv");
    return collect_path(ledger, suffix.data);
}

static struct grid *split_grid(struct collector *collector, const char *key, struct error *err)
{
    uint32_t index = map_get(&collector->split_index, key);
    if (index != MAP_MISSING)
        return collector->splits[index].grid;
    if (collector->split_count == MAX_SPLITS) {
        error_write_what(err, "the results of '%s' have more than %d top-level keys",
                         collector->view->ledger->name, MAX_SPLITS);
        error_hint(err, "leave out --split, which writes a table for each");
        return NULL;
    }
    struct split *split = ARRAY_PUSH(collector->splits, collector->split_count);
    split->key = str_dup(key);
    split->path = split_path(collector->view->ledger, key);
    split->grid = grid_open(collector->view, split->path, key, err);
    map_add(&collector->split_index, split->key, (uint32_t)collector->split_count - 1);
    return split->grid;
}

static bool add_splits(struct collector *collector, size_t task, const struct json *value,
                       struct error *err)
{
    struct rows rows = result_rows(value);
    for (size_t i = 0; i < rows.count; i++) {
        for (struct json_member m = {0}; json_next(result_row(rows, i), &m);) {
            struct grid *grid = split_grid(collector, m.key, err);
            if (!grid)
                return false;
            grid_add(grid, task, m.value, false);
        }
    }
    return true;
}

static bool gather(void *context, const char *bytes, size_t length)
{
    struct strbuf *text = context;
    strbuf_add(text, bytes, length);
    return text->length <= RESULT_MAX_BYTES;
}

static bool read_result(struct collector *collector, const struct standing *standing,
                        struct result *result, struct error *err)
{
    const struct view *view = collector->view;
    struct strbuf *text = &collector->text;
    bool own_stream = standing->last->has_result;
    if (!own_stream && !view->result_is_stdout)
        return error_set(err, "it ran without --collect");
    strbuf_reserve(text, 1);
    strbuf_resize(text, 0);
    if (!ledger_stream(view->ledger, standing->history, standing->last,
                       own_stream ? STREAM_RESULT : STREAM_STDOUT, gather, text, err))
        return !err->what && result_too_large(err);
    AUTO(str_free) char *errors = NULL;
    /* No piece may reach the tables if a later one is bad. */
    return result_parse(view->collect, view->collect_columns, text->data, text->length, result,
                        err) &&
           (!result->more ||
            result_check(view->collect, view->collect_columns, text, &errors, err));
}

static bool add_task(struct collector *collector, size_t task, bool split, struct error *err)
{
    struct standing standing = view_standing(collector->view, task);
    if (standing.status != STATUS_OK || !standing.last)
        return true;
    AUTO(result_free) struct result result = {0};
    AUTO(error_clear) struct error why = {0};
    if (!read_result(collector, &standing, &result, &why)) {
        if (!collector->unreadable++)
            collector->first_problem = str_printf("'%s': %s", standing.id, why.what);
        return true;
    }
    do {
        keyed_add(&collector->keyed, task, result.value, result.more);
        grid_add(collector->grid, task, result.value, true);
        if (split && !add_splits(collector, task, result.value, err))
            return false;
        if (!result.more)
            return true;
    } while (result_next(&result, err));
    return false;
}

static bool commit_splits(struct collector *collector, struct merged *merged, struct error *err)
{
    for (struct split *s = collector->splits; s != collector->splits + collector->split_count;
         s++) {
        if (!grid_commit(s->grid, &merged->warnings, err))
            return false;
        strvec_push(&merged->paths, s->path);
    }
    return true;
}

bool collect_write(const struct view *view, bool split, struct merged *merged, struct error *err)
{
    AUTO(str_free) char *csv = collect_path(view->ledger, ".csv");
    AUTO(str_free) char *json = collect_path(view->ledger, ".json");
    AUTO(collector_free) struct collector collector = {.view = view};
    collector.grid = grid_open(view, csv, "result", err);
    if (!collector.grid || !keyed_open(&collector.keyed, json, &view->tasks, err))
        return false;
    for (size_t task = 0; task < view->tasks.count; task++)
        if (!add_task(&collector, task, split, err))
            return false;
    if (!grid_commit(collector.grid, &merged->warnings, err) ||
        !keyed_commit(&collector.keyed, &merged->warnings, err))
        return false;
    strvec_push(&merged->paths, csv);
    strvec_push(&merged->paths, json);
    if (collector.unreadable)
        strvec_take(&merged->warnings,
                    str_printf("'%s' lacks the result%s of %s finished task%s; the first is %s",
                               csv, plural((int64_t)collector.unreadable),
                               show_count((int64_t)collector.unreadable).text,
                               plural((int64_t)collector.unreadable), collector.first_problem));
    return commit_splits(&collector, merged, err);
}
