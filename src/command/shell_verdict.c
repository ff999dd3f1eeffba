#include "command/shell_verdict.h"

#include <ctype.h>

#include "os/file.h"

static const char setup_programs[] = "module ml conda mamba micromamba spack";
static const char jumping_programs[] = "break continue return exit";
static const char answering_programs[] =
    "[ test true false let expr read getopts rg cmp diff ls command type which hash kill pidof "
    "mountpoint compgen declare shopt printenv tty";
/* These answer wherever they stand in a command, as after xargs or timeout. */
static const char searching_programs[] =
    "grep \\grep egrep fgrep zgrep bzgrep xzgrep zstdgrep pgrep";

struct function {
    const struct shell_command *syntax;
    enum shell_role role;
    bool is_tested;  /* some call of it is, or may be */
    bool is_unheard; /* it is called in a substitution, where set -e is off */
};

struct judge {
    const struct shell_text *script;
    const struct shell_outline *outline;
    struct judged_pipeline *pipelines;
    bool *asks;                 /* for each pipeline: it ends in a test, and && follows */
    struct function *functions; /* those that are defined so far */
    size_t function_count;
    bool has_sourced;
    bool relaxes;       /* the script has set +e, or the like */
    bool waits;         /* it has a `wait` */
    bool waits_for_all; /* with no argument */
    bool traps_signals;
};

static char *text_of(const struct judge *self, const struct shell_command *command)
{
    return shell_text_outline(
        &(struct shell_text){self->script->units + command->start, command->end - command->start});
}

static const struct judged_command *last_of(const struct judged_pipeline *pipeline)
{
    return &pipeline->commands[pipeline->count - 1];
}

/* The position of the first pipeline within it, or its own if there is none. */
static size_t first_within(const struct judged_pipeline *pipeline)
{
    return pipeline->syntax->commands[0].first_within;
}

static bool is_test(const struct judged_command *command)
{
    return command->role != SHELL_WORKS || command->syntax->errors == SHELL_ERRORS_MUTED;
}

static bool only_assigns(const struct shell_command *command)
{
    return command->is_simple && !command->program;
}

static void mark_tested(struct judge *self, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        self->pipelines[i].is_tested = true;
}

static void mark_deciding(struct judge *self, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        self->pipelines[i].decides = true;
}

/* For the pipelines within the command. The innermost construct decides. */
static void mark_reader(struct judge *self, const struct shell_command *command,
                        enum shell_outer_reader reader)
{
    for (size_t i = command->first_within; i < command->end_within; i++)
        if (!self->pipelines[i].outer_reader)
            self->pipelines[i].outer_reader = reader;
}

static struct function *find_function(const struct judge *self, const char *name)
{
    for (size_t i = self->function_count; i--;)
        if (str_equal(self->functions[i].syntax->defines, name))
            return &self->functions[i];
    return NULL;
}

/* Whether the word loads an environment, as in eval "$(conda shell.bash hook)". */
static bool is_setup_hook(const char *word)
{
    return str_starts(word + (*word == '"'), "$(") &&
           (strstr(word, "conda") || strstr(word, "mamba") || strstr(word, "modulecmd"));
}

/* Whether a word makes a test of its command, as in `xargs grep x` and `awk 'END {exit !n}'`. */
static bool makes_test(const struct shell_command *command, const char *word)
{
    const char *exits = str_ends(command->program, "awk") ? strstr(word, "exit") : NULL;
    return str_list_has(searching_programs, ' ', path_base(word)) ||
           (exits && !strchr(";}", exits[4 + strspn(exits + 4, " ")]));
}

/* A variable alone is a flag, as in `$verbose && echo`. */
static enum shell_role role_of_program(const struct judge *self,
                                       const struct shell_command *command)
{
    const char *name = command->program;
    const struct function *function = find_function(self, name);
    if (function)
        return function->role;
    if (str_list_has(jumping_programs, ' ', path_base(name)))
        return SHELL_JUMPS;
    bool is_flag = name[*name == '"'] == '$' && !strchr(name, '/') && command->word_count == 1;
    return is_flag || str_list_has(answering_programs, ' ', path_base(name)) ? SHELL_ANSWERS
                                                                             : SHELL_WORKS;
}

static bool has_flag(const char *word, char letter, const char *long_forms)
{
    return *word == '-' &&
           (word[1] == '-' ? str_list_has(long_forms, ' ', word) : strchr(word, letter) != NULL);
}

