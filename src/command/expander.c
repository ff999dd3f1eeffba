#include "command/expander.h"

#include <xxhash.h>

#include "command/environment_cache.h"
#include "command/worker_protocol.h"
#include "host/jvm.h"

struct expander {
    const struct command *command;
    const struct spec *spec;
    const struct strvec *columns;
    const struct container *container; /* or NULL */
    struct surroundings around;
    bool leaves_jvm; /* as in struct runtime_limits */
    struct environment_cache *environments;
    enum vary_type *column_types; /* under --python, for each column; else NULL */
};

static enum vary_type *find_column_types(const struct spec *spec, const struct strvec *columns)
{
    enum vary_type *types = xcalloc(columns->count + 1, sizeof *types);
    for (size_t i = 0; i < columns->count; i++) {
        const struct setting *vary = settings_find(&spec->vary, columns->items[i]);
        types[i] = vary ? vary_type_of(vary->text) : VARY_TEXT;
    }
    return types;
}

struct expander *expander_new(const struct command *command, const struct container *container)
{
    const struct spec *spec = command_spec(command);
    const struct strvec *columns = command_options(command)->columns;
    struct expander *self = xmalloc(sizeof *self);
    *self =
        (struct expander){command, spec, columns, container,
                          .column_types = spec->python ? find_column_types(spec, columns) : NULL};
    surroundings_read(&self->around, command_text(command));
    self->around.wrapped = container != NULL;
    /* A command of one word begins the text, and command/shell_strict.h sees to that. */
    size_t skip = spec->command.count == 1 ? strlen(spec->command.items[0]) : 0;
    self->leaves_jvm = jvm_errors_are_read(command_text(command) + skip);
    self->environments = environment_cache_new(&self->around);
    return self;
}

void expander_free(struct expander *self)
{
    if (!self)
        return;
    environment_cache_free(self->environments);
    free(self->column_types);
    free(self);
}

/* The template of that part, if its script is to say where it failed. */
static const struct template *reporting_template(const struct expander *self,
                                                 enum command_part part)
{
    if (part == COMMAND_MAIN) /* in the foreground, the line would reach the terminal */
        return command_is_for_worker(self->command) || self->spec->jobs == 0
                   ? NULL
                   : command_template_of(self->command, part);
    return part == COMMAND_CHECK ? command_template_of(self->command, part) : NULL;
}

char *expander_take_failure(const struct expander *self, enum command_part part, struct strbuf *log)
{
    const struct template *template = reporting_template(self, part);
    return template ? template_take_failure(template, log) : NULL;
}

/* Adds the variables of --env: with `varying`, those that have a placeholder; else the others. */
static bool add_user_env(const struct expander *self, const struct template_values *values,
                         bool varying, struct pairs *env, struct error *err)
{
    for (size_t i = 0; i < self->spec->env.count; i++) {
        const struct setting *setting = &self->spec->env.items[i];
        if (varying != (strchr(setting->text, '{') != NULL))
            continue;
        AUTO(str_free)
        char *value = template_expand_value(command_template_at(self->command, i), values, err);
        if (!value)
            return false;
        environment_add_user(env, setting->name, value);
    }
    return true;
}

/* Whether a recycled worker is forked from a lasting parent. In the foreground the worker must be
 * the only process, for the terminal's signals. */
static bool worker_forks(const struct spec *spec)
{
    return spec->python && spec->recycle && spec->jobs != 0;
}

static void add_python(const struct spec *spec, struct strvec *argv)
{
    strvec_push(argv, "python3");
    strvec_push(argv, "-c"); /* see bundled_worker in host/pool.h */
    strvec_push(argv, spec->python);
    if (worker_forks(spec))
        strvec_push(argv, "fork");
}

static bool expand_argv(const struct expander *self, enum command_part part,
                        const struct template_values *values, struct strvec *argv,
                        struct error *err)
{
    const struct template *template = command_template_of(self->command, part);
    if (part == COMMAND_CHECKPOINT_CHECK) {
        struct task file = *values->task;
        struct template_values of_file = *values;
        file.input = values->checkpoint;
        file.kind = TASK_FILE;
        if (!template_uses(template, "checkpoint"))
            of_file.task = &file;
        return template_expand(template, &of_file, argv, err);
    }
    if (template)
        return template_expand(template, values, argv, err);
    add_python(self->spec, argv);
    return true;
}

