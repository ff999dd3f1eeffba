#include <unistd.h>

#include "base/text.h"
#include "cli/announce.h"
#include "cli/export_dir.h"
#include "cli/lookup.h"
#include "cli/subcommand.h"
#include "command/template.h"
#include "os/safe_path.h"
#include "report/phrase.h"
#include "store/names.h"
#include "store/outputs.h"

enum { MAX_NAMED = 20 };

/* The files to export, all found and named before the first is copied. */
struct export_list {
    const struct view *view;
    struct template *template; /* of --as, or NULL */
    struct strvec sources, names;
    struct map index; /* of the names */
    size_t results, left_out;
};

static void export_list_free(struct export_list *list)
{
    template_free(&list->template);
    map_free(&list->index);
    strvec_free(&list->sources);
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

static bool refuse_twins(const struct export_list *list, uint32_t first, const char *second,
                         struct error *err)
{
    error_note(err, "'%s'", list->sources.items[first]);
    error_note(err, "'%s'", second);
    error_hint(err, "add to --as what tells them apart, such as {id} or {file}");
    return error_set(err, "two files need the name '%s'", list->names.items[first]);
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
    strvec_take(&list->names, name);
    strvec_push(&list->sources, source);
    uint32_t at = (uint32_t)list->names.count - 1, first = map_add(&list->index, name, at);
    return first == at || refuse_twins(list, first, source, err);
}

/* A link is copied as the file that it leads to, unless another user could have aimed it. */
static bool add_folder(struct export_list *list, const struct task *task, const char *result,
                       const char *folder, struct error *err)
{
    AUTO(str_free) char *path = path_join(result, folder);
    AUTO(fd_close) int dir = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO(strvec_free) struct strvec entries = {0};
    if (dir < 0 || !safe_list(dir, &entries))
        return error_errno(err, "cannot read '%s'", path);
    for (size_t i = 0; i < entries.count; i++) {
        AUTO(str_free)
        char *file = *folder ? path_join(folder, entries.items[i]) : str_dup(entries.items[i]);
        AUTO(str_free) char *source = path_join(result, file);
        struct stat own = {0}, st = {0};
        lstat(source, &own);
        if (!S_ISLNK(own.st_mode) || own.st_uid == geteuid())
            stat(source, &st);
        if (!S_ISDIR(own.st_mode) && !S_ISREG(st.st_mode))
            announce_line(
                "warning: left out '%s', which is not a regular file, nor a link of yours to one",
                source);
        else if (!(S_ISDIR(own.st_mode) ? add_folder(list, task, result, file, err)
                                        : add_file(list, task, source, file, err)))
            return false;
    }
    return true;
}

/* In a live run, out/ has the older result until the new one is renamed there. */
static bool is_published(const struct ledger *ledger, const struct task_view *task)
{
    AUTO(place_free) struct place place = outputs_place(ledger, task->id, task->last->n);
    AUTO(str_free) char *out = outputs_out_path(&place);
    struct stat st;
    return lstat(out, &st) != 0 || !S_ISDIR(st.st_mode);
}

static bool find_files(struct export_list *list, struct error *err)
{
    const struct view *view = list->view;
    for (size_t i = 0; i < view->tasks.count; i++) {
        struct task_view task = view_task(view, i);
        bool is_ok = task.status == STATUS_OK && task.last;
        if (task.status == STATUS_WITHDRAWN ||
            (is_ok && (!task.last->has_out || task.last->is_follower)))
            continue;
        if (!is_ok || !is_published(view->ledger, &task)) {
            list->left_out++;
            continue;
        }
        AUTO(str_free) char *result = outputs_result_path(view->ledger, task.id);
        list->results++;
        if (!add_folder(list, &view->tasks.items[i], result, "", err))
            return false;
    }
    return true;
}

static bool check_name(const struct export_list *list, const struct export_dir *dir,
                       const char *path, size_t at, struct error *err)
{
    AUTO(str_free) char *folder = str_dup(list->names.items[at]);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        if (map_get(&list->index, folder) != MAP_MISSING)
            return refuse_twins(list, map_get(&list->index, folder), list->sources.items[at], err);
    }
    struct stat source = {0};
    stat(list->sources.items[at], &source);
    if (export_dir_look(dir, list->names.items[at], &source) != EXPORT_FOREIGN)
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

static int run(const struct invocation *call, struct error *err)
{
    const char *path = call->operands.items[0];
    AUTO(views_close) struct views views = {0};
    if (!lookup_open(call, SCOPE_LATEST, &views, err))
        return EXIT_REFUSED;
    const char *name = ledger_name(views.items[0].ledger);
    AUTO(export_list_free) struct export_list list = {.view = views.items};
    AUTO(export_dir_close) struct export_dir *dir = export_dir_open(path, name);
    if ((call->flags.as && !compile(&list, call->flags.as, err)) || !find_files(&list, err))
        return EXIT_REFUSED;
    for (size_t i = 0; i < list.names.count; i++)
        if (!check_name(&list, dir, path, i, err))
            return EXIT_REFUSED;
    size_t written = 0;
    for (size_t i = 0; i < list.names.count; i++) {
        struct stat source = {0};
        stat(list.sources.items[i], &source);
        if (export_dir_look(dir, list.names.items[i], &source) == EXPORT_CURRENT)
            continue;
        if (!export_dir_put(dir, list.names.items[i], list.sources.items[i], call->flags.link, err))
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
        announce_line("  no task has an {out}; 'snug cat' prints their standard output");
    return EXIT_ALL_OK;
}

const struct subcommand command_export = {
    .name = "export",
    .rank = 65,
    .summary = "copy the current results out of the run directory",
    .usage = "[OPTIONS] DIR",
    .examples = "snug export results\n"
                "snug export --name align --as '{id}.{file}' --link for-anna",
    .run = run,
};
