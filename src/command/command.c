#include "command/command.h"

#include <xxhash.h>

#include "command/environment.h"
#include "command/program.h"
#include "command/runtimes.h"
#include "command/worker_protocol.h"
#include "os/file.h"

struct command {
    const struct spec *spec;
    const struct tasklist *tasks;
    const struct container *container; /* or NULL */
    char *text;                        /* see program_text */
    bool function_takes_out;
    struct surroundings around;
    struct log_names *log_names;
    enum vary_type *column_types; /* under --python, for each column; else NULL */
    /* Each is NULL where its option is not given, and all are in `all` too. */
    struct template *command, *check, *checkpoint_check, *result_file;
    struct template **env, **expect;             /* as in the spec */
    struct strvec names, from_input, of_members; /* for `options` */
    struct strvec added;                         /* those of --batch and --gather */
    struct template_options options;
    struct template *by; /* or NULL */
    struct template **all;
    size_t count;
};

/* Compiles one template after another, and keeps the first error. */
struct compiler {
    struct command *command;
    struct template_options options;
    struct error *err;
    bool failed;
};

static struct template *keep(struct compiler *c, struct template *template)
{
    if (template)
        *ARRAY_PUSH(c->command->all, c->command->count) = template;
    c->failed |= !template;
    return template;
}

static struct template *compile_value(struct compiler *c, const char *text, const char *where)
{
    c->options.where = where;
    return text && !c->failed ? keep(c, template_compile_value(text, &c->options, c->err)) : NULL;
}

static struct template *compile_script(struct compiler *c, char *text, const char *where)
{
    struct strvec words = {(char *[]){text, NULL}, 1};
    c->options.where = where;
    return text && !c->failed ? keep(c, template_compile(&words, &c->options, c->err)) : NULL;
}

static bool is_worker(const struct spec *spec)
{
    return spec->worker || spec->python;
}

static void refuse_task_in_worker(struct compiler *c)
{
    static const char *const per_task[] = {"attempt", "out", "checkpoint"};
    const struct template *command = c->command->command;
    bool varies = template_mentions_input(command);
    for (size_t i = 0; i < ARRAY_LEN(per_task); i++)
        varies |= template_uses(command, per_task[i]);
    if (!varies)
        return;
    error_hint(c->err, "leave the placeholder out: each task's line has input, id, out and more");
    c->failed = !error_set(
        c->err, "a worker's command cannot name one task, since a worker serves many tasks");
}

static void compile_command(struct compiler *c)
{
    const struct spec *spec = c->command->spec;
    struct template_options options = c->options;
    options.where = NULL;
    options.append_input = !spec->command_as_given && !is_worker(spec) && !spec->gather.count &&
                           c->command->tasks->count;
    for (size_t i = 0; i < spec->env.count; i++)
        options.input_in_env |= template_refers_to_input(c->command->env[i]);
    c->command->command = keep(c, template_compile(&spec->command, &options, c->err));
    if (spec->worker && !c->failed)
        refuse_task_in_worker(c);
}

/* Without {checkpoint}, the file to check takes the place of the input. */
static void compile_checkpoint_check(struct compiler *c)
{
    char *text = c->command->spec->checkpoint_check;
    if (text && !strstr(text, "{checkpoint}")) {
        c->options.append_input = true;
        c->options.no_input = false;
        c->options.input_names = NULL;
        c->options.members = NO_MEMBERS;
        c->options.input_spelling = "{checkpoint}";
    }
    c->command->checkpoint_check = compile_script(c, text, "--checkpoint-check");
}

static enum vary_type *find_column_types(const struct spec *spec, const struct strvec *columns)
{
    enum vary_type *types = xcalloc(columns->count + 1, sizeof *types);
    for (size_t i = 0; i < columns->count; i++) {
        const struct setting *vary = settings_find(&spec->vary, columns->items[i]);
        types[i] = vary ? vary_type_of(vary->text) : VARY_TEXT;
    }
    return types;
}

