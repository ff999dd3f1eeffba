#include "report/orphans.h"

#include <errno.h>
#include <unistd.h>

#include "report/collect.h"
#include "report/keyed_json.h"
#include "report/keyed_mark.h"
#include "report/replace.h"
#include "report/value.h"

static const char why_moved[] = "was left by an earlier campaign of this name";

/* Notes the keys that `merge --split` would have made tables for. */
static void add_keys(void *context, struct json_span record)
{
    struct strvec *keys = context;
    if (json_span_kind(record) == JSON_LIST)
        for (struct json_item row = {0}; json_span_next(record, &row);)
            if (json_span_kind(row.value) == JSON_OBJECT)
                add_keys(keys, row.value);
    if (json_span_kind(record) != JSON_OBJECT)
        return;
    for (struct json_item member = {0};
         keys->count < COLLECT_MAX_SPLITS && json_span_next(record, &member);) {
        AUTO(strbuf_free) struct strbuf key = {0};
        value_add_key(&key, member.key, NULL);
        if (!strvec_has(keys, strbuf_text(&key)))
            strvec_push(keys, strbuf_text(&key));
    }
}

static bool is_table(const char *path, enum derived_kind kind)
{
    AUTO(error_clear) struct error ignored = {0};
    return access(path, F_OK) == 0 && replace_check(path, kind, &ignored);
}

static bool move_splits_aside(const struct ledger *ledger, const struct strvec *keys,
                              struct strvec *warnings, struct error *err)
{
    for (size_t i = 0; i < 2 * keys->count; i++) {
        AUTO(str_free) char *stem = collect_split_stem(ledger, keys->items[i / 2], i % 2);
        AUTO(str_free) char *csv = str_printf("%s.csv", stem);
        AUTO(str_free) char *json = str_printf("%s.json", stem);
        if ((is_table(csv, DERIVED_CSV) && !replace_move_aside(csv, why_moved, warnings, err)) ||
            (keyed_has_mark(json) && !replace_move_aside(json, why_moved, warnings, err)))
            return false;
    }
    return true;
}

/* snug writes NAME.json last, so a table that is newer than that was edited, and is kept. */
static bool clear_table(const char *path, enum derived_kind kind, const struct stat *json,
                        bool may_remove, struct strvec *warnings, struct error *err)
{
    struct stat st;
    if (!is_table(path, kind) || lstat(path, &st) != 0)
        return true;
    if (!may_remove || task_mtime_ns(&st) > task_mtime_ns(json))
        return replace_move_aside(path, why_moved, warnings, err);
    return unlink(path) == 0 || errno == ENOENT || error_errno(err, "cannot remove '%s'", path);
}

bool orphans_clear(const struct ledger *ledger, bool collects, struct strvec *warnings,
                   struct error *err)
{
    AUTO(str_free) char *json = table_path(ledger, ".json");
    AUTO(str_free) char *csv = table_path(ledger, ".csv");
    AUTO(str_free) char *jsonl = table_path(ledger, ".jsonl");
    struct stat st;
    /* Another shard may have begun, and written these, since the ledger was read. */
    if (ledger_latest(ledger) || lstat(json, &st) != 0 || !replace_finds_orphans(ledger) ||
        (!collects && !keyed_has_mark(json) && !is_table(csv, DERIVED_CSV)) ||
        rundir_journals_hash(ledger_dir(ledger), ledger_name(ledger)))
        return true;
    bool may_remove = collects && replace_is_in_run_status(ledger);
    AUTO(strvec_free) struct strvec keys = {0};
    AUTO(keyed_free)
    struct keyed *keyed = keyed_open(ledger, &(struct tasklist){0}, err);
    if (!keyed || !keyed_keep_others(keyed, add_keys, &keys, warnings, err) ||
        !move_splits_aside(ledger, &keys, warnings, err) ||
        (!may_remove && !replace_move_aside(json, why_moved, warnings, err)))
        return false;
    if (keyed_is_empty(keyed) && unlink(json) != 0 && errno != ENOENT)
        return error_errno(err, "cannot remove '%s'", json);
    return (keyed_is_empty(keyed) || keyed_commit(keyed, err)) &&
           clear_table(csv, DERIVED_CSV, &st, may_remove, warnings, err) &&
           clear_table(jsonl, DERIVED_JSONL, &st, may_remove, warnings, err);
}