static struct runtime_limits runtime_limits_of(const struct expander *self,
                                               const struct command_values *values)
{
    const struct request *request = &values->template.request;
    return (struct runtime_limits){request->cpus,
                                   self->spec->request[RESOURCE_CPUS].text != NULL,
                                   request->mem_bytes / request_node_ranks(request),
                                   values->mem_ceiling_bytes / request_node_ranks(request),
                                   request->ranks,
                                   self->spec->on == ON_LOCAL,
                                   self->leaves_jvm};
}

static void prepend(struct strvec *words, const struct strvec *prefix)
{
    AUTO(strvec_free) struct strvec rest = *words;
    *words = (struct strvec){0};
    strvec_extend(words, prefix);
    strvec_extend(words, &rest);
}

/* Sets the expansion's environment, and has it run in the image if there is one. */
static void finish_expansion(const struct expander *self, const struct command_values *values,
                             const struct pairs *env, bool for_worker, struct expansion *expansion)
{
    struct runtime_limits limits = runtime_limits_of(self, values);
    environment_cache_list(self->environments, env, &limits, &expansion->env);
    if (!self->container)
        return;
    AUTO(strvec_free) struct strvec prefix = {0};
    size_t count = 0;
    const struct template *const *templates = command_templates(self->command, &count);
    struct container_task task = {&values->template, templates, count, self->columns->count,
                                  self->spec->cd_out && !for_worker ? values->template.out : NULL};
    container_wrap(self->container, &task, &prefix, &expansion->env);
    prepend(&expansion->argv, &prefix);
    prepend(&expansion->shown, &prefix);
}

/* Hashes words into a worker's key, without those that follow the memory limit. So a worker serves
 * tasks with other limits too; one that then runs out is replaced. */
static uint64_t hash_words(uint64_t hash, const struct strvec *words)
{
    for (size_t i = 0; i < words->count; i++)
        if (!runtimes_follows_memory(words->items[i]))
            hash = XXH64(words->items[i], strlen(words->items[i]) + 1, hash);
    return hash;
}

/* A worker's own environment holds only what all its tasks share; the rest is in each message. */
static bool prepare_worker(const struct expander *self, const struct command_values *values,
                           struct pairs *shared, struct expansion *expansion, struct error *err)
{
    AUTO(pairs_free) struct pairs own = {0};
    environment_add_task(&own, &values->template, values->gpu_memory_bytes);
    if (!add_user_env(self, &values->template, false, shared, err) ||
        !add_user_env(self, &values->template, true, &own, err))
        return false;
    for (size_t i = 0; i < own.count; i++) {
        if (pairs_get(shared, own.items[i].name))
            str_set(&own.items[i].value, NULL);
    }
    finish_expansion(self, values, shared, true, expansion);
    expansion->worker_key = hash_words(hash_words(0, &expansion->argv), &expansion->env) | 1;
    expansion->worker_forks = worker_forks(self->spec);
    expansion->message = protocol_message(values, self->columns, self->column_types, &own,
                                          self->spec->cd_out ? values->template.out : NULL);
    return true;
}

bool expander_expand(const struct expander *self, enum command_part part,
                     const struct command_values *values, struct expansion *expansion,
                     struct error *err)
{
    const struct template_values *template = &values->template;
    AUTO(pairs_free) struct pairs env = {0};
    if (!expand_argv(self, part, template, &expansion->argv, err))
        return false;
    strvec_extend(&expansion->shown, &expansion->argv);
    const struct template *reporting = reporting_template(self, part);
    if (reporting && !template_expand_reporting(reporting, template, &expansion->argv, err))
        return false;
    environment_add_process(&env, &self->around, &template->request, values->assigned,
                            values->spill_fraction);
    if (part == COMMAND_MAIN && command_is_for_worker(self->command))
        return prepare_worker(self, values, &env, expansion, err);
    environment_add_task(&env, template, values->gpu_memory_bytes);
    if (spec_has_batches(self->spec))
        pairs_set(&env, "SNUG_ID", NULL);
    if (!add_user_env(self, template, false, &env, err) ||
        !add_user_env(self, template, true, &env, err))
        return false;
    finish_expansion(self, values, &env, false, expansion);
    return true;
}

bool expander_show(const struct expander *self, const struct command_values *values,
                   struct expansion *expansion, struct error *err)
{
    return self->container
               ? expander_expand(self, COMMAND_MAIN, values, expansion, err)
               : expand_argv(self, COMMAND_MAIN, &values->template, &expansion->shown, err);
}

void expansion_free(struct expansion *expansion)
{
    strvec_free(&expansion->argv);
    strvec_free(&expansion->shown);
    strvec_free(&expansion->env);
    str_set(&expansion->message, NULL);
}
