#include "store/outputs.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/safe_path.h"
#include "store/names.h"

static const char *const stream_names[STREAM_COUNT] = {
    [STREAM_STDOUT] = "stdout", [STREAM_STDERR] = "stderr", [STREAM_RESULT] = "result"};

struct place outputs_place(const struct ledger *ledger, const char *id, uint32_t n)
{
    const struct rundir *rundir = ledger_rundir(ledger);
    id = n ? attempt_owner(history_attempt(ledger_find(ledger, id), n), id) : id;
    return (struct place){rundir_fd(rundir), rundir_root(rundir), names_of(ledger, id), n,
                          rundir_had_no_attempts(rundir) && n == 1};
}

void place_free(struct place *place)
{
    str_set(&place->task, NULL);
}

static char *attempt_path(const struct place *place, uint32_t n)
{
    return str_printf("attempts/%s/%u", place->task, n);
}

static char *whole_path(const struct place *place, const char *name)
{
    return str_printf("%s/attempts/%s/%u/%s", place->root, place->task, place->n, name);
}

char *outputs_out_path(const struct place *place)
{
    return whole_path(place, "out");
}

char *outputs_members_path(const struct place *place)
{
    AUTO(str_free) char *path = whole_path(place, "members");
    return path_absolute(path);
}

char *outputs_stream_path(const struct place *place, enum stream_kind which)
{
    return whole_path(place, stream_names[which]);
}

static char *stream_path(const struct place *place, enum stream_kind which)
{
    return str_printf("attempts/%s/%u/%s", place->task, place->n, stream_names[which]);
}

char *outputs_stream_name(const struct ledger *ledger, const char *id, uint32_t n,
                          enum stream_kind which)
{
    AUTO(place_free) struct place place = outputs_place(ledger, id, n);
    return stream_path(&place, which);
}

char *outputs_result_path(const struct ledger *ledger, const char *id)
{
    const struct history *history = ledger_find(ledger, id);
    AUTO(place_free)
    struct place place = outputs_place(ledger, id, history && history->last ? history->last->n : 0);
    return str_printf("%s/out/%s", place.root, place.task);
}

struct out_move outputs_move(const struct place *place)
{
    return (struct out_move){str_printf("/attempts/%s/%u/out", place->task, place->n),
                             str_printf("/out/%s", place->task)};
}

void out_move_free(struct out_move *move)
{
    str_set(&move->from, NULL);
    str_set(&move->to, NULL);
}

static int open_attempt(const struct place *place, uint32_t n)
{
    AUTO(str_free) char *path = attempt_path(place, n);
    return safe_dir(place->campaign_fd, path, false);
}

static bool is_dir(int dir, const char *name)
{
    struct stat st;
    return fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(st.st_mode);
}

char *outputs_partial_path(const struct place *place)
{
    AUTO(fd_close) int dir = open_attempt(place, place->n);
    if (is_dir(dir, "partial"))
        return whole_path(place, "partial");
    return is_dir(dir, "out") ? whole_path(place, "out") : NULL;
}

static bool fail(const struct place *place, const char *verb, struct error *err)
{
    int code = errno;
    AUTO(str_free) char *path = attempt_path(place, place->n);
    errno = code;
    return rundir_error(err, verb, place->root, path);
}

/* From attempts/<task>/<n>/ to out/<task>. */
static char *forward_target(const struct place *place)
{
    struct strbuf target = {0};
    for (const char *at = place->task; at; at = strchr(at + 1, '/'))
        strbuf_puts(&target, "../");
    strbuf_printf(&target, "../../out/%s", place->task);
    return strbuf_take(&target);
}

void outputs_forward(const struct place *place)
{
    AUTO(str_free) char *path = attempt_path(place, place->n);
    AUTO(str_free) char *target = forward_target(place);
    AUTO(fd_close) int attempt = safe_dir(place->campaign_fd, path, true);
    if (attempt >= 0 && symlinkat(target, attempt, "out") != 0)
        outputs_drop_empty(place);
}

