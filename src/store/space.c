#include "store/space.h"

#include <unistd.h>

#include "base/json.h"
#include "os/safe_path.h"
#include "store/names.h"
#include "store/results.h"

enum { BLOCK_BYTES = 512 };

static int64_t space_within(int dir)
{
    AUTO(strvec_free) struct strvec entries = {0};
    int64_t bytes = 0;
    safe_list(dir, &entries);
    for (size_t i = 0; i < entries.count; i++)
        bytes += space_of_entry(dir, entries.items[i]);
    return bytes;
}

int64_t space_of_entry(int dir, const char *name)
{
    struct stat st;
    if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) != 0)
        return 0;
    AUTO(fd_close) int inner = S_ISDIR(st.st_mode) ? safe_dir(dir, name, false) : -1;
    return (int64_t)st.st_blocks * BLOCK_BYTES + (inner >= 0 ? space_within(inner) : 0);
}

int64_t space_of_campaign(const struct ledger *ledger)
{
    return space_within(rundir_fd(ledger_rundir(ledger)));
}

/* Counts a path beneath the campaign, if it is there. */
static bool take(const struct ledger *ledger, const char *path, bool remove, struct space *space,
                 struct error *err)
{
    AUTO(str_free) char *parent = path_dir(path);
    AUTO(fd_close) int dir = safe_dir(rundir_fd(ledger_rundir(ledger)), parent, false);
    if (dir < 0 || !safe_has(dir, path_base(path)))
        return true;
    space->bytes += space_of_entry(dir, path_base(path));
    space->count++;
    return !remove || safe_remove(dir, path_base(path)) ||
           rundir_error(err, "remove", rundir_root(ledger_rundir(ledger)), path);
}

static bool has_checkpoints(const struct ledger *ledger)
{
    const struct header *latest = ledger_latest(ledger);
    AUTO(json_free) struct json *settings = latest ? json_try_parse(latest->settings) : NULL;
    return !settings || json_get(settings, "checkpoint");
}

static bool is_missing(const struct space_setup *setup, const char *file)
{
    AUTO(str_free) char *path = path_join(setup->work_dir, file);
    return access(path, F_OK) != 0;
}

/* Whether a file of the task's own went away during the attempt, as by `mv {} {out}`. The attempt's
 * folder may then have the only copy. One that was killed has no record of that. */
static bool may_hold_input(const struct space_setup *setup, const char *id,
                           const struct attempt *attempt)
{
    const struct event *end = attempt->unended ? NULL : ledger_end_record(setup->ledger, attempt);
    const struct dep_list *files = end ? &end->end.tracking.own : NULL;
    for (size_t i = 0; files && i < files->count; i++)
        if (files->items[i].change == DURING_REMOVED && is_missing(setup, files->items[i].path))
            return true;
    const struct task *task =
        end && end->end.tracking.named_by ? NULL : tasklist_find(setup->tasks, id);
    return task && (task->kind == TASK_FILE || task->kind == TASK_DIR) &&
           is_missing(setup, task->input);
}

bool space_of_failed(const struct space_setup *setup, bool remove, struct space *space,
                     struct error *err)
{
    const struct ledger *ledger = setup->ledger;
    static const char *const places[] = {"out", "partial"};
    bool may_be_needed = setup->is_live || has_checkpoints(ledger);
    for (size_t i = 0; i < ledger_count(ledger); i++) {
        const struct history *history = ledger_at(ledger, i);
        if (may_be_needed && !history_succeeded(history))
            continue;
        for (const struct attempt *at = history->last; at; at = at->previous) {
            if (!at->has_out || at->is_follower || at->status <= STATUS_OK)
                continue;
            if (!history_succeeded(history) && may_hold_input(setup, history->id, at))
                continue;
            AUTO(str_free) char *task = names_of(ledger, history->id);
            for (size_t k = 0; k < ARRAY_LEN(places); k++) {
                AUTO(str_free) char *path = str_printf("attempts/%s/%u/%s", task, at->n, places[k]);
                if (!take(ledger, path, remove, space, err))
                    return false;
            }
        }
    }
    return true;
}

static bool has_own_result(struct ledger *ledger, const struct history *history)
{
    return history_succeeded(history) && history->last->has_out && !history->last->is_follower &&
           !results_were_added_to(ledger, history);
}

