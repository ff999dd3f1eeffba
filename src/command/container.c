#include "command/container.h"

#include <unistd.h>
#include <xxhash.h>

#include "command/image.h"
#include "command/mounts.h"
#include "host/gpu.h"
#include "os/file.h"
#include "os/subprocess.h"

enum { START_LIMIT_S = 600 };

struct container {
    const struct spec *spec;
    char *apptainer, *image, *cwd, *warning;
    const char *gpu_flag;
    bool has_shell;         /* it was seen to have /bin/sh */
    char *bash;             /* or NULL */
    struct strvec in_image; /* see mounts_add */
    struct strvec mounts;   /* that every task gets */
};

/* The host's values for these would put the host's software in place of the image's. */
static const char *const host_software[] = {"PYTHONPATH", "PYTHONHOME",  "PERL5LIB",    "R_HOME",
                                            "R_LIBS",     "R_LIBS_USER", "R_LIBS_SITE", "JAVA_HOME",
                                            "CLASSPATH",  "NODE_PATH",   "LD_PRELOAD",  "BASH_ENV"};
/* These would keep $TMPDIR, the scheduler's GPUs and a worker's descriptors from the task. */
static const char *const clearing[] = {"APPTAINER_CLEANENV", "APPTAINER_CONTAINALL",
                                       "APPTAINER_COMPAT"};

/* Prints where bash is, then the paths of two parts that are the image's and not the user's binds.
 */
static const char survey_script[] =
    "command -v bash || echo\n"
    "for top in /*; do\n"
    "  case $top in /dev|/proc|/sys|/tmp) continue;; esac\n"
    "  for path in \"$top\"/*; do\n"
    "    case ,$APPTAINER_BIND, in *,\"$top\",*|*,\"$path\"[,/]*) continue;; esac\n"
    "    if [ -e \"$path\" ]; then printf '%s\\n' \"$path\"; fi\n"
    "  done\n"
    "done\n";

static bool survey(struct container *self, struct error *err)
{
    char *argv[] = {self->apptainer,
                    "--silent",
                    "exec",
                    "--no-eval",
                    "--no-mount",
                    "home,cwd,tmp,bind-paths,hostfs",
                    "--pwd",
                    "/",
                    self->image,
                    "/bin/sh",
                    "-c",
                    (char *)survey_script,
                    NULL};
    AUTO(process_result_free) struct process_result result = {0};
    self->has_shell =
        subprocess_run(&(struct subprocess){argv, .limit_s = START_LIMIT_S}, &result, NULL);
    if (!self->has_shell && !strstr(strbuf_text(&result.err), "/bin/sh")) {
        image_note_failure(err, strbuf_text(&result.err));
        error_hint(err, "see whether Apptainer works here: apptainer exec %s true", self->image);
        return error_set(err, "cannot start a container of the image '%s'", self->spec->image);
    }
    AUTO(strvec_free) struct strvec lines = {0};
    strvec_split(&lines, strbuf_text(&result.out), '\n');
    str_set(&self->bash, NULL);
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i];
        if (*line == '/' && i == 0)
            self->bash = str_dup(line);
        else if (*line == '/')
            strvec_push(&self->in_image, line);
    }
    return true;
}

static bool make_ready(struct container *self, enum container_use use, struct error *err)
{
    const struct spec *spec = self->spec;
    AUTO(str_free) char *found = path_find_program("apptainer", NULL);
    if (!found) {
        error_hint(err, "install Apptainer, or load it first: module load apptainer");
        return error_set(err, "--image needs Apptainer, and there is no 'apptainer' on PATH");
    }
    str_set(&self->apptainer, path_absolute(found));
    return ((use == CONTAINER_STORED && image_is_stored(spec)) ||
            image_update(spec, self->apptainer, &self->warning, err)) &&
           survey(self, err);
}

