#include "plan/recorded.h"

#include "command/task_ids.h"
#include "input/list.h"
#include "os/file.h"
#include "os/fingerprint.h"
#include "settings/spec_json.h"

void recorded_spec(const struct header *header, struct spec *spec)
{
    AUTO(json_free) struct json *settings = header ? json_try_parse(header->settings) : NULL;
    AUTO(error_clear) struct error ignored = {0};
    if (settings)
        spec_json_read(settings, spec, &ignored);
}

/* A project that holds its run directory may have been moved or copied with it. */
char *recorded_work_dir(const struct ledger *ledger)
{
    const struct header *then = ledger_latest(ledger);
    if (ledger_started_here(ledger))
        return str_dup(".");
    char *run_dir = realpath(ledger_dir(ledger), NULL);
    const char *within =
        str_starts(then->run_dir, then->cwd) ? then->run_dir + strlen(then->cwd) : "?";
    if (run_dir && (!*within || *within == '/') && str_ends(run_dir, within) &&
        !str_equal(run_dir, within)) {
        run_dir[strlen(run_dir) - strlen(within)] = '\0';
        return run_dir;
    }
    free(run_dir);
    return str_dup(then->cwd);
}

char *recorded_work_dir_absolute(const struct ledger *ledger)
{
    AUTO(str_free) char *dir = recorded_work_dir(ledger);
    return realpath(dir, NULL) ?: STEAL(dir);
}

bool recorded_rows_now(const struct ledger *ledger, const struct spec *spec, const char *work_dir,
                       struct tasklist *rows)
{
    if (!spec->table || str_equal(spec->table, "-") || str_starts(spec->table, "/dev/"))
        return false;
    struct dependency table = {spec->table, .print.size_bytes = -1};
    const struct dep_list *known = &ledger_latest(ledger)->known_files;
    for (size_t i = 0; i < known->count; i++)
        if (str_equal(known->items[i].path, spec->table))
            table = known->items[i];
    struct fingerprinter *fingerprinter = fingerprinter_new(work_dir, ledger_dir(ledger), true);
    enum file_state state = fingerprint_compare(fingerprinter, &table);
    fingerprinter_free(fingerprinter);
    /* Rows that the run left out may have changed before it. */
    bool left_some_out = spec->only.count || spec->shard.count > 1;
    if (state == FILE_MISSING || (state < FILE_MISSING && !left_some_out))
        return false;

    AUTO(str_free) char *path = path_join(work_dir, spec->table);
    AUTO(error_clear) struct error ignored = {0};
    struct spec here = *spec;
    here.table = path;
    if (list_tasks(&here, NULL, rows, &ignored) && task_ids_apply(spec, rows, &ignored))
        return state > FILE_MISSING;
    tasklist_free(rows);
    return false;
}