static void judge_program(struct judge *self, struct judged_command *command)
{
    const struct shell_command *syntax = command->syntax;
    const char *name = syntax->program;
    AUTO(str_free)
    char *argument = syntax->word_count > 1 ? shell_text_outline(&syntax->words[1]) : str_dup("");
    bool evaluates = str_equal(name, "eval");
    command->sources = syntax->is_simple && str_list_has("source .", ' ', name);
    command->sets_up = command->sources || (evaluates && is_setup_hook(argument)) ||
                       (syntax->is_simple && str_list_has(setup_programs, ' ', name));
    command->may_be_script |= evaluates || self->has_sourced || find_function(self, name) ||
                              shell_has_function(name) || strchr(name, '$');
    command->role = role_of_program(self, syntax);
    bool searches = false;
    for (size_t i = 0; i < syntax->word_count; i++) {
        AUTO(str_free) char *word = shell_text_outline(&syntax->words[i]);
        command->saves_copy |=
            i && str_equal(path_base(name), "tee") && *word != '-' && !str_starts(word, "/dev/");
        if (command->role == SHELL_WORKS && makes_test(syntax, word))
            command->role = SHELL_ANSWERS;
        searches |= str_list_has(searching_programs, ' ', path_base(word));
        command->only_asks |=
            searches && (syntax->discards_output || has_flag(word, 'q', "--quiet --silent"));
        command->filters |= searches && has_flag(word, 'v', "--invert-match");
        self->traps_signals |=
            i > 1 && str_equal(name, "trap") && !str_list_has("EXIT exit 0 ERR", ' ', word);
    }
    self->waits |= str_equal(name, "wait");
    self->has_sourced |= command->sources || evaluates;
    self->waits_for_all |= str_equal(name, "wait") && !*argument;
    self->relaxes |=
        str_equal(name, "set") && *argument == '+' && !str_list_has("+x +u +v", ' ', argument);
}

/* That of the && and || list that it ends with. [[ and (( hold none. */
static enum shell_role role_of_compound(const struct judge *self,
                                        const struct shell_command *command)
{
    if (command->first_within == command->end_within)
        return SHELL_ANSWERS;
    const struct judged_pipeline *last = &self->pipelines[command->end_within - 1];
    enum shell_role role = last_of(last)->role;
    return role == SHELL_WORKS && last->follows_test ? SHELL_ANSWERS : role;
}

static void judge_command(struct judge *self, struct judged_command *command, bool writes_to_pipe)
{
    const struct shell_command *syntax = command->syntax;
    command->may_be_script = !syntax->is_simple;
    if (syntax->program) {
        judge_program(self, command);
    } else if (syntax->defines) {
        mark_deciding(self, syntax->first_within, syntax->end_within);
        *ARRAY_PUSH(self->functions, self->function_count) = (struct function){
            syntax,
            .role = role_of_compound(self, syntax) == SHELL_WORKS ? SHELL_WORKS : SHELL_ANSWERS};
    } else if (!syntax->is_simple) {
        command->role = role_of_compound(self, syntax);
    }
    if (syntax->may_loop_forever)
        mark_reader(self, syntax, SHELL_ENDS_LOOP);
    if (!writes_to_pipe)
        return;
    const struct function *function = find_function(self, syntax->program);
    mark_reader(self, function ? function->syntax : syntax, SHELL_GOES_ON);
}

static bool counts_up(const struct judge *self, const struct shell_command *command)
{
    AUTO(str_free) char *text = text_of(self, command);
    if (!str_starts(text, "((") && !str_starts(text, "let "))
        return false;
    const char *at = text + (*text == '(' ? 2 : 3);
    for (at += strspn(at, " \"'"); isalnum((unsigned char)*at) || *at == '_';)
        at++;
    return str_starts(at, "++") && !at[2 + strspn(at + 2, " \"')")];
}

/* Whether what leads up to the command by && is a condition, as in `a && break` or `a && ok=1`. */
static bool takes_note(const struct judge *self, const struct judged_command *command)
{
    AUTO(str_free) char *text = text_of(self, command->syntax);
    return command->role == SHELL_JUMPS || (only_assigns(command->syntax) && !strpbrk(text, "(`>"));
}

/* The pipeline that && or || joins this one to, or NULL. */
static struct judged_pipeline *joined_before(const struct judge *self,
                                             const struct judged_pipeline *pipeline)
{
    return pipeline->syntax->is_joined ? &self->pipelines[first_within(pipeline) - 1] : NULL;
}

