#include "command/named_files.h"

#include <fnmatch.h>
#include <limits.h>
#include <unistd.h>
#include <xxhash.h>

#include "command/image.h"
#include "command/private_values.h"
#include "command/program.h"
#include "command/script_files.h"
#include "os/file.h"
#include "os/index_files.h"
#include "scheduler/image_pin.h"

/* One word that may be a path. */
struct path_source {
    const struct template *template;
    size_t index;
    enum path_use use;
    enum dep_role role;
    bool is_declared; /* by --depends or --writes */
    uint32_t slot;
    const char *word;
    bool repeats; /* for each member */
};

struct named_files {
    const struct spec *spec;
    const struct tasklist *tasks;
    const struct command *command;
    char *cwd, *run_dir; /* absolute, with a slash at the end */
    bool takes_row;      /* every cell reaches the command */
    struct template **templates;
    size_t template_count;
    struct path_source *sources; /* those with a placeholder, and those that are written */
    size_t source_count;
    struct attempt_paths shared;
    struct attempt_paths of_check; /* what --check names, and is the same for every task */
    struct strvec private_values;
};

static uint64_t hash_text(uint64_t seed, const char *text)
{
    return text ? XXH3_64bits_withSeed(text, strlen(text) + 1, seed) : seed + 1;
}

static uint32_t slot_of(const char *word)
{
    return (uint32_t)(hash_text(0, word) % 999999) + 1;
}

static bool is_number(const char *text)
{
    char *end;
    strtod(text, &end);
    return !*end && !text[strspn(text, "0123456789+-.eE")];
}

static bool may_be_path(const char *text)
{
    return *text && strlen(text) < PATH_MAX && !is_number(text) && !str_starts(text, "/dev/") &&
           !str_starts(text, "/proc/") && !str_starts(text, "/sys/");
}

/* One spelling for a file in the project, so that a copy of the project tracks its own files. */
static const char *tidy(const struct named_files *self, const char *path)
{
    if (self->spec->cd_out && str_starts(path, self->cwd))
        path += strlen(self->cwd);
    while (str_starts(path, "./") && path[2])
        path += 1 + strspn(path + 1, "/");
    return path;
}

static struct dependency *find_read(const struct attempt_paths *paths, const char *path)
{
    for (size_t i = 0; i < paths->reads.count; i++)
        if (str_equal(paths->reads.items[i].path, path))
            return &paths->reads.items[i];
    return NULL;
}

static void add_read(struct attempt_paths *paths, struct dependency dep)
{
    struct dependency *known = find_read(paths, dep.path);
    if (known && known->role == ROLE_NAMED && dep.role == ROLE_DECLARED)
        known->role = ROLE_DECLARED;
    if (known)
        return;
    dep.path = arena_dup(&paths->arena, dep.path);
    *ARRAY_PUSH(paths->reads.items, paths->reads.count) = dep;
}

static void add_with_indexes(struct attempt_paths *paths, struct dependency dep,
                             enum index_search search)
{
    AUTO(strvec_free) struct strvec indexes = {0};
    size_t count = paths->reads.count;
    add_read(paths, dep);
    if (paths->reads.count == count || dep.role == ROLE_INPUT_DIR)
        return;
    index_files_find(dep.path, search, &indexes);
    for (size_t i = 0; i < indexes.count; i++)
        add_read(paths, (struct dependency){indexes.items[i], ROLE_INDEX, .slot = dep.slot});
}

static void add_found_scripts(const struct named_files *self, const struct script_files *scripts,
                              struct attempt_paths *paths)
{
    const struct strvec *found = script_files_found(scripts);
    for (size_t i = 0; i < found->count; i++)
        add_read(paths, (struct dependency){.path = tidy(self, found->items[i])});
}

static bool is_for_python(enum path_use use)
{
    return use == PATH_PYTHON_DIR || use == PATH_PYTHON_CODE;
}