static bool is_taken(const struct command *command, const char *name)
{
    return strvec_has(&command->names, name) ||
           task_find_column(&command->tasks->columns, name) >= 0;
}

static void list_names(struct command *command, const struct command_names *names)
{
    const struct spec *spec = command->spec;
    strvec_extend(&command->names, names->all);
    strvec_extend(&command->from_input, names->from_input);
    strvec_extend(&command->of_members, names->of_members);
    for (size_t i = 0; i < spec->after.count; i++) {
        AUTO(str_free) char *result = str_printf("%s.out", spec->after.items[i]);
        bool is_gathered = strvec_has(&spec->gather, spec->after.items[i]);
        strvec_push(&command->names, result);
        strvec_push(&command->from_input, result);
        if (is_gathered || spec_has_batches(spec))
            strvec_push(&command->of_members, result);
        if (is_gathered)
            strvec_take(&command->added, str_printf("%s.table", spec->after.items[i]));
    }
    if (spec->by && !is_taken(command, "by"))
        strvec_push(&command->added, "by");
    if ((spec->gather.count || spec_has_batches(spec)) && !is_taken(command, "members")) {
        strvec_push(&command->added, "members");
        strvec_push(&command->from_input, "members");
    }
}

/* A gather's --by may name what only its members have, so plan/gather.h checks that one. */
static void compile_by(struct compiler *c)
{
    const struct spec *spec = c->command->spec;
    struct template_options options = c->options;
    options.where = "--by";
    if (spec->by && !(c->command->by = template_compile_value(spec->by, &options, c->err)))
        c->failed = true;
    strvec_extend(&c->command->names, &c->command->added);
    c->options.by = c->command->by;
    c->options.members = spec->gather.count       ? GATHER_MEMBERS
                         : spec_has_batches(spec) ? BATCH_MEMBERS
                                                  : NO_MEMBERS;
    c->command->options = c->options;
}

static bool check_one_value(const struct template *template, const char *flag, struct error *err)
{
    const char *name = template ? template_repeated_name(template) : NULL;
    if (!name)
        return true;
    error_hint(err, "put it in the command, or make it the same for all with --by '{%s}'", name);
    return error_set(err, "%s takes one value, and {%s} has one for each member", flag, name);
}

static bool check_members(const struct command *command, const struct strvec *varying_lets,
                          struct error *err)
{
    const struct spec *spec = command->spec;
    for (size_t i = 0; i < spec->env.count; i++)
        if (!check_one_value(command->env[i], "--env", err))
            return false;
    for (size_t i = 0; spec->gather.count && i < varying_lets->count; i++) {
        if (!command_mentions(command, varying_lets->items[i]))
            continue;
        error_hint(err, "use {} and its parts, which are repeated, or add it to --by");
        return error_set(err, "{%s} is made from an input, and a gather has many",
                         varying_lets->items[i]);
    }
    for (size_t i = 0; spec_has_batches(spec) && i < spec->command.count; i++) {
        if (!strstr(spec->command.items[i], "SNUG_ID"))
            continue;
        error_hint(err, "write {id}, which is repeated for each member");
        return error_set(err, "a batch has no one id, so $SNUG_ID is not set");
    }
    return check_one_value(command->result_file, "--collect", err) &&
           (!spec_has_batches(spec) || !command->by || template_check_braces(command->by, err));
}