/* Of --depends or --writes: each up to the folder that holds its first placeholder or wildcard. */
static void add_declared(struct container *self, const struct strvec *paths)
{
    for (size_t i = 0; i < paths->count; i++) {
        AUTO(str_free) char *fixed = str_ndup(paths->items[i], strcspn(paths->items[i], "{*?["));
        if (!str_equal(fixed, paths->items[i]))
            str_set(&fixed, path_dir(fixed));
        mounts_add(&self->mounts, &self->in_image, fixed, MOUNT_GIVEN);
    }
}

bool container_open(struct container **container, const struct spec *spec, enum container_use use,
                    struct error *err)
{
    if (!image_needs_apptainer(spec))
        return true;
    struct container *self = *container = xmalloc(sizeof *self);
    bool is_amd = gpu_may_be_amd() && access("/dev/nvidiactl", F_OK) != 0;
    *self = (struct container){spec,
                               str_dup("apptainer"),
                               image_path(spec),
                               path_absolute(""),
                               .gpu_flag = is_amd ? "--rocm" : "--nv",
                               .bash = str_dup("/bin/bash")};
    if (use != CONTAINER_PLANNED && !make_ready(self, use, err))
        return false;
    /* An attempt's $TMPDIR is made later, beneath one of the last three. */
    const char *always[] = {".", spec->dir, getenv("TMPDIR"), "/tmp", "/var/tmp"};
    for (size_t i = 0; i < ARRAY_LEN(always); i++)
        mounts_add(&self->mounts, &self->in_image, always[i], MOUNT_GIVEN);
    add_declared(self, &spec->depends);
    add_declared(self, &spec->writes);
    mounts_add(&self->mounts, &self->in_image, spec->python, MOUNT_NAMED);
    return true;
}

void container_free(struct container *container)
{
    if (!container)
        return;
    free(container->apptainer);
    free(container->image);
    free(container->cwd);
    free(container->warning);
    free(container->bash);
    strvec_free(&container->in_image);
    strvec_free(&container->mounts);
    free(container);
}

const char *container_warning(const struct container *container)
{
    return container->warning;
}

const char *container_bash(const struct container *container)
{
    return container->bash;
}

uint64_t container_hash(const struct container *container)
{
    AUTO(str_free) char *digest = image_digest(container->spec);
    return XXH64(digest, strlen(digest), 0);
}