/* Whether an attempt has an {out}, and not just the link that outputs_forward leaves. */
static bool has_unpublished_out(const struct place *place, int attempt)
{
    AUTO(str_free) char *forward = forward_target(place);
    AUTO(str_free) char *target = xcalloc(strlen(forward) + 2, 1);
    return safe_has(attempt, "out") &&
           !(readlinkat(attempt, "out", target, strlen(forward) + 1) > 0 &&
             str_equal(target, forward));
}

static bool clear_the_way(const struct place *place)
{
    AUTO(str_free) char *path = str_printf("attempts/%s", place->task);
    AUTO(fd_close) int task = safe_dir(place->campaign_fd, path, false);
    if (task < 0)
        return errno == ENOENT;
    AUTO(fd_close) int previous = open_attempt(place, place->n - 1);
    if (previous >= 0 && !safe_has(previous, "partial") && has_unpublished_out(place, previous) &&
        !safe_rename(previous, "out", previous, "partial") && errno != ENOENT)
        return false;
    AUTO(str_free) char *name = str_printf("%u", place->n);
    return safe_remove(task, name);
}

bool outputs_prepare(const struct place *place, bool with_out, struct error *err)
{
    if (!place->unused && !clear_the_way(place))
        return fail(place, "prepare", err);
    if (!with_out)
        return true;
    AUTO(str_free) char *path = str_printf("attempts/%s/%u/out", place->task, place->n);
    AUTO(fd_close) int out = safe_dir(place->campaign_fd, path, true);
    return out >= 0 || rundir_error(err, "create", place->root, path);
}

