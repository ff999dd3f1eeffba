#include <unistd.h>

#include "base/text.h"
#include "cli/announce.h"
#include "cli/export_dir.h"
#include "cli/lookup.h"
#include "cli/subcommand.h"
#include "command/template.h"
#include "os/safe_path.h"
#include "report/phrase.h"
#include "report/tables.h"
#include "store/names.h"
#include "store/outputs.h"
#include "store/streams.h"

enum { MAX_NAMED = 20 };

/* The files to export, all found and named before the first is copied. */
struct export_list {
    const struct view *view;
    struct template *template; /* of --as, or NULL */
    struct strvec names;
    struct export_item {
        char *path; /* of the file; or NULL, for the task's standard output */
        const char *id;
    } * items; /* one for each name */
    size_t count;
    struct map index; /* of the names */
    size_t results, left_out;
};

static void export_list_free(struct export_list *list)
{
    template_free(&list->template);
    map_free(&list->index);
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].path);
    free(list->items);
    strvec_free(&list->names);
}

static bool compile(struct export_list *list, const char *text, struct error *err)
{
    const struct tasklist *tasks = &list->view->tasks;
    struct template_options options = {.columns = &tasks->columns,
                                       .names = &(struct strvec){(char *[]){"file", NULL}, 1},
                                       .where = "--as",
                                       .no_input = tasks->count && !tasks->items[0].input};
    list->template = template_compile_value(text, &options, err);
    if (!list->template || !template_check_braces(list->template, err))
        return false;
    static const char *const of_attempts[] = {"attempt", "out",    "checkpoint", "mem",
                                              "mem_mb",  "mem_gb", "time",       "cpus"};
    const struct strvec *strays = template_strays(list->template);
    const char *wrong = strays->count ? strays->items[0] : NULL;
    for (size_t i = 0; i < ARRAY_LEN(of_attempts); i++)
        wrong = template_uses(list->template, of_attempts[i]) ? of_attempts[i] : wrong;
    if (wrong)
        error_hint(err, "a name can be made of {file}, {id}, {} and its parts, and columns");
    return !wrong || error_set(err, "--as cannot use {%s}", wrong);
}

/* Drops empty and "." parts. NULL if it would lead out of the folder. */
static char *inside_name(const char *text)
{
    AUTO(strvec_free) struct strvec parts = {0};
    AUTO(strvec_free) struct strvec kept = {0};
    strvec_split(&parts, text, '/');
    for (size_t i = 0; i < parts.count; i++)
        if (*parts.items[i] && !str_equal(parts.items[i], "."))
            strvec_push(&kept, parts.items[i]);
    return kept.count && !strvec_has(&kept, "..") ? strvec_join(&kept, "/") : NULL;
}

static bool refuse_twins(const struct export_list *list, size_t first, size_t second,
                         struct error *err)
{
    const struct export_item *twins[] = {&list->items[first], &list->items[second]};
    for (size_t i = 0; i < ARRAY_LEN(twins); i++)
        error_note(err, "%s'%s'", twins[i]->path ? "" : "the output of ",
                   twins[i]->path ?: twins[i]->id);
    error_hint(err, "add to --as what tells them apart, such as {id} or {file}");
    return error_set(err, "two files need the name '%s'", list->names.items[first]);
}

/* Takes the name. */
static bool add_item(struct export_list *list, char *name, const char *path, const char *id,
                     struct error *err)
{
    uint32_t at = (uint32_t)list->count;
    strvec_take(&list->names, name);
    *ARRAY_PUSH(list->items, list->count) = (struct export_item){path ? str_dup(path) : NULL, id};
    uint32_t first = map_add(&list->index, name, at);
    return first == at || refuse_twins(list, first, at, err);
}