/* A word with no placeholder. Under --cd-out a relative one would be in {out}. */
static void add_shared_word(const struct named_files *self, const char *word, enum path_use use,
                            struct script_files *scripts, struct attempt_paths *paths)
{
    if (is_for_python(use)) {
        script_files_add_word(scripts, word, use);
        return;
    }
    bool searched = use == PATH_PROGRAM && !strchr(word, '/');
    AUTO(str_free) char *found = searched ? program_find(self->spec, word) : str_dup(word);
    if (!found || !may_be_path(found) || (self->spec->cd_out && *found != '/') ||
        program_is_installed(found, searched, self->cwd))
        return;
    const char *path = found + (searched && str_starts(found, self->cwd) ? strlen(self->cwd) : 0);
    add_with_indexes(paths, (struct dependency){.path = tidy(self, path)}, INDEX_ANY);
    script_files_add_word(scripts, path, use);
}

static bool is_repeat(const struct named_files *self, const struct path_source *source)
{
    for (const struct path_source *other = self->sources;
         other < self->sources + self->source_count; other++)
        if (str_equal(other->word, source->word) && other->is_declared == source->is_declared &&
            MAX(other->use, PATH_PROGRAM) == MAX(source->use, PATH_PROGRAM))
            return true;
    return false;
}

/* `scripts` is NULL for --depends and --writes. */
static void add_sources(struct named_files *self, const struct template *template,
                        enum path_use declared_use, struct script_files *scripts)
{
    bool is_declared = !scripts;
    for (size_t i = 0; i < template_path_count(template); i++) {
        struct template_path path = template_path_at(template, i);
        struct path_source source = {template,
                                     i,
                                     is_declared ? declared_use : path.use,
                                     is_declared             ? ROLE_DECLARED
                                     : path.use == PATH_GLOB ? ROLE_GLOB
                                                             : ROLE_NAMED,
                                     is_declared,
                                     path.varies ? slot_of(path.word) : 0,
                                     path.word,
                                     path.repeats};
        if (is_repeat(self, &source) || (path.varies && is_for_python(source.use)))
            continue;
        if (path.varies || source.use >= PATH_WRITE)
            *ARRAY_PUSH(self->sources, self->source_count) = source;
        AUTO(str_free)
        char *text = path.varies || source.use >= PATH_WRITE
                         ? NULL
                         : template_expand_path(template, i, &(struct template_values){0});
        if (text &&
            (is_declared || (path.use == PATH_GLOB && (*text == '/' || !self->spec->cd_out))))
            add_read(&self->shared, (struct dependency){tidy(self, text), .role = source.role});
        else if (text)
            add_shared_word(self, text, path.use, scripts, &self->shared);
    }
}

static bool add_option(struct named_files *self, const struct strvec *texts, enum path_use use,
                       struct template_options options, struct error *err)
{
    for (size_t i = 0; i < texts->count; i++) {
        struct template *template = template_compile_value(texts->items[i], &options, err);
        if (!template)
            return false;
        *ARRAY_PUSH(self->templates, self->template_count) = template;
        if (!template_check_braces(template, err))
            return false;
        add_sources(self, template, use, NULL);
    }
    return true;
}

static void add_program(struct named_files *self)
{
    const struct spec *spec = self->spec;
    AUTO(script_files_free) struct script_files *scripts = script_files_new(spec, self->cwd);
    AUTO(strvec_free) struct strvec image = {0};
    if (image_needs_apptainer(spec))
        image_dependencies(spec, &image);
    else if (image_pin_is_needed(spec))
        strvec_take(&image, image_pin_path(spec));
    for (size_t i = 0; i < image.count; i++)
        add_read(&self->shared, (struct dependency){.path = tidy(self, image.items[i])});
    if (spec->setup && access(spec->setup, R_OK) == 0) {
        add_read(&self->shared, (struct dependency){.path = tidy(self, spec->setup)});
        script_files_add_word(scripts, spec->setup, PATH_SOURCED);
    }
    if (spec->python)
        script_files_add_function(scripts);
    const struct template *template;
    for (size_t i = 0; (template = command_template_at(self->command, i)); i++) {
        add_sources(self, template, PATH_READ, scripts);
        self->takes_row |= template_uses(template, "row");
    }
    add_found_scripts(self, scripts, &self->shared);
}

