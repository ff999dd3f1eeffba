#include "report/tables.h"

#include "os/atomic_file.h"
#include "os/file.h"
#include "plan/recorded.h"
#include "report/collect.h"
#include "report/records.h"
#include "report/replace.h"
#include "report/table_stamp.h"

enum { MAX_ROUNDS = 8 };

struct merger {
    const char *dir, *name;
    bool split;
    bool results_are_fresh;
    struct views views;
};

void merged_free(struct merged *merged)
{
    strvec_free(&merged->paths);
    strvec_free(&merged->warnings);
    *merged = (struct merged){0};
}

void tables_revalidate(const struct ledger *ledger)
{
    static const char *const folders[] = {"/..", "", "/journal", "/tasks"};
    for (size_t i = 0;
         ledger_latest(ledger) && ledger_latest(ledger)->shard.count > 1 && i < ARRAY_LEN(folders);
         i++) {
        AUTO(str_free) char *path = table_path(ledger, folders[i]);
        file_revalidate_dir(path);
    }
}

static bool catch_up(struct merger *merger, struct error *err)
{
    AUTO(strvec_free) struct strvec names = {0};
    for (size_t i = 0; i < merger->views.count; i++)
        tables_revalidate(merger->views.items[i].ledger);
    return rundir_campaigns(merger->dir, &names, NULL, err) &&
           views_catch_up(&merger->views, merger->dir, &names, err);
}

static size_t count_stopped_runs(const struct views *views)
{
    size_t stopped = 0;
    for (size_t i = 0; i < views->count; i++)
        for (size_t k = 0; k < ledger_run_count(views->items[i].ledger); k++)
            stopped += ledger_run_at(views->items[i].ledger, k)->stopped;
    return stopped;
}

static bool write_run_status(const struct merger *merger, struct merged *merged, struct error *err)
{
    AUTO(str_free) char *path = path_join(merger->dir, "run_status.csv");
    AUTO(atomic_file_discard) struct atomic_file output = {0};
    if (!replace_check(path, DERIVED_RUN_STATUS, err) || !atomic_file_open(&output, path, err))
        return false;
    records_write_csv_header(output.stream);
    for (size_t i = 0; i < merger->views.count; i++)
        records_write_csv(&merger->views.items[i], output.stream);
    strvec_push(&merged->paths, path);
    return atomic_file_commit(&output, err);
}

/* Whether the campaign is `name`, or one whose results follow from it. */
static bool follows(const struct views *views, const struct ledger *ledger, const char *name,
                    size_t depth)
{
    if (str_equal(ledger_name(ledger), name))
        return true;
    AUTO(spec_free) struct spec spec = {0};
    recorded_spec(ledger_latest(ledger), &spec);
    for (size_t i = 0; i < views->count && depth < views->count; i++)
        if (strvec_has(&spec.after, ledger_name(views->items[i].ledger)) &&
            follows(views, views->items[i].ledger, name, depth + 1))
            return true;
    return false;
}

/* Whether this campaign's tables are to be rewritten. A run also rewrites its later stages' tables,
 * since it may have made their results stale. */
static bool is_due(const struct merger *merger, const struct view *view)
{
    if (!merger->name || str_equal(merger->name, ledger_name(view->ledger)))
        return !merger->results_are_fresh;
    return merger->views.lent && follows(&merger->views, view->ledger, merger->name, 0);
}

static bool write_all(const struct merger *merger, struct merged *merged, struct error *err)
{
    strvec_free(&merged->paths);
    merged->paths = (struct strvec){0};
    if (!write_run_status(merger, merged, err))
        return false;
    for (size_t i = 0; i < merger->views.count; i++) {
        const struct view *view = &merger->views.items[i];
        if (view->collect && is_due(merger, view) &&
            !collect_write(view, merger->split, merged, err))
            return false;
    }
    return true;
}

static bool merge(struct merger *merger, struct merged *merged, struct error *err)
{
    if (!catch_up(merger, err))
        return false;
    for (int round = 0; round < MAX_ROUNDS && merger->views.count; round++) {
        size_t stopped = count_stopped_runs(&merger->views);
        if (!write_all(merger, merged, err) || !catch_up(merger, err))
            return false;
        if (count_stopped_runs(&merger->views) == stopped)
            break;
        merger->results_are_fresh = false;
    }
    return true;
}

/* Whether another campaign has a live run or job. Its tasks can then become interrupted with no
 * change to any journal. */
static bool any_other_is_open(const struct views *views)
{
    for (size_t i = 0; i < views->count; i++) {
        struct activity activity = view_activity(views->items[i].ledger);
        if (views->items[i].ledger != views->lent && activity.runs + activity.jobs)
            return true;
    }
    return false;
}

bool tables_update(struct ledger *ledger, const struct tasklist *listed, struct strvec *warnings,
                   struct error *err)
{
    AUTO(strvec_free) struct strvec names = {0};
    tables_revalidate(ledger);
    if (!ledger_refresh(ledger, err) || !rundir_campaigns(ledger_dir(ledger), &names, NULL, err))
        return false;
    struct table_stamp stamp = table_stamp_of(ledger, &names);
    struct freshness fresh = table_stamp_check(ledger, stamp);
    if (fresh.run_status)
        return true;
    struct merger merger = {.dir = ledger_dir(ledger),
                            .name = ledger_name(ledger),
                            .results_are_fresh = fresh.results,
                            .views = {.lent = ledger, .lent_tasks = listed}};
    AUTO(merged_free) struct merged merged = {0};
    bool done = merge(&merger, &merged, err);
    stamp.others += any_other_is_open(&merger.views); /* so that it will not match */
    if (done && !merged.warnings.count)
        table_stamp_write(ledger, stamp);
    strvec_extend(warnings, &merged.warnings);
    views_close(&merger.views);
    return done;
}

bool tables_merge(const char *dir, const char *name, bool split, struct merged *merged,
                  struct error *err)
{
    struct merger merger = {.dir = dir, .name = name, .split = split};
    bool done = merge(&merger, merged, err);
    for (size_t i = 0; done && i < merger.views.count; i++) {
        const struct ledger *ledger = merger.views.items[i].ledger;
        for (size_t w = 0; w < ledger_warning_count(ledger); w++)
            strvec_take(&merged->warnings, view_warning_text(ledger_warning_at(ledger, w)));
    }
    views_close(&merger.views);
    return done;
}