struct command *command_compile(const struct spec *spec, const struct tasklist *tasks,
                                const struct command_names *names,
                                const struct container *container, struct error *err)
{
    struct command *command = xcalloc(1, sizeof *command);
    *command = (struct command){.spec = spec,
                                .tasks = tasks,
                                .container = container,
                                .env = xcalloc(spec->env.count, sizeof(struct template *)),
                                .expect = xcalloc(spec->expect.count, sizeof(struct template *))};
    list_names(command, names);
    command->text = program_text(spec);
    command->function_takes_out = program_function_takes(spec, "out");
    command->column_types = spec->python ? find_column_types(spec, &tasks->columns) : NULL;
    surroundings_read(&command->around, command->text);
    command->around.wrapped = container != NULL;
    struct compiler c = {.command = command,
                         .err = err,
                         .options = {.columns = &tasks->columns,
                                     .names = &command->names,
                                     .input_names = &command->from_input,
                                     .member_names = &command->of_members,
                                     .shell = spec->shell,
                                     .in_image = container != NULL,
                                     .image_bash = container ? container_bash(container) : NULL,
                                     .no_input = tasks->count && !tasks->items[0].input,
                                     .cd_out = spec->cd_out}};
    compile_by(&c);
    command->log_names = log_names_compile(spec, tasks->count, &c.options);
    for (size_t i = 0; i < spec->env.count; i++)
        command->env[i] = compile_value(&c, spec->env.items[i].text, "--env");
    if (!spec->python && !c.failed)
        compile_command(&c);
    for (size_t i = 0; i < spec->expect.count; i++)
        command->expect[i] = compile_value(&c, spec->expect.items[i], "--expect");
    command->result_file = compile_value(&c, spec->collect_file, "--collect");
    command->check = compile_script(&c, spec->check, "--check");
    compile_checkpoint_check(&c);
    if (!c.failed && check_members(command, names->of_members, err))
        return command;
    command_free(command);
    return NULL;
}

void command_free(struct command *command)
{
    if (!command)
        return;
    for (size_t i = 0; i < command->count; i++)
        template_free(&command->all[i]);
    template_free(&command->by);
    strvec_free(&command->names);
    strvec_free(&command->from_input);
    strvec_free(&command->of_members);
    strvec_free(&command->added);
    free(command->all);
    free(command->env);
    free(command->expect);
    log_names_free(command->log_names);
    free(command->text);
    free(command->column_types);
    free(command);
}

const struct spec *command_spec(const struct command *command)
{
    return command->spec;
}

const struct template_options *command_options(const struct command *command)
{
    return &command->options;
}

bool command_adds_name(const struct command *command, const char *name)
{
    return strvec_has(&command->added, name);
}

const struct template *command_template_of(const struct command *command, enum command_part part)
{
    return part == COMMAND_MAIN    ? command->command
           : part == COMMAND_CHECK ? command->check
                                   : command->checkpoint_check;
}

bool command_mentions(const struct command *command, const char *name)
{
    for (size_t i = 0; i < command->count; i++)
        if (template_uses(command->all[i], name))
            return true;
    return false;
}

const char *command_text(const struct command *command)
{
    return command->text;
}

const struct log_names *command_log_names(const struct command *command)
{
    return command->log_names;
}

bool command_wants_out(const struct command *command)
{
    const struct spec *spec = command->spec;
    return command_mentions(command, "out") || spec->cd_out || spec->expect.count ||
           spec->checkpoint.count || spec->collect_file || command->function_takes_out;
}

bool command_uses(const struct command *command, const char *name)
{
    for (size_t i = 0; i < command->spec->env.count; i++)
        if (template_uses(command->env[i], name))
            return true;
    return command->command ? template_uses(command->command, name)
                            : program_function_takes(command->spec, name);
}

bool command_names_column(const struct command *command)
{
    for (size_t i = 0; i < command->count; i++)
        if (template_uses_columns(command->all[i]))
            return true;
    return false;
}

void command_hidden_columns(const struct command *command, struct strvec *names)
{
    for (size_t i = 0; i < command->count; i++)
        strvec_extend(names, template_hidden_columns(command->all[i]));
}

bool command_check_braces(const struct command *command, struct error *err)
{
    for (size_t i = 0; i < command->count; i++)
        if (!template_check_braces(command->all[i], err))
            return false;
    return true;
}

const char *command_input_remark(const struct command *command)
{
    return command->command ? template_input_remark(command->command) : NULL;
}

/* The template of that part, if its script is to say where it failed. */
static const struct template *reporting_template(const struct command *command,
                                                 enum command_part part)
{
    if (part == COMMAND_MAIN) /* in the foreground, the line would reach the terminal */
        return is_worker(command->spec) || command->spec->jobs == 0 ? NULL : command->command;
    return part == COMMAND_CHECK ? command->check : NULL;
}