static void add_check(struct named_files *self)
{
    const struct template *check = command_template_of(self->command, COMMAND_CHECK);
    AUTO(script_files_free) struct script_files *scripts = script_files_new(self->spec, self->cwd);
    AUTO(attempt_paths_free) struct attempt_paths named = {0};
    for (size_t i = 0; check && i < template_path_count(check); i++) {
        struct template_path path = template_path_at(check, i);
        AUTO(str_free)
        char *text =
            path.varies ? NULL : template_expand_path(check, i, &(struct template_values){0});
        if (text && path.use >= PATH_WRITE)
            strvec_push(&named.targets, tidy(self, text));
        else if (text && path.use != PATH_GLOB)
            add_shared_word(self, text, path.use, scripts, &named);
    }
    add_found_scripts(self, scripts, &named);
    for (const struct dependency *dep = named.reads.items;
         dep < named.reads.items + named.reads.count; dep++)
        if (access(dep->path, F_OK) == 0 && !named_files_is_log(dep) &&
            !attempt_paths_writes(&named, dep->path))
            add_read(&self->of_check, (struct dependency){dep->path, .role = ROLE_CHECK});
}

struct named_files *named_files_compile(const struct spec *spec, const struct tasklist *tasks,
                                        const struct command *command, struct error *err)
{
    AUTO(str_free) char *cwd = path_absolute("");
    AUTO(str_free) char *run_dir = path_absolute(spec->dir);
    struct named_files *self = xmalloc(sizeof *self);
    *self = (struct named_files){spec,
                                 tasks,
                                 command,
                                 path_join(cwd, ""),
                                 path_join(run_dir, ""),
                                 .takes_row = spec->worker || spec->python};
    if (spec->command_as_given) /* snug exec tracks nothing */
        return self;
    add_program(self);
    add_check(self);
    private_values_list(spec, command_text(command), &self->private_values);
    struct template_options depends = *command_options(command);
    depends.where = "--depends";
    depends.cd_out = false;
    struct template_options writes = depends;
    writes.where = "--writes";
    if (!add_option(self, &spec->depends, PATH_READ, depends, err) ||
        !add_option(self, &spec->writes, PATH_WRITE, writes, err))
        named_files_free(STEAL(self));
    return self;
}

void attempt_paths_free(struct attempt_paths *paths)
{
    free(paths->reads.items);
    strvec_free(&paths->declared_writes);
    strvec_free(&paths->targets);
    arena_free(&paths->arena);
}

void named_files_free(struct named_files *self)
{
    if (!self)
        return;
    for (size_t i = 0; i < self->template_count; i++)
        template_free(&self->templates[i]);
    attempt_paths_free(&self->shared);
    attempt_paths_free(&self->of_check);
    strvec_free(&self->private_values);
    free(self->templates);
    free(self->sources);
    free(self->cwd);
    free(self->run_dir);
    free(self);
}

static bool is_of_stage(const struct pair *name)
{
    return str_ends(name->name, ".out") || str_ends(name->name, ".table");
}

static bool names_hold(const struct pairs *names, const char *path)
{
    for (size_t i = 0; names && i < names->count; i++)
        if (is_of_stage(&names->items[i]) && path_is_within(path, names->items[i].value))
            return true;
    return false;
}

/* Whether the path is in an earlier stage's result. */
static bool stage_holding(const struct template_values *values, const char *path)
{
    return names_hold(values->names, path) ||
           (values->member_count && names_hold(values->members->names, path));
}

/* A value may also be a list, as in "a.fq,b.fq". */
static void add_value(const struct named_files *self, struct attempt_paths *paths,
                      struct dependency dep)
{
    if (!may_be_path(dep.path))
        return;
    dep.path = tidy(self, dep.path);
    if (find_read(paths, dep.path))
        return;
    bool exists = access(dep.path, F_OK) == 0;
    add_with_indexes(paths, dep, exists ? INDEX_OF_FILE : INDEX_OF_PREFIX);
    AUTO(strvec_free) struct strvec parts = {0};
    if (!exists && strpbrk(dep.path, ",;"))
        strvec_split(&parts, dep.path, *strpbrk(dep.path, ",;"));
    for (size_t i = 0; i < parts.count; i++)
        add_value(
            self, paths,
            (struct dependency){str_trim(parts.items[i]), .slot = dep.slot, .word = dep.word});
}