static bool add_file(struct export_list *list, const struct task *task, const char *source,
                     const char *file, struct error *err)
{
    AUTO(pairs_free) struct pairs names = {0};
    pairs_set(&names, "file", file);
    AUTO(str_free) char *folder = names_of(list->view->ledger, task->id);
    AUTO(str_free)
    char *text =
        list->template
            ? template_expand_value(list->template,
                                    &(struct template_values){.task = task, .names = &names}, err)
            : path_join(folder, file);
    char *name = text ? inside_name(text) : NULL;
    if (!name)
        return text &&
               error_set(err, "--as gives '%s', which is not a name inside the folder", text);
    return add_item(list, name, source, task->id, err);
}

/* The folders that the walk of a result is in, the innermost first. */
struct walked_folder {
    struct stat st;
    const struct walked_folder *outer;
};

/* Whether a link to a folder leads into a result of this run directory, and not in a circle. Any
 * other folder, such as a reference database, is no result, and may be huge or private. */
static bool leads_to_result(const struct export_list *list, const char *link,
                            const struct stat *target, const struct walked_folder *within)
{
    for (; within; within = within->outer)
        if (file_is_same(&within->st, target))
            return false;
    AUTO(str_free) char *real = realpath(link, NULL);
    AUTO(str_free) char *run_dir = realpath(ledger_dir(list->view->ledger), NULL);
    if (!real || !run_dir || str_equal(real, run_dir) || !path_is_within(real, run_dir))
        return false;
    return str_starts(strchrnul(real + strlen(run_dir) + 1, '/'), "/out/");
}

/* A link is copied as what it leads to, unless another user could have aimed it. `is_link` says
 * that the folder is one that was judged so. */
static bool add_folder(struct export_list *list, const struct task *task, const char *result,
                       const char *folder, const struct walked_folder *outer, bool is_link,
                       struct error *err)
{
    AUTO(str_free) char *path = path_join(result, folder);
    AUTO(fd_close)
    int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | (is_link ? 0 : O_NOFOLLOW));
    AUTO(strvec_free) struct strvec entries = {0};
    struct walked_folder here = {.outer = outer};
    if (dir < 0 || fstat(dir, &here.st) != 0 || !safe_list(dir, &entries))
        return error_errno(err, "cannot read '%s'", path);
    for (size_t i = 0; i < entries.count; i++) {
        AUTO(str_free)
        char *file = *folder ? path_join(folder, entries.items[i]) : str_dup(entries.items[i]);
        AUTO(str_free) char *source = path_join(result, file);
        struct stat own = {0}, st = {0};
        lstat(source, &own);
        if (!S_ISLNK(own.st_mode) || own.st_uid == geteuid())
            stat(source, &st);
        bool is_folder = S_ISDIR(own.st_mode) ||
                         (S_ISDIR(st.st_mode) && leads_to_result(list, source, &st, &here));
        if (!is_folder && !S_ISREG(st.st_mode))
            announce_line("warning: left out '%s', which is %s", source,
                          S_ISDIR(st.st_mode)
                              ? "a link to a folder that holds it, or that is in no result"
                              : "not a regular file, nor a link of yours to one");
        else if (!(is_folder
                       ? add_folder(list, task, result, file, &here, S_ISLNK(own.st_mode), err)
                       : add_file(list, task, source, file, err)))
            return false;
    }
    return true;
}

/* Whether the last attempt's result has reached out/. In a live run, out/ has the older result
 * until the new one is renamed there. */
static bool is_published(const struct ledger *ledger, const struct task_view *task)
{
    AUTO(place_free) struct place place = outputs_place(ledger, task->id, task->last->n);
    AUTO(str_free) char *out = outputs_out_path(&place);
    struct stat st;
    return lstat(out, &st) != 0 || !S_ISDIR(st.st_mode);
}

/* The tables are rebuilt first, so that they hold only current results. */
static bool add_tables(struct export_list *list, struct error *err)
{
    const struct ledger *ledger = list->view->ledger;
    AUTO(merged_free) struct merged merged = {0};
    if (!tables_merge(ledger_dir(ledger), ledger_name(ledger), false, &merged, err))
        return false;
    for (size_t i = 0; i < merged.warnings.count; i++)
        announce_line("warning: %s", merged.warnings.items[i]);
    for (size_t i = 0; i < merged.paths.count; i++) {
        const char *path = merged.paths.items[i], *name = path_base(path);
        if (!str_equal(name, "run_status.csv") && !add_item(list, str_dup(name), path, NULL, err))
            return false;
    }
    return true;
}