/* --mount reads CSV, and so takes any path; --bind cannot take a comma or a colon. */
static char *mount_option(const char *path)
{
    AUTO(strbuf_free) struct strbuf field = {0};
    for (const char *at = path; *at; at++)
        strbuf_add(&field, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
    const char *quote = strpbrk(path, ",\"\r\n") ? "\"" : "";
    return str_printf("--mount=%ssrc=%s%s,%sdst=%s%s", quote, field.data, quote, quote, field.data,
                      quote);
}

/* Without --no-eval, Apptainer has a shell evaluate the values of variables. */
static void add_prefix(const struct container *self, const struct strvec *mounts, const char *cwd,
                       bool has_gpu, struct strvec *prefix)
{
    strvec_push(prefix, self->apptainer);
    strvec_push(prefix, "--silent");
    strvec_push(prefix, "exec");
    strvec_push(prefix, "--no-eval");
    if (has_gpu)
        strvec_push(prefix, self->gpu_flag);
    for (size_t i = 0; i < mounts->count; i++)
        strvec_take(prefix, mount_option(mounts->items[i]));
    const struct setting *home = settings_find(&self->spec->env, "HOME");
    if (home && !strchr(home->text, '{')) /* Apptainer takes this one only as an option */
        strvec_take(prefix, str_printf("--home=%s", home->text));
    strvec_take(prefix, str_printf("--pwd=%s", cwd ?: self->cwd));
    strvec_push(prefix, self->image);
}

bool container_has_program(const struct container *container, const char *name)
{
    static const char script[] = "[ -z \"$2\" ] || PATH=$2\n"
                                 "case $1 in */*) [ -x \"$1\" ];; *) command -v \"$1\";; esac";
    if (!container->has_shell) /* and there is no bash only once the image has been surveyed */
        return container->bash || !str_equal(name, "/bin/sh");
    const struct setting *path = settings_find(&container->spec->env, "PATH");
    const char *words[] = {"/bin/sh", "-c", script, "sh", name, path ? path->text : ""};
    AUTO(strvec_free) struct strvec mounts = {0};
    AUTO(strvec_free) struct strvec named = {0};
    AUTO(strvec_free) struct strvec argv = {0};
    strvec_extend(&mounts, &container->mounts);
    strvec_split(&named, path ? path->text : "", ':');
    strvec_push(&named, name);
    for (size_t i = 0; i < named.count; i++)
        mounts_add(&mounts, &container->in_image, named.items[i], MOUNT_NAMED);
    add_prefix(container, &mounts, NULL, false, &argv);
    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        strvec_push(&argv, words[i]);
    AUTO(process_result_free) struct process_result result = {0};
    subprocess_run(&(struct subprocess){argv.items, .limit_s = START_LIMIT_S}, &result, NULL);
    return result.status != 1 && result.status != 127;
}

/* Mounts what a value names: a path, or a list of paths. */
static void add_value(const struct container *self, struct strvec *mounts, const char *value)
{
    mounts_add(mounts, &self->in_image, value, MOUNT_NAMED);
    for (const char *at = value ? strpbrk(value, ",;:") : NULL; at; at = strpbrk(at + 1, ",;:")) {
        AUTO(str_free) char *item = str_ndup(at + 1, strcspn(at + 1, ",;:"));
        if (*item == '/' && item[1] != '/')
            mounts_add(mounts, &self->in_image, item, MOUNT_NAMED);
    }
}

static void add_task_mounts(const struct container *self, const struct container_task *task,
                            const struct template_values *values, struct strvec *mounts)
{
    const struct task *item = values->task;
    bool is_file = item->kind == TASK_FILE || item->kind == TASK_DIR;
    mounts_add(mounts, &self->in_image, item->input, is_file ? MOUNT_GIVEN : MOUNT_NAMED);
    for (size_t i = 0; item->cells && i < task->column_count; i++)
        add_value(self, mounts, item->cells[i]);
    for (size_t i = 0; values->names && i < values->names->count; i++)
        add_value(self, mounts, values->names->items[i].value);
    for (size_t i = 0; i < task->template_count; i++) {
        for (size_t k = 0; k < template_path_count(task->templates[i]); k++) {
            AUTO(str_free) char *path = template_expand_path(task->templates[i], k, values);
            add_value(self, mounts, path);
        }
    }
}

/* With the prefix, a variable outranks the image's own, and does not act on Apptainer itself. */
static void move_inside(struct strvec *env)
{
    AUTO(strvec_free) struct strvec changes = *env;
    *env = (struct strvec){0};
    for (size_t i = 0; i < ARRAY_LEN(host_software); i++)
        strvec_push(env, host_software[i]);
    for (size_t i = 0; i < ARRAY_LEN(clearing); i++)
        strvec_push(env, clearing[i]);
    strvec_push(env, "PYTHONNOUSERSITE=1");
    for (size_t i = 0; i < changes.count; i++) {
        const char *change = changes.items[i];
        bool is_apptainers = str_starts(change, "APPTAINER");
        if (is_apptainers || !strchr(change, '='))
            strvec_push(env, change);
        if (!is_apptainers && !str_starts(change, "HOME="))
            strvec_take(env, str_printf("APPTAINERENV_%s", change));
    }
}

void container_wrap(const struct container *container, const struct container_task *task,
                    struct strvec *prefix, struct strvec *env)
{
    AUTO(strvec_free) struct strvec mounts = {0};
    strvec_extend(&mounts, &container->mounts);
    add_task_mounts(container, task, task->values, &mounts);
    for (size_t i = 0; i < task->values->member_count; i++) {
        const struct template_member *member = &task->values->members[i];
        struct template_values alone = *task->values;
        alone.task = member->task;
        alone.names = member->names;
        alone.members = member;
        alone.member_count = 1;
        add_task_mounts(container, task, &alone, &mounts);
    }
    add_prefix(container, &mounts, task->cwd, task->values->request.gpus > 0, prefix);
    move_inside(env);
}