char *command_take_failure(const struct command *command, enum command_part part,
                           struct strbuf *log)
{
    const struct template *template = reporting_template(command, part);
    return template ? template_take_failure(template, log) : NULL;
}

void command_warnings(const struct command *command, struct strvec *warnings)
{
    if (command->container && container_warning(command->container))
        strvec_push(warnings, container_warning(command->container));
    for (size_t i = 0; i < command->count; i++)
        strvec_extend(warnings, template_warnings(command->all[i]));
}

void command_strays(const struct command *command, struct strvec *names)
{
    for (size_t i = 0; i < command->count; i++)
        strvec_extend(names, template_strays(command->all[i]));
}

const struct template *command_template_at(const struct command *command, size_t index)
{
    size_t count = command->spec->env.count;
    return index < count ? command->env[index] : index == count ? command->command : NULL;
}

const struct template *command_check_template(const struct command *command)
{
    return command->check;
}

const char *command_program(const struct command *command)
{
    return command->command ? template_program(command->command) : "python3";
}

bool command_check_request(const struct command *command, const struct request *request,
                           struct error *err)
{
    for (size_t i = 0; i < command->count; i++)
        if (!template_check_request(command->all[i], request, err))
            return false;
    return true;
}

/* With `varying`, the values that have a placeholder; else the others. */
static bool add_user_env(const struct command *command, const struct template_values *values,
                         bool varying, struct pairs *env, struct error *err)
{
    for (size_t i = 0; i < command->spec->env.count; i++) {
        const struct setting *setting = &command->spec->env.items[i];
        if (varying != (strchr(setting->text, '{') != NULL))
            continue;
        AUTO(str_free) char *value = template_expand_value(command->env[i], values, err);
        if (!value)
            return false;
        environment_add_user(env, setting->name, value);
    }
    return true;
}

/* In the foreground the worker must be the only process, for the terminal's signals. */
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

static bool expand_argv(const struct command *command, enum command_part part,
                        const struct template_values *values, struct strvec *argv,
                        struct error *err)
{
    if (part == COMMAND_CHECK)
        return template_expand(command->check, values, argv, err);
    if (part == COMMAND_CHECKPOINT_CHECK) {
        struct task file = *values->task;
        struct template_values of_file = *values;
        file.input = values->checkpoint;
        file.kind = TASK_FILE;
        if (!template_uses(command->checkpoint_check, "checkpoint"))
            of_file.task = &file;
        return template_expand(command->checkpoint_check, &of_file, argv, err);
    }
    if (command->command)
        return template_expand(command->command, values, argv, err);
    add_python(command->spec, argv);
    return true;
}

static void tell_runtimes(const struct command *command, const struct command_values *values,
                          struct pairs *env)
{
    const struct request *request = &values->template.request;
    struct runtime_limits limits = {request->cpus,
                                    command->spec->request[RESOURCE_CPUS].text != NULL,
                                    request->mem_bytes / request_node_ranks(request),
                                    values->mem_ceiling_bytes / request_node_ranks(request),
                                    request->ranks,
                                    command->spec->on == ON_LOCAL};
    /* A value from --env is known, and is copied. Only one that is set later must be left to. */
    runtimes_tell(env, &limits, command->around.sets_omp && !pairs_get(env, "OMP_NUM_THREADS"));
}

static void prepend(struct strvec *words, const struct strvec *prefix)
{
    AUTO(strvec_free) struct strvec rest = *words;
    *words = (struct strvec){0};
    strvec_extend(words, prefix);
    strvec_extend(words, &rest);
}

