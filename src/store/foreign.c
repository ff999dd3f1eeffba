#include "store/foreign.h"

#include <fcntl.h>

#include "os/safe_path.h"
#include "store/names.h"
#include "store/outputs.h"

static const char *const reserved_names[] = {
    "out",     "attempts",       "jobs",         "snapshots",    "learned", "merged",
    "written", "measures.cache", "probes.cache", "pieces.cache", "pieces",
};

/* The path of some regular file at or beneath `name`, or NULL. The caller frees it. */
static char *find_file(int dir, const char *name)
{
    struct stat st;
    if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) != 0)
        return NULL;
    if (!S_ISDIR(st.st_mode))
        return S_ISREG(st.st_mode) ? str_dup(name) : NULL;
    AUTO(fd_close) int inner = safe_dir(dir, name, false);
    AUTO(strvec_free) struct strvec entries = {0};
    if (inner >= 0)
        safe_list(inner, &entries);
    for (size_t i = 0; i < entries.count; i++) {
        AUTO(str_free) char *found = find_file(inner, entries.items[i]);
        if (found)
            return path_join(name, found);
    }
    return NULL;
}

static bool refuse(const struct place *place, const char *file, struct error *err)
{
    AUTO(str_free) char *path = path_join(place->root, file);
    error_hint(err, "move it away, or choose another place with -d or --name");
    return file_refuse_foreign(path, err);
}

bool foreign_check_folder(const struct ledger *ledger, struct error *err)
{
    AUTO(place_free) struct place place = outputs_place(ledger, "", 0);
    for (size_t i = 0; !ledger_run_count(ledger) && i < ARRAY_LEN(reserved_names); i++) {
        AUTO(str_free) char *found = find_file(place.campaign_fd, reserved_names[i]);
        if (found)
            return refuse(&place, found, err);
    }
    return true;
}

/* An attempt whose end is unknown, or a job that has not been heard of, may have succeeded. */
static bool may_have_published(const struct history *history)
{
    for (const struct attempt *a = history ? history->last : NULL; a; a = a->previous)
        if ((a->status == STATUS_OK && a->has_out) || a->unended)
            return true;
    return history && history->assignment;
}

bool foreign_check_results(struct ledger *ledger, const struct tasklist *tasks,
                           const uint32_t *positions, size_t count, struct error *err)
{
    AUTO(place_free) struct place campaign = outputs_place(ledger, "", 0);
    /* Damage may have cost a journal the record of a result. */
    if (ledger_warning_count(ledger) || !safe_has(campaign.campaign_fd, "out"))
        return true;
    AUTO(pairs_free) struct pairs renamed = {0};
    bool knows_names = false;
    for (size_t i = 0; i < count; i++) {
        const char *id = tasks->items[positions[i]].id;
        if (may_have_published(ledger_find(ledger, id)))
            continue;
        AUTO(place_free) struct place place = outputs_place(ledger, id, 0);
        AUTO(str_free) char *path = path_join("out", place.task);
        AUTO(str_free) char *found = find_file(place.campaign_fd, path);
        /* It may be another task's, in which case this one is about to get another name. */
        if (found && !knows_names)
            names_assign(ledger, tasks, NULL, &renamed);
        knows_names |= found != NULL;
        if (found && str_equal(pairs_get(&renamed, id) ?: place.task, place.task))
            return refuse(&place, found, err);
    }
    return true;
}
