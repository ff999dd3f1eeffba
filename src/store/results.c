#include "store/results.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/safe_path.h"
#include "store/record.h"

enum { MAX_LISTED = 32 };

static const char whole_result[] = ".";

/* Returns the total: the size, and the number of files as its mark. `results` may be NULL. */
static struct fingerprint walk_result(const char *out, int links, struct dep_list *results,
                                      struct arena *arena)
{
    struct fingerprint total = {0};
    FTS *walk = fts_open((char *[]){(char *)out, NULL}, links | FTS_NOCHDIR, NULL);
    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (entry->fts_info != FTS_F || entry->fts_level == FTS_ROOTLEVEL)
            continue;
        total.size_bytes += entry->fts_statp->st_size;
        if (++total.mark <= MAX_LISTED && results)
            *ARRAY_PUSH(results->items, results->count) =
                (struct dependency){arena_dup(arena, entry->fts_path + strlen(out) + 1),
                                    .print.size_bytes = entry->fts_statp->st_size};
    }
    if (walk)
        fts_close(walk);
    return total;
}

void results_list(const char *out, struct dep_list *results, struct arena *arena)
{
    struct fingerprint total = walk_result(out, FTS_PHYSICAL, results, arena);
    if (total.mark > MAX_LISTED)
        *ARRAY_PUSH(results->items, results->count) =
            (struct dependency){whole_result, .print = total};
}

/* Links are followed here: a result that was moved elsewhere and linked back is not lost. */
static char *find_loss(const char *out, const struct dep_list *results)
{
    for (const struct dependency *file = results->items; file < results->items + results->count;
         file++) {
        if (str_equal(file->path, whole_result)) {
            struct fingerprint total = walk_result(out, FTS_LOGICAL, NULL, NULL);
            if (total.mark < file->print.mark || total.size_bytes < file->print.size_bytes)
                return str_printf("files of its result in '%s' are missing or cut short", out);
            continue;
        }
        AUTO(str_free) char *path = str_printf("%s/%s", out, file->path);
        struct statx st;
        bool found = statx(AT_FDCWD, path, AT_STATX_FORCE_SYNC, STATX_SIZE, &st) == 0;
        if (found ? (int64_t)st.stx_size < file->print.size_bytes
                  : errno == ENOENT || errno == ENOTDIR)
            return str_printf("its result '%s' is %s", path, found ? "cut short" : "missing");
    }
    return NULL;
}

static char *find_lost_stream(const struct ledger *ledger, const struct history *history)
{
    const struct attempt *last = history->last;
    AUTO(place_free) struct place place = outputs_place(ledger, history->id, last->n);
    AUTO(str_free)
    char *path = outputs_stream_path(&place, last->result_in_file ? STREAM_RESULT : STREAM_STDOUT);
    bool is_missing = access(path, F_OK) != 0 && errno == ENOENT;
    return is_missing ? str_printf("its output '%s' is missing", path) : NULL;
}

static char *look(const struct ledger *ledger, const struct history *history,
                  const struct dep_list *results)
{
    const struct attempt *last = history->last;
    char *loss =
        last->stdout_in_file || last->result_in_file ? find_lost_stream(ledger, history) : NULL;
    AUTO(str_free) char *out = results->count ? outputs_result_path(ledger, history->id) : NULL;
    return loss || !out ? loss : find_loss(out, results);
}

/* Opening a result's directories makes an NFS client drop the names that it has cached in them. */
static void refresh(const struct ledger *ledger, const struct history *history)
{
    AUTO(place_free) struct place place = outputs_place(ledger, history->id, history->last->n);
    AUTO(str_free) char *name = path_join("out", place.task);
    int dir = safe_dir(place.campaign_fd, name, false);
    fd_close(&dir);
}

char *results_find_loss(const struct ledger *ledger, const struct history *history,
                        const struct dep_list *results)
{
    if (results->count && rundir_is_on_nfs(ledger_rundir(ledger)))
        refresh(ledger, history);
    AUTO(str_free) char *loss = look(ledger, history, results);
    if (!loss)
        return NULL;
    /* It may be about to be published, or have been so just now. */
    AUTO(place_free) struct place place = outputs_place(ledger, history->id, history->last->n);
    AUTO(str_free) char *unpublished = outputs_partial_path(&place);
    refresh(ledger, history);
    return unpublished ? NULL : look(ledger, history, results);
}