/* Sets the expansion's environment, and has it run in the image if there is one. */
static void finish_expansion(const struct command *command, const struct template_values *values,
                             const struct pairs *env, bool for_worker, struct expansion *expansion)
{
    environment_list(env, &command->around, &expansion->env);
    if (!command->container)
        return;
    AUTO(strvec_free) struct strvec prefix = {0};
    struct container_task task = {values, (const struct template *const *)command->all,
                                  command->count, command->tasks->columns.count,
                                  command->spec->cd_out && !for_worker ? values->out : NULL};
    container_wrap(command->container, &task, &prefix, &expansion->env);
    prepend(&expansion->argv, &prefix);
    prepend(&expansion->shown, &prefix);
}

/* A worker serves tasks with other memory limits too. One that then runs out is replaced. */
static uint64_t hash_words(uint64_t hash, const struct strvec *words)
{
    for (size_t i = 0; i < words->count; i++)
        if (!runtimes_follows_memory(words->items[i]))
            hash = XXH64(words->items[i], strlen(words->items[i]) + 1, hash);
    return hash;
}

/* A worker's own environment holds only what all its tasks share; the rest is in each message. */
static bool prepare_worker(const struct command *command, const struct command_values *values,
                           struct pairs *shared, struct expansion *expansion, struct error *err)
{
    AUTO(pairs_free) struct pairs own = {0};
    environment_add_task(&own, &values->template, values->gpu_memory_bytes);
    if (!add_user_env(command, &values->template, false, shared, err) ||
        !add_user_env(command, &values->template, true, &own, err))
        return false;
    for (size_t i = 0; i < own.count; i++) {
        if (pairs_get(shared, own.items[i].name))
            str_set(&own.items[i].value, NULL);
    }
    tell_runtimes(command, values, shared);
    finish_expansion(command, &values->template, shared, true, expansion);
    expansion->worker_key = hash_words(hash_words(0, &expansion->argv), &expansion->env) | 1;
    expansion->worker_forks = worker_forks(command->spec);
    expansion->message =
        protocol_message(values, &command->tasks->columns, command->column_types, &own,
                         command->spec->cd_out ? values->template.out : NULL);
    return true;
}

bool command_expand(const struct command *command, enum command_part part,
                    const struct command_values *values, struct expansion *expansion,
                    struct error *err)
{
    const struct template_values *template = &values->template;
    AUTO(pairs_free) struct pairs env = {0};
    if (!expand_argv(command, part, template, &expansion->argv, err))
        return false;
    strvec_extend(&expansion->shown, &expansion->argv);
    const struct template *reporting = reporting_template(command, part);
    if (reporting && !template_expand_reporting(reporting, template, &expansion->argv, err))
        return false;
    environment_add_process(&env, &command->around, &template->request, values->assigned,
                            values->spill_fraction);
    if (part == COMMAND_MAIN && is_worker(command->spec))
        return prepare_worker(command, values, &env, expansion, err);
    environment_add_task(&env, template, values->gpu_memory_bytes);
    if (spec_has_batches(command->spec))
        pairs_set(&env, "SNUG_ID", NULL);
    if (!add_user_env(command, template, false, &env, err) ||
        !add_user_env(command, template, true, &env, err))
        return false;
    tell_runtimes(command, values, &env);
    finish_expansion(command, template, &env, false, expansion);
    return true;
}

void expansion_free(struct expansion *expansion)
{
    strvec_free(&expansion->argv);
    strvec_free(&expansion->shown);
    strvec_free(&expansion->env);
    str_set(&expansion->message, NULL);
}

bool command_expected(const struct command *command, const struct template_values *values,
                      struct strvec *paths, struct error *err)
{
    for (size_t i = 0; i < command->spec->expect.count; i++) {
        size_t count = template_repeated_name(command->expect[i]) ? values->member_count : 0;
        for (size_t k = 0; k < MAX(count, 1); k++) {
            struct template_values of_member = *values;
            of_member.members = count ? &values->members[k] : values->members;
            char *path = template_expand_value(command->expect[i], &of_member, err);
            if (!path)
                return false;
            strvec_take(paths, path);
        }
    }
    return true;
}

char *command_result_file(const struct command *command, const struct template_values *values,
                          struct error *err)
{
    return template_expand_value(command->result_file, values, err);
}