/* A task's result is its {out}. Without one, it is its row of the tables, or else its standard
 * output. */
static bool find_files(struct export_list *list, struct error *err)
{
    const struct view *view = list->view;
    size_t rows = 0;
    for (size_t i = 0; i < view->tasks.count; i++) {
        struct task_view task = view_task(view, i);
        bool is_ok = task.status == STATUS_OK && task.last;
        if (task.status == STATUS_WITHDRAWN || (is_ok && task.last->is_follower))
            continue;
        if (!is_ok || (task.last->has_out && !is_published(view->ledger, &task))) {
            list->left_out++;
        } else if (task.last->has_out) {
            AUTO(str_free) char *result = outputs_result_path(view->ledger, task.id);
            list->results++;
            if (!add_folder(list, &view->tasks.items[i], result, "", NULL, false, err))
                return false;
        } else if (view->collect) {
            rows++;
        } else if (task.last->has_stdout) {
            list->results++;
            if (!add_file(list, &view->tasks.items[i], NULL, "stdout", err))
                return false;
        }
    }
    list->results += rows;
    return !rows || add_tables(list, err);
}

/* The task whose standard output is being copied. */
struct printed {
    struct ledger *ledger;
    struct task_view task;
    int fd;
};

static bool write_piece(void *context, const char *bytes, size_t length)
{
    return fd_write_all(((struct printed *)context)->fd, bytes, length);
}

static bool write_stdout(const struct export_source *source, int fd, struct error *err)
{
    struct printed *printed = source->context;
    printed->fd = fd;
    return streams_read(printed->ledger, printed->task.history, printed->task.last, STREAM_STDOUT,
                        write_piece, printed, err);
}

/* A copy of standard output gets the time at which its attempt began, which tells it from another
 * attempt's. The source borrows `printed`. */
static struct export_source source_of(const struct export_list *list, size_t at,
                                      struct printed *printed)
{
    const struct export_item *item = &list->items[at];
    struct export_source source = {.path = item->path, .write = write_stdout, .context = printed};
    if (item->path) {
        stat(item->path, &source.st);
        return source;
    }
    *printed = (struct printed){list->view->ledger, task_view_of(list->view->ledger, item->id), -1};
    int64_t started_ms = (int64_t)(printed->task.last->started_s * 1000);
    struct timespec started = {started_ms / 1000, started_ms % 1000 * 1000000};
    source.st =
        (struct stat){.st_mode = 0666, .st_size = -1, .st_atim = started, .st_mtim = started};
    return source;
}

/* Copies there would be taken for results, or be removed with them. */
static bool check_outside(const struct ledger *ledger, const char *path, struct error *err)
{
    AUTO(str_free) char *root = realpath(rundir_root(ledger_rundir(ledger)), NULL);
    AUTO(str_free) char *folder = path_absolute(path);
    AUTO(str_free) char *real = NULL;
    while (folder && !(real = realpath(folder, NULL)) && !str_equal(folder, "/"))
        str_set(&folder, path_dir(folder));
    if (!real || !path_is_within(real, root))
        return true;
    error_hint(err, "name a folder outside the run directory");
    return error_set(err, "'%s' is inside the campaign's own folder", path);
}

static bool check_name(const struct export_list *list, const struct export_dir *dir,
                       const char *path, size_t at, struct error *err)
{
    AUTO(str_free) char *folder = str_dup(list->names.items[at]);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        if (map_get(&list->index, folder) != MAP_MISSING)
            return refuse_twins(list, map_get(&list->index, folder), at, err);
    }
    struct export_source source = source_of(list, at, &(struct printed){0});
    if (export_dir_look(dir, list->names.items[at], &source.st) != EXPORT_FOREIGN)
        return true;
    error_note(err, "nothing was exported");
    error_hint(err, "move it away, or choose other names with --as");
    return error_set(err, "'%s/%s' is in the way: snug did not export it, or it was changed since",
                     path, list->names.items[at]);
}