static bool take_result(struct ledger *ledger, const struct history *history, bool remove,
                        struct space *space, struct error *err)
{
    AUTO(str_free) char *task = names_of(ledger, history->id);
    AUTO(str_free) char *path = path_join("out", task);
    return take(ledger, path, remove, space, err);
}

bool space_of_withdrawn(struct ledger *ledger, bool remove, struct space *space, struct error *err)
{
    for (size_t i = 0; i < ledger_count(ledger); i++) {
        const struct history *history = ledger_at(ledger, i);
        if (history->status == STATUS_WITHDRAWN && attempt_batch(history->last).count < 2 &&
            has_own_result(ledger, history) && !take_result(ledger, history, remove, space, err))
            return false;
    }
    return true;
}

static void remove_empty_folders(int dir, const char *name)
{
    AUTO(fd_close) int inner = safe_dir(dir, name, false);
    AUTO(strvec_free) struct strvec entries = {0};
    if (inner < 0 || !safe_list(inner, &entries))
        return;
    for (size_t i = 0; i < entries.count; i++)
        remove_empty_folders(inner, entries.items[i]);
    unlinkat(dir, name, AT_REMOVEDIR);
}

/* Whether attempt n's folder has an older result that someone has added to. */
static bool holds_additions(struct ledger *ledger, const struct history *history, uint32_t n)
{
    const struct attempt *at = history->last;
    while (at && at->n != n)
        at = at->previous;
    AUTO(place_free) struct place place = outputs_place(ledger, history->id, n);
    AUTO(str_free) char *left = at && at->status == STATUS_OK ? outputs_partial_path(&place) : NULL;
    return left && results_have_additions(ledger, at, left);
}

/* An attempt may have a folder before its start is recorded. */
static bool remove_attempts(struct ledger *ledger, const char *id, struct error *err)
{
    static const char *const entries[] = {"stdout",  "stderr",   "result", "members",
                                          "sources", "replaced", "out",    "partial"};
    const struct history *history = ledger_find(ledger, id);
    AUTO(str_free) char *task = names_of(ledger, id);
    for (uint32_t n = 1; n <= (history && history->last ? history->last->n : 0) + 1; n++) {
        AUTO(str_free) char *path = str_printf("attempts/%s/%u", task, n);
        AUTO(fd_close) int dir = safe_dir(rundir_fd(ledger_rundir(ledger)), path, false);
        size_t kept = dir >= 0 && history && holds_additions(ledger, history, n) ? 2 : 0;
        for (size_t i = 0; dir >= 0 && i < ARRAY_LEN(entries) - kept; i++)
            if (!safe_remove(dir, entries[i]))
                return rundir_error(err, "remove", rundir_root(ledger_rundir(ledger)), path);
    }
    return true;
}

static bool is_ours(const char *entry)
{
    static const char *const names[] = {"tasks",  "jobs",    "pieces",  "live",     "starting",
                                        "merged", "learned", "written", ".env-key", "snapshots"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (str_equal(entry, names[i]))
            return true;
    int64_t uid = 0;
    return str_ends(entry, ".cache") || str_starts(entry, ".tmp-") ||
           (str_starts(entry, "jobs.") && str_to_int(entry + strlen("jobs."), &uid));
}

/* The journals go last, so that after a failure the campaign can still be named. */
bool space_remove_campaign(struct ledger *ledger, const struct tasklist *tasks, bool *is_gone,
                           struct error *err)
{
    int campaign = rundir_fd(ledger_rundir(ledger));
    const char *root = rundir_root(ledger_rundir(ledger));
    struct space space = {0};
    for (size_t i = 0; i < ledger_count(ledger); i++) {
        const struct history *history = ledger_at(ledger, i);
        if (has_own_result(ledger, history) && !take_result(ledger, history, true, &space, err))
            return false;
    }
    for (size_t i = 0; i < tasks->count; i++)
        if (!remove_attempts(ledger, tasks->items[i].id, err))
            return false;
    remove_empty_folders(campaign, "out");
    remove_empty_folders(campaign, "attempts");
    AUTO(strvec_free) struct strvec entries = {0};
    if (!safe_list(campaign, &entries))
        return rundir_error(err, "read", root, NULL);
    for (size_t i = 0; i < entries.count; i++)
        if (is_ours(entries.items[i]) && !safe_remove(campaign, entries.items[i]))
            return rundir_error(err, "remove", root, entries.items[i]);
    if (!safe_remove(campaign, "journal"))
        return rundir_error(err, "remove", root, "journal");
    *is_gone = rmdir(root) == 0;
    return true;
}
