#include "plan/visible.h"

#include <fts.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/map.h"
#include "os/file.h"
#include "scheduler/scheduler.h"
#include "settings/site_file.h"

struct visibility {
    const struct spec *spec;
    const struct scheduler_ops *ops;
    struct arena arena;
    struct map walked; /* the real paths of folders */
};

static void visibility_free(struct visibility *self)
{
    map_free(&self->walked);
    arena_free(&self->arena);
}

static bool check_links_in(struct visibility *self, char *folder, bool is_given, struct error *err);

/* A word may name one of the image's folders, or one such as "." that holds much else. */
static bool holds_tasks_files(const struct visibility *self, const char *folder)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(str_free) char *real = realpath(folder, NULL), *cwd = path_absolute("");
    return !path_is_within(cwd, real) &&
           self->ops->check_visible(self->spec, folder, true, &ignored);
}

static bool check_path(struct visibility *self, const char *path, bool is_given, bool with_folders,
                       struct error *err)
{
    struct stat status;
    if (stat(path, &status) != 0 ||
        !(S_ISREG(status.st_mode) || (S_ISDIR(status.st_mode) && with_folders)))
        return true;
    if (!self->ops->check_visible(self->spec, path, is_given, err))
        return false;
    bool is_walked = S_ISDIR(status.st_mode) && (is_given || holds_tasks_files(self, path));
    return !is_walked || check_links_in(self, (char *)path, is_given, err);
}

/* Whether it was not walked before. */
static bool is_new_folder(struct visibility *self, const char *folder)
{
    AUTO(str_free) char *real = realpath(folder, NULL);
    if (!real || map_get(&self->walked, real) != MAP_MISSING)
        return false;
    map_add(&self->walked, arena_dup(&self->arena, real), 0);
    return true;
}

/* The run directory's own links are no task's input. */
static bool check_links_in(struct visibility *self, char *folder, bool is_given, struct error *err)
{
    if (!is_new_folder(self, folder))
        return true;
    struct stat run_dir;
    bool has_run_dir = stat(self->spec->dir, &run_dir) == 0, fine = true;
    FTS *walk =
        fts_open((char *[]){folder, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    for (FTSENT *entry; fine && walk && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_D && has_run_dir && file_is_same(entry->fts_statp, &run_dir))
            fts_set(walk, entry, FTS_SKIP);
        if (entry->fts_info == FTS_SL &&
            !(fine = check_path(self, entry->fts_path, is_given, true, err)))
            error_note(err, "the link '%s' leads there", entry->fts_path);
    }
    if (walk)
        fts_close(walk);
    return fine;
}

static bool check_matches(struct visibility *self, const char *pattern, bool is_given,
                          bool with_folders, struct error *err)
{
    glob_t matches = {0};
    bool fine = true;
    if (!str_starts(pattern, "/proc/") && !str_starts(pattern, "/sys/"))
        glob(pattern, GLOB_BRACE, NULL, &matches);
    for (size_t i = 0; fine && i < matches.gl_pathc; i++)
        fine = check_path(self, matches.gl_pathv[i], is_given, with_folders, err);
    if (!fine)
        error_note(err, "it is found through the pattern '%s'", pattern);
    globfree(&matches);
    return fine;
}

/* A word that is the same for all tasks is seldom meant as the folder of that name. */
static bool check_dependency(struct visibility *self, const struct dependency *dep,
                             struct error *err)
{
    bool is_given = dep_is_input(dep) || dep->role == ROLE_DECLARED;
    bool with_folders = is_given || dep->slot;
    if ((dep->role == ROLE_GLOB || dep->role == ROLE_DECLARED) && access(dep->path, F_OK) != 0)
        return check_matches(self, dep->path, is_given, with_folders, err);
    return check_path(self, dep->path, is_given, with_folders, err);
}

static bool check_task(struct visibility *self, const struct plan *plan, size_t position,
                       struct error *err)
{
    const struct job_def *def = plan->def;
    const struct planned *item = &plan->work.items[position];
    const struct task *task = &def->tasks.items[item->task];
    if (task->piece && !self->ops->check_visible(def->spec, task->input, true, err))
        return false;
    AUTO(pairs_free) struct pairs names = {0};
    AUTO(attempt_paths_free) struct attempt_paths paths = {0};
    job_def_names(def, task, &item->request, NULL, &names);
    named_files_of(def->named_files, &(struct template_values){task, .names = &names}, &paths);
    for (const struct dependency *dep = paths.reads.items;
         dep < paths.reads.items + paths.reads.count; dep++) {
        if ((position && !dep->slot) || dep->role == ROLE_STAGE || check_dependency(self, dep, err))
            continue;
        if (dep->slot)
            error_note(err, "the task '%s' names it", task->id);
        return false;
    }
    return true;
}

bool visible_check(const struct plan *plan, struct error *err)
{
    const struct scheduler_ops *ops = scheduler_find(plan->def->spec->on);
    AUTO(visibility_free) struct visibility self = {.spec = plan->def->spec, .ops = ops};
    for (size_t i = 0; ops && ops->check_visible && i < plan->work.count; i++)
        if (!check_task(&self, plan, i, err))
            return false;
    return true;
}

bool visible_check_settings(const struct spec *spec, struct error *err)
{
    const struct scheduler_ops *ops = scheduler_find(spec->on);
    AUTO(str_free) char *site_file = site_file_find(spec->site);
    const char *paths[] = {site_file, spec->rules, spec->setup};
    for (size_t i = 0; ops && ops->check_visible && i < ARRAY_LEN(paths); i++) {
        if (!paths[i] || ops->check_visible(spec, paths[i], true, err))
            continue;
        error_note(err, "with --detach, a job reads it to start '%s'", spec->name);
        return false;
    }
    return true;
}