static void add_given(const struct named_files *self, const struct template_values *values,
                      struct attempt_paths *paths)
{
    const struct task *task = values->task;
    struct dependency input = {task->input, task->kind == TASK_DIR ? ROLE_INPUT_DIR : ROLE_INPUT,
                               .slot = slot_of("{}"), .word = "{}"};
    if (task->kind == TASK_FILE || task->kind == TASK_DIR) {
        input.path = tidy(self, input.path);
        add_with_indexes(paths, input, INDEX_OF_FILE);
    } else if (task->input && !task->piece && task->kind != TASK_GATHER) {
        add_value(self, paths, input);
    }
    for (size_t i = 0; self->takes_row && task->cells && i < self->tasks->columns.count; i++) {
        AUTO(str_free) char *word = str_printf("{%s}", self->tasks->columns.items[i]);
        add_value(self, paths,
                  (struct dependency){task->cells[i], .slot = slot_of(word),
                                      .word = arena_dup(&paths->arena, word)});
    }
    for (size_t i = 0; values->names && i < values->names->count; i++) {
        const struct pair *name = &values->names->items[i];
        if (!self->spec->worker && !command_uses(self->command, name->name))
            continue;
        AUTO(str_free) char *word = str_printf("{%s}", name->name);
        struct dependency dep = {name->value, .slot = slot_of(word),
                                 .word = arena_dup(&paths->arena, word)};
        if (is_of_stage(name) && str_starts(name->value, self->run_dir)) {
            dep.path += strlen(self->run_dir);
            dep.role = ROLE_STAGE;
            add_read(paths, dep);
        } else if (self->spec->worker || self->spec->python) {
            add_value(self, paths, dep);
        }
    }
}

static bool is_written(const char *path, const char *target, bool is_declared)
{
    return str_equal(path, target) || (is_declared && (path_is_within(path, target) ||
                                                       fnmatch(target, path, FNM_PATHNAME) == 0));
}

bool attempt_paths_writes(const struct attempt_paths *paths, const char *path)
{
    for (size_t i = 0; i < paths->declared_writes.count; i++)
        if (is_written(path, paths->declared_writes.items[i], true))
            return true;
    return strvec_has(&paths->targets, path);
}

/* Takes what is written out of the reads. What the task was given stays, as edited or added to. */
static void apply_write(const struct named_files *self, const struct path_source *source,
                        char *whole, struct attempt_paths *paths)
{
    size_t length = strlen(whole), kept = 0;
    if (length > 1 && whole[length - 1] == '/')
        whole[length - 1] = '\0';
    const char *target = tidy(self, whole);
    const char *in_run_dir = str_starts(whole, self->run_dir) ? whole + strlen(self->run_dir) : "";
    for (size_t i = 0; i < paths->reads.count; i++) {
        struct dependency dep = paths->reads.items[i];
        const char *as_seen = dep.role == ROLE_STAGE ? in_run_dir : target;
        bool written = is_written(dep.path, as_seen, source->is_declared);
        bool is_given = dep_is_input(&dep) || dep.role == ROLE_STAGE;
        if (is_given && (written || path_is_within(as_seen, dep.path)))
            dep.change = DURING_EDITED;
        written |= dep.role == ROLE_GLOB && fnmatch(dep.path, target, FNM_PATHNAME) == 0;
        if (is_given || !written)
            paths->reads.items[kept++] = dep;
    }
    paths->reads.count = kept;
    paths->appends |= source->use == PATH_APPEND;
    strvec_push(source->is_declared ? &paths->declared_writes : &paths->targets, target);
}

static bool is_in_out(const struct named_files *self, const struct template_values *values,
                      const struct path_source *source, const char *path)
{
    return path_is_within(path, values->out) ||
           (command_adds_name(self->command, "members") && values->names &&
            str_equal(path, pairs_get(values->names, "members"))) ||
           (self->spec->cd_out && *path != '/' && !source->is_declared);
}

static void add_from_words(const struct named_files *self, const struct template_values *values,
                           bool only_repeated, struct attempt_paths *paths)
{
    for (int writing = 0; writing <= 1; writing++) {
        for (size_t i = 0; i < self->source_count; i++) {
            const struct path_source *source = &self->sources[i];
            if ((source->use >= PATH_WRITE) != writing || (only_repeated && !source->repeats))
                continue;
            AUTO(str_free)
            char *path = template_expand_path(source->template, source->index, values);
            if (!path || is_in_out(self, values, source, path) || str_starts(path, "/dev/"))
                continue;
            struct dependency dep = {tidy(self, path), source->role, .slot = source->slot,
                                     .word = source->word};
            if (writing)
                apply_write(self, source, path, paths);
            else if (source->is_declared ||
                     (source->use == PATH_GLOB && !stage_holding(values, path)))
                add_read(paths, dep);
            else if (!stage_holding(values, path))
                add_value(self, paths, dep);
        }
    }
}