static void name_outdated(const struct export_list *list, const struct export_dir *dir,
                          const char *path)
{
    AUTO(strvec_free) struct strvec earlier = {0};
    export_dir_list(dir, &earlier);
    size_t count = 0;
    for (size_t i = 0; i < earlier.count; i++)
        if (map_get(&list->index, earlier.items[i]) == MAP_MISSING && count++ < MAX_NAMED)
            announce_line("warning: '%s/%s' is an earlier copy, and no longer current", path,
                          earlier.items[i]);
    if (count > MAX_NAMED)
        announce_line("warning: and so are %s", phrase_count(count - MAX_NAMED, "more file").text);
}

static bool have_same_bytes(const char *one, const char *other)
{
    FILE *a = file_open_own(one), *b = file_open_own(other);
    bool same = a && b;
    for (int byte = 0; same && byte != EOF;)
        same = (byte = getc_unlocked(a)) == getc_unlocked(b);
    same = same && !ferror(a) && !ferror(b);
    if (a)
        fclose(a);
    if (b)
        fclose(b);
    return same;
}

/* A table has just been rebuilt, so only its content tells whether the copy is current. */
static bool has_current_copy(const struct export_list *list, const struct export_dir *dir,
                             const char *path, size_t at, const struct stat *source)
{
    enum export_state state = export_dir_look(dir, list->names.items[at], source);
    if (state != EXPORT_OLDER || list->items[at].id)
        return state == EXPORT_CURRENT;
    AUTO(str_free) char *copy = path_join(path, list->names.items[at]);
    return have_same_bytes(list->items[at].path, copy);
}

static int run(const struct invocation *call, struct error *err)
{
    const char *path = call->operands.items[0];
    AUTO(views_close) struct views views = {0};
    if (!lookup_open(call, SCOPE_LATEST, &views, err))
        return EXIT_REFUSED;
    const char *name = ledger_name(views.items[0].ledger);
    AUTO(export_list_free) struct export_list list = {.view = views.items};
    AUTO(export_dir_close) struct export_dir *dir = export_dir_open(path, name);
    if (!check_outside(list.view->ledger, path, err) ||
        (call->flags.as && !compile(&list, call->flags.as, err)) || !find_files(&list, err))
        return EXIT_REFUSED;
    for (size_t i = 0; i < list.names.count; i++)
        if (!check_name(&list, dir, path, i, err))
            return EXIT_REFUSED;
    size_t written = 0;
    for (size_t i = 0; i < list.names.count; i++) {
        struct printed printed = {0};
        struct export_source source = source_of(&list, i, &printed);
        if (has_current_copy(&list, dir, path, i, &source.st))
            continue;
        if (!export_dir_put(dir, list.names.items[i], &source, call->flags.link, err))
            return EXIT_CANNOT_GO_ON;
        written++;
    }
    name_outdated(&list, dir, path);
    announce_line("%s: '%s' has %s of %s; %s new", name, path,
                  phrase_count(list.names.count, "file").text,
                  phrase_count(list.results, "result").text, show_count((int64_t)written).text);
    if (list.left_out)
        announce_line("  left out %s with no current result",
                      phrase_count(list.left_out, "task").text);
    else if (!list.results)
        announce_line("  no task wrote to {out} or printed anything, so snug holds no results");
    return EXIT_ALL_OK;
}

const struct subcommand command_export = {
    .name = "export",
    .rank = 65,
    .summary = "copy the current results out: each task's {out}, else the tables or its output",
    .usage = "[OPTIONS] DIR",
    .examples = "snug export results\n"
                "snug export --name align --as '{id}.{file}' --link for-anna",
    .run = run,
};