static const struct judged_pipeline *head_of_list(const struct judge *self,
                                                  const struct judged_pipeline *pipeline)
{
    while (pipeline->syntax->is_joined)
        pipeline = joined_before(self, pipeline);
    return pipeline;
}

/* For the last pipeline of a list. Only && may join that, and it must begin with tests. */
static void mark_guard(const struct judge *self, struct judged_pipeline *end)
{
    size_t tests_end = 0;
    if (last_of(end)->role != SHELL_WORKS || takes_note(self, last_of(end)))
        return;
    for (const struct judged_pipeline *at = end; (at = joined_before(self, at));) {
        if (at->syntax->before_or)
            return;
        tests_end = last_of(at)->role == SHELL_ANSWERS ? tests_end ?: last_of(at)->syntax->end : 0;
    }
    end->guard_start = tests_end ? head_of_list(self, end)->syntax->start : 0;
    end->guard_end = tests_end;
}

/* Marks what the pipeline's place in a list of && and || means for it, and for those before it. */
static void judge_in_list(struct judge *self, size_t index)
{
    struct judged_pipeline *pipeline = &self->pipelines[index];
    const struct shell_pipeline *syntax = pipeline->syntax;
    const struct judged_pipeline *before = joined_before(self, pipeline);
    size_t first = first_within(pipeline);
    if (before && takes_note(self, last_of(pipeline)))
        mark_tested(self, first_within(head_of_list(self, pipeline)), first);
    if (syntax->before_and || syntax->before_or)
        mark_deciding(self, first, index + 1);
    if (syntax->before_or)
        mark_tested(self, first_within(head_of_list(self, pipeline)), index + 1);
    self->asks[index] = syntax->before_and && is_test(last_of(pipeline));
    if (self->asks[index])
        mark_tested(self, first, index);
    pipeline->follows_test =
        before && before->syntax->before_and && (before->follows_test || is_test(last_of(before)));
    for (struct judged_pipeline *at = pipeline; syntax->before_status && at;
         at = joined_before(self, at))
        at->is_tested = true;
    if (syntax->ends_body)
        mark_guard(self, pipeline);
}

static void judge_pipeline(struct judge *self, size_t index)
{
    const struct shell_pipeline *syntax = &self->outline->pipelines[index];
    struct judged_pipeline *pipeline = &self->pipelines[index];
    *pipeline = (struct judged_pipeline){
        syntax, xcalloc(syntax->count, sizeof *pipeline->commands), syntax->count,
        .counts_up = syntax->count == 1 && counts_up(self, syntax->commands)};
    for (size_t i = 0; i < syntax->count; i++) {
        pipeline->commands[i].syntax = &syntax->commands[i];
        judge_command(self, &pipeline->commands[i], i + 1 < syntax->count);
    }
    if (syntax->in_condition || syntax->is_negated)
        mark_tested(self, first_within(pipeline), index + 1);
    judge_in_list(self, index);
}

static bool is_tested(const struct judge *self, size_t index)
{
    return self->pipelines[index].is_tested || self->asks[index];
}

/* Unless the script follows its background commands itself, their statuses are dropped: by `wait`,
 * or by its end. */
static void mark_background(struct judge *self)
{
    AUTO(str_free) char *text = shell_text_outline(self->script);
    if (self->relaxes || strstr(text, "kill"))
        return;
    bool wait_drops = self->waits_for_all && !self->traps_signals && !strstr(text, "$!");
    for (size_t i = 0; i < self->outline->count; i++) {
        struct judged_pipeline *at = &self->pipelines[i];
        if (!at->syntax->within_background || at->syntax->in_substitution || is_tested(self, i))
            continue;
        at->is_unheard = wait_drops;
        at->hides_writers = !self->waits && at->syntax->background_end;
        at->is_left_running = at->hides_writers && !is_test(last_of(at)) && !at->follows_test;
    }
}

/* A substitution is tested if the command that holds it is. */
static void mark_tested_substitution(struct judge *self, const struct shell_substitution *inner)
{
    struct judged_pipeline *holder = &self->pipelines[inner->holder];
    if (!inner->command || is_tested(self, inner->holder) || self->relaxes ||
        holder->commands[inner->command - holder->syntax->commands].sets_up ||
        (holder->syntax->within_background && !holder->is_unheard)) {
        mark_tested(self, inner->first, inner->end);
        return;
    }
    if (holder->decides)
        mark_deciding(self, inner->first, inner->end);
    /* x=$(grep ...) before && is a test, as the grep alone would be. */
    const struct judged_pipeline *last = &self->pipelines[inner->end - 1];
    for (size_t i = 0; i < last->count; i++)
        holder->is_tested |= only_assigns(inner->command) && holder->syntax->before_and &&
                             is_test(&last->commands[i]);
}