static void add_task(const struct named_files *self, const struct template_values *values,
                     struct attempt_paths *paths)
{
    add_given(self, values, paths);
    for (size_t i = 0; i < self->shared.reads.count; i++)
        add_read(paths, self->shared.reads.items[i]);
    add_from_words(self, values, false, paths);
}

/* Adds the members' results as dependencies. A gather depends on each member's result, whether or
 * not a word names it. */
static void add_gathered(const struct named_files *self, const struct template_values *values,
                         struct attempt_paths *paths)
{
    const struct pairs *results = values->members->names;
    for (size_t i = 0; i < results->count; i++)
        if (str_starts(results->items[i].value, self->run_dir))
            add_read(paths, (struct dependency){results->items[i].value + strlen(self->run_dir),
                                                ROLE_STAGE, .slot = slot_of("{members}")});
    add_from_words(self, values, true, paths);
}

/* `known` has the position of each path in `all`. */
static void merge_paths(struct attempt_paths *all, struct map *known,
                        const struct attempt_paths *more)
{
    for (size_t i = 0; i < more->reads.count; i++) {
        struct dependency dep = more->reads.items[i];
        if (map_get(known, dep.path) != MAP_MISSING)
            continue;
        dep.path = arena_dup(&all->arena, dep.path);
        dep.word = arena_dup(&all->arena, dep.word);
        map_add(known, dep.path, (uint32_t)all->reads.count);
        *ARRAY_PUSH(all->reads.items, all->reads.count) = dep;
    }
    strvec_extend(&all->declared_writes, &more->declared_writes);
    strvec_extend(&all->targets, &more->targets);
    all->appends |= more->appends;
}

void named_files_of(const struct named_files *self, const struct template_values *values,
                    struct attempt_paths *paths)
{
    bool gathers = self->spec->gather.count;
    if (self->spec->command_as_given)
        return;
    if (gathers || !values->member_count)
        add_task(self, values, paths);
    AUTO(map_free) struct map known = {0};
    for (uint32_t i = 0; values->member_count && i < paths->reads.count; i++)
        map_add(&known, paths->reads.items[i].path, i);
    for (size_t i = 0; i < values->member_count; i++) {
        AUTO(attempt_paths_free) struct attempt_paths own = {0};
        struct template_values member = *values;
        member.members = &values->members[i];
        member.member_count = 1;
        if (!gathers) {
            member.task = member.members->task;
            member.names = member.members->names;
        }
        (gathers ? add_gathered : add_task)(self, &member, &own);
        merge_paths(paths, &known, &own);
    }
    for (size_t i = 0; i < self->of_check.reads.count; i++)
        if (!attempt_paths_writes(paths, self->of_check.reads.items[i].path))
            add_read(paths, self->of_check.reads.items[i]);
}

bool named_files_may_be_private(const struct named_files *self, const char *word)
{
    return private_values_may_give(&self->private_values, word);
}

bool named_files_is_log(const struct dependency *dep)
{
    return dep->role == ROLE_NAMED && !dep->slot && str_ends(dep->path, ".log");
}

static uint64_t hash_texts(uint64_t hash, const struct strvec *texts)
{
    uint64_t sum = 0; /* so that their order does not matter */
    for (size_t i = 0; i < texts->count; i++)
        sum += hash_text(hash, texts->items[i]);
    return XXH3_64bits_withSeed(&sum, sizeof sum, hash);
}

uint64_t named_files_hash(const struct spec *spec, uint64_t command_hash)
{
    return hash_texts(hash_texts(command_hash, &spec->depends), &spec->writes) | 1;
}

uint64_t named_files_checks_hash(const struct spec *spec)
{
    if (!spec->expect.count && !spec->check && !spec->collect)
        return 0;
    uint64_t hash = hash_texts(spec->collect, &spec->expect);
    return hash_text(hash_text(hash, spec->check), spec->collect_file) | 1;
}
