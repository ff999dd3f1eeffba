#include "command/command.h"

#include "command/program.h"
#include "os/file.h"

struct command {
    const struct spec *spec;
    const struct tasklist *tasks;
    const struct container *container; /* or NULL */
    char *text;                        /* see program_text */
    bool function_takes_out;
    struct log_names *log_names;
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
    options.append_input = !spec->command_as_given && !command_is_for_worker(c->command) &&
                           !spec->gather.count && c->command->tasks->count;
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
    free(command);
}

const struct spec *command_spec(const struct command *command)
{
    return command->spec;
}

bool command_is_for_worker(const struct command *command)
{
    return command->spec->worker || command->spec->python;
}

const struct template *const *command_templates(const struct command *command, size_t *count)
{
    *count = command->count;
    return (const struct template *const *)command->all;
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