/* The innermost function that the pipeline is written in, or NULL. */
static const struct function *function_around(const struct judge *self, size_t index)
{
    size_t start = self->pipelines[index].syntax->start;
    for (const struct function *f = self->functions;
         f && f < self->functions + self->function_count; f++)
        if (f->syntax->start < start && start < f->syntax->end)
            return f;
    return NULL;
}

/* Passes on what holds for a command to the functions that it names. Returns whether that is news.
 * One that is an argument, as in `export -f` or `trap`, may be called in any way. */
static bool mark_calls(struct judge *self, size_t index, const struct shell_command *command)
{
    const struct function *caller = function_around(self, index);
    bool is_news = false;
    for (size_t i = 0; i < command->word_count; i++) {
        AUTO(str_free) char *word = shell_text_outline(&command->words[i]);
        struct function *called = find_function(self, word);
        if (!called)
            continue;
        bool tested = i || is_tested(self, index) || (caller && caller->is_tested) ||
                      command->errors == SHELL_ERRORS_MUTED ||
                      command->errors == SHELL_ERRORS_MERGED;
        bool unheard =
            self->pipelines[index].syntax->in_substitution || (caller && caller->is_unheard);
        is_news |= (tested && !called->is_tested) || (unheard && !called->is_unheard);
        called->is_tested |= tested;
        called->is_unheard |= unheard;
    }
    return is_news;
}

static void mark_functions(struct judge *self)
{
    for (bool is_news = self->function_count; is_news;) {
        is_news = false;
        for (size_t i = 0; i < self->outline->count; i++)
            for (size_t k = 0; k < self->pipelines[i].count; k++)
                is_news |= mark_calls(self, i, self->pipelines[i].commands[k].syntax);
    }
}

/* Marks what set -e misses in a function's body, and before a test that && follows. */
static void mark_unheard(struct judge *self, size_t index)
{
    struct judged_pipeline *at = &self->pipelines[index];
    const struct function *function = function_around(self, index);
    bool is_expected = at->is_tested || self->relaxes || at->syntax->within_background ||
                       (function && function->is_tested);
    bool goes_on = !at->syntax->is_final || at->syntax->in_substitution;
    at->is_question = last_of(at)->role == SHELL_ANSWERS && !at->syntax->before_status &&
                      (at->syntax->in_condition || at->syntax->before_or ||
                       (at->syntax->before_and && (at->is_tested || goes_on)));
    at->is_tested = is_tested(self, index);
    if (is_expected)
        return;
    at->hides_writers = self->asks[index] && goes_on;
    at->is_unheard = function && function->is_unheard && !at->is_tested;
}

/* Only an assignment passes a status on, and only the last. */
static void mark_unheard_substitution(struct judge *self, const struct shell_substitution *inner)
{
    bool assigns = inner->command && only_assigns(inner->command) &&
                   !self->pipelines[inner->holder].is_unheard;
    for (size_t i = inner->first; i < inner->end; i++) {
        struct judged_pipeline *at = &self->pipelines[i];
        at->is_unheard =
            !at->is_tested && !at->syntax->within_background && !(assigns && at->syntax->is_final);
    }
}

struct shell_verdict shell_verdict_of(const struct shell_text *script,
                                      const struct shell_outline *outline)
{
    AUTO(ptr_free) bool *asks = xcalloc(outline->count + 1, sizeof *asks);
    struct judge self = {script, outline, xcalloc(outline->count + 1, sizeof *self.pipelines),
                         .asks = asks};
    for (size_t i = 0; i < outline->count; i++)
        judge_pipeline(&self, i);
    mark_background(&self);
    for (size_t i = 0; i < outline->substitution_count; i++)
        mark_tested_substitution(&self, &outline->substitutions[i]);
    mark_functions(&self);
    for (size_t i = 0; i < outline->count; i++)
        mark_unheard(&self, i);
    for (size_t i = 0; i < outline->substitution_count; i++)
        mark_unheard_substitution(&self, &outline->substitutions[i]);
    free(self.functions);
    return (struct shell_verdict){self.pipelines, outline->count, self.has_sourced};
}

void shell_verdict_free(struct shell_verdict *verdict)
{
    for (size_t i = 0; i < verdict->count; i++)
        free(verdict->pipelines[i].commands);
    free(verdict->pipelines);
    *verdict = (struct shell_verdict){0};
}