static bool is_as_listed(const FTSENT *entry, const char *name, const struct dep_list *results)
{
    for (size_t i = 0; i < results->count; i++)
        if (str_equal(results->items[i].path, name))
            return entry->fts_statp->st_size <= results->items[i].print.size_bytes;
    return results->count > MAX_LISTED;
}

/* Format 1 has no list, and an edit may keep a file's size, so timestamps count too. */
bool results_have_additions(struct ledger *ledger, const struct attempt *attempt, const char *out)
{
    const struct event *end =
        attempt->has_out && !attempt->is_follower ? ledger_end_record(ledger, attempt) : NULL;
    if (!end)
        return false;
    const struct dep_list *results = &end->end.tracking.results;
    bool is_foreign = false;
    uint64_t count = 0;
    FTS *walk = fts_open((char *[]){(char *)out, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (FTSENT *entry; walk && !is_foreign && (entry = fts_read(walk));) {
        if (entry->fts_info != FTS_F || entry->fts_level == FTS_ROOTLEVEL)
            continue;
        count++;
        is_foreign = (double)entry->fts_statp->st_mtime > end->at_s + 1 ||
                     (end->end.tracking.named_by &&
                      !is_as_listed(entry, entry->fts_path + strlen(out) + 1, results));
    }
    if (walk)
        fts_close(walk);
    return is_foreign ||
           (results->count > MAX_LISTED && count > results->items[MAX_LISTED].print.mark);
}

bool results_were_added_to(struct ledger *ledger, const struct history *history)
{
    AUTO(str_free) char *out = outputs_result_path(ledger, history->id);
    return results_have_additions(ledger, history->last, out);
}

bool results_retire(const struct ledger *ledger, const struct history *history, struct error *err)
{
    const struct attempt *older = history_outcome(history);
    if (!older ||
        !(status_is_failure(older->status) || (older->is_follower && older->status == STATUS_OK)))
        return true;
    while (older && !(older->status == STATUS_OK && older->has_out && !older->is_follower))
        older = older->previous;
    if (!older)
        return true;
    AUTO(place_free) struct place place = outputs_place(ledger, history->id, older->n);
    return outputs_unpublish(&place, err);
}

static char *sources_path(const struct place *place)
{
    return str_printf("attempts/%s/%u/sources", place->task, place->n);
}

bool results_write_sources(const struct place *place, const struct dep_list *sources,
                           struct error *err)
{
    AUTO(str_free) char *path = sources_path(place);
    AUTO(strbuf_free) struct strbuf line = {0};
    record_add(&line, &(struct event){.kind = EVENT_FILES, .files.list = *sources});
    AUTO(fd_close) int fd = safe_file(place->campaign_fd, path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    return (fd >= 0 && fd_write_all(fd, line.data, line.length) && safe_sync(fd)) ||
           rundir_error(err, "write", place->root, path);
}

bool results_read_sources(const struct place *place, struct dep_list *sources, struct arena *arena)
{
    AUTO(str_free) char *path = sources_path(place);
    AUTO(fd_close) int fd = safe_file(place->campaign_fd, path, O_RDONLY, 0);
    AUTO(lines_free) struct lines lines = {.fd = fd};
    struct line line;
    struct event event;
    *sources = (struct dep_list){0};
    if (fd < 0)
        return errno == ENOENT;
    if (!lines_next(&lines, &line))
        return false;
    line.text = arena_dup(arena, line.text);
    if (!record_read(&line, &event, true, arena) || event.kind != EVENT_FILES)
        return false;
    *sources = event.files.list;
    return true;
}

void results_drop_sources(const struct place *place)
{
    AUTO(str_free) char *path = sources_path(place);
    AUTO(str_free) char *parent = path_dir(path);
    AUTO(fd_close) int dir = safe_dir(place->campaign_fd, parent, false);
    unlinkat(dir, path_base(path), 0);
}