bool outputs_write_members(const struct place *place, const struct strbuf *text, struct error *err)
{
    AUTO(str_free) char *path = str_printf("attempts/%s/%u/members", place->task, place->n);
    AUTO(fd_close) int fd = safe_file(place->campaign_fd, path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    return (fd >= 0 && fd_write_all(fd, text->data, text->length)) ||
           rundir_error(err, "write", place->root, path);
}

bool outputs_write_stream(const struct place *place, enum stream_kind which, const char *bytes,
                          size_t length, struct error *err)
{
    AUTO(str_free) char *path = stream_path(place, which);
    AUTO(fd_close)
    int fd = safe_file(place->campaign_fd, path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    if (fd >= 0 && fd_write_all(fd, bytes, length))
        return true;
    return rundir_error(err, "write", place->root, path);
}

bool outputs_copy_stream(const struct place *place, enum stream_kind which, int fd,
                         struct error *err)
{
    AUTO(str_free) char *path = stream_path(place, which);
    AUTO(fd_close)
    int to = safe_file(place->campaign_fd, path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    return (to >= 0 && fd_copy_all(fd, to)) || rundir_error(err, "write", place->root, path);
}

bool outputs_map_stream(const struct place *place, enum stream_kind which, size_t limit_bytes,
                        struct mapping *text, struct error *err)
{
    AUTO(str_free) char *path = stream_path(place, which);
    AUTO(fd_close) int fd = safe_file(place->campaign_fd, path, O_RDONLY, 0);
    return (fd >= 0 && mapping_open(text, fd, limit_bytes)) ||
           rundir_error(err, "read", place->root, path);
}

/* Cuts the last part off a path; false if it has only one. */
static bool go_up(char *path)
{
    char *slash = strrchr(path, '/');
    if (slash)
        *slash = '\0';
    return slash;
}

bool outputs_sync(const struct place *place, struct error *err)
{
    AUTO(str_free) char *path = attempt_path(place, place->n);
    AUTO(fd_close) int attempt = open_attempt(place, place->n);
    if (attempt < 0)
        return errno == ENOENT || fail(place, "sync", err);
    bool synced = safe_sync_tree(attempt, ".");
    while (synced && go_up(path)) {
        AUTO(fd_close) int dir = safe_dir(place->campaign_fd, path, false);
        synced = dir >= 0 && safe_sync(dir);
    }
    return (synced && safe_sync(place->campaign_fd)) || fail(place, "sync", err);
}

static bool remove_if_empty(int root, const char *path)
{
    AUTO(str_free) char *parent = path_dir(path);
    AUTO(fd_close) int dir = safe_dir(root, parent, false);
    return dir >= 0 && unlinkat(dir, path_base(path), AT_REMOVEDIR) == 0;
}

/* Folders that tasks share stay until the run ends: another attempt may be about to use them. */
void outputs_drop_empty(const struct place *place)
{
    AUTO(str_free) char *path = str_printf("attempts/%s/%u/out", place->task, place->n);
    remove_if_empty(place->campaign_fd, path);
    if (go_up(path) && remove_if_empty(place->campaign_fd, path) && go_up(path))
        remove_if_empty(place->campaign_fd, path);
}

void outputs_drop_stream(const struct place *place, enum stream_kind which)
{
    AUTO(str_free) char *path = attempt_path(place, place->n);
    AUTO(fd_close) int dir = safe_dir(place->campaign_fd, path, false);
    if (dir >= 0)
        unlinkat(dir, stream_names[which], 0);
}

/* The copy of a running attempt's output makes them too. */
static bool may_have_made_folders(const struct attempt *attempt)
{
    for (; attempt; attempt = attempt->previous)
        if (attempt->has_out ||
            (attempt->usage.elapsed_s > 0.5 && (attempt->has_stdout || attempt->has_stderr)))
            return true;
    return false;
}

void outputs_drop_empty_folders(const struct ledger *ledger, const struct writer *writer)
{
    AUTO(str_free) char *done = NULL;
    for (size_t i = 0; i < ledger_count(ledger); i++) {
        const struct history *history = ledger_at(ledger, i);
        if (!may_have_made_folders(history->last) ||
            history->last->origin->run_number != writer->origin.run_number)
            continue;
        AUTO(str_free) char *task = names_of(ledger, history->id);
        AUTO(str_free) char *path = path_join("attempts", task);
        if (!go_up(path) || str_equal(path, done))
            continue;
        str_set(&done, str_dup(path));
        while (remove_if_empty(rundir_fd(ledger_rundir(ledger)), path) && go_up(path))
            continue;
    }
}

/* Moving a directory changes its ".." entry, which takes write permission. */
static bool move_dir(int from_dir, const char *from, int to_dir, const char *to)
{
    if (safe_rename(from_dir, from, to_dir, to))
        return true;
    struct stat st;
    AUTO(fd_close) int fd = errno == EACCES ? safe_dir(from_dir, from, false) : -1;
    if (fd < 0 || fstat(fd, &st) != 0 || fchmod(fd, st.st_mode | S_IWUSR) != 0)
        return false;
    bool moved = safe_rename(from_dir, from, to_dir, to);
    int code = errno;
    fchmod(fd, st.st_mode);
    errno = code;
    return moved;
}

/* At every step {out} is either still in place, so that a later coordinator starts over, or
 * published.
 */
static bool publish(int attempt, int results, const char *name)
{
    if (safe_has(results, name) &&
        !(safe_remove(attempt, "replaced") && move_dir(results, name, attempt, "replaced")))
        return false;
    if (move_dir(attempt, "out", results, name)) {
        safe_remove(attempt, "replaced");
        return true;
    }
    int code = errno;
    move_dir(attempt, "replaced", results, name);
    errno = code;
    return false;
}

/* A task may remove its own {out}: its result is then an empty directory. */
bool outputs_publish(const struct place *place, struct error *err)
{
    AUTO(str_free) char *path = path_join("out", place->task);
    AUTO(str_free) char *parent = path_dir(path);
    AUTO(str_free) char *own = attempt_path(place, place->n);
    AUTO(fd_close) int attempt = safe_dir(place->campaign_fd, own, true);
    if (attempt < 0)
        return fail(place, "publish", err);
    if (safe_has(attempt, "partial")) {
        error_write_what(err, "'%s/%s' was not published: a later attempt has taken its place",
                         place->root, own);
        return false;
    }
    AUTO(fd_close) int results = safe_dir(place->campaign_fd, parent, true);
    if (results < 0 || !(safe_has(attempt, "out") || mkdirat(attempt, "out", 0777) == 0) ||
        !publish(attempt, results, path_base(path)))
        return rundir_error(err, "publish", place->root, path);
    outputs_drop_empty(place);
    return true;
}

bool outputs_unpublish(const struct place *place, struct error *err)
{
    AUTO(str_free) char *path = path_join("out", place->task);
    AUTO(str_free) char *parent = path_dir(path);
    AUTO(fd_close) int results = safe_dir(place->campaign_fd, parent, false);
    if (results < 0 || !safe_has(results, path_base(path)))
        return true;
    AUTO(str_free) char *own = attempt_path(place, place->n);
    AUTO(fd_close) int attempt = safe_dir(place->campaign_fd, own, true);
    return (attempt >= 0 && move_dir(results, path_base(path), attempt, "out")) ||
           rundir_error(err, "move", place->root, path);
}

static bool may_be_unpublished(const struct history *history)
{
    if (!history_succeeded(history) || !history->last->has_out || history->last->is_follower)
        return false;
    const struct writer *writer = history->last->origin->writer;
    return writer->liveness == LIVENESS_OVER &&
           !(writer->stopped && writer->stop == STOPPED_FINISHED);
}

bool outputs_is_unpublished(const struct ledger *ledger, const struct history *history)
{
    if (rundir_fd(ledger_rundir(ledger)) < 0 || !may_be_unpublished(history))
        return false;
    AUTO(place_free) struct place place = outputs_place(ledger, history->id, history->last->n);
    AUTO(str_free) char *partial = outputs_partial_path(&place);
    return partial != NULL;
}

bool outputs_recover_task(const struct ledger *ledger, const struct history *history,
                          struct error *err)
{
    if (rundir_fd(ledger_rundir(ledger)) < 0 || !may_be_unpublished(history))
        return true;
    AUTO(place_free) struct place place = outputs_place(ledger, history->id, history->last->n);
    AUTO(fd_close) int attempt = open_attempt(&place, place.n);
    if (attempt < 0)
        return errno == ENOENT || fail(&place, "publish", err);
    /* Its success came to light only after the next attempt was prepared, and that never began. */
    if (is_dir(attempt, "partial") &&
        !(safe_remove(attempt, "out") && safe_rename(attempt, "partial", attempt, "out")))
        return fail(&place, "publish", err);
    if (has_unpublished_out(&place, attempt))
        return outputs_publish(&place, err);
    safe_remove(attempt, "replaced");
    outputs_drop_empty(&place);
    return true;
}

/* The folder of attempts/ that was looked into last. */
struct open_folder {
    char *path;
    int fd;
    bool is_missing;
};

static void open_folder_close(struct open_folder *folder)
{
    free(folder->path);
    fd_close(&folder->fd);
}

/* Usually false, in one call. Opening the folder makes an NFS client drop the names that it has
 * cached there. Those are out of date if another host changed them, and also if a process on this
 * one was killed while the server carried out its request. */
static bool has_attempts(const struct ledger *ledger, const char *id, struct open_folder *folder)
{
    AUTO(str_free) char *task = names_of(ledger, id);
    AUTO(str_free) char *path = path_join("attempts", task);
    AUTO(str_free) char *parent = path_dir(path);
    if (!str_equal(parent, folder->path)) {
        open_folder_close(folder);
        *folder =
            (struct open_folder){.fd = safe_dir(rundir_fd(ledger_rundir(ledger)), parent, false)};
        folder->is_missing = folder->fd < 0 && errno == ENOENT;
        folder->path = STEAL(parent);
    }
    return folder->fd < 0 ? !folder->is_missing : safe_has(folder->fd, path_base(path));
}

bool outputs_recover(const struct ledger *ledger, struct shard shard, struct error *err)
{
    AUTO(open_folder_close) struct open_folder folder = {.fd = -1};
    for (size_t i = 0; i < ledger_count(ledger); i++) {
        const struct history *history = ledger_at(ledger, i);
        if (may_be_unpublished(history) && shard_holds(shard, history->id) &&
            has_attempts(ledger, history->id, &folder) &&
            !outputs_recover_task(ledger, history, err))
            return false;
    }
    return true;
}
