/* Bash's grammar, by recursive descent over the tokens of shell_syntax.c. */
#include "command/shell_outline.h"

#include <ctype.h>

#include "command/shell_reader.h"
#include "os/file.h"

enum { MAX_DEPTH = 200 };

static const char list_enders[] = "} then elif else fi do done esac";
static const char setup_programs[] = "module ml conda mamba micromamba spack";
static const char jumping_programs[] = "break continue return exit";
static const char answering_programs[] =
    "[ test true false let expr read getopts rg cmp diff ls command type which hash kill pidof "
    "mountpoint compgen declare shopt printenv tty";
/* These answer wherever they stand in a command, as after xargs or timeout. */
static const char searching_programs[] =
    "grep \\grep egrep fgrep zgrep bzgrep xzgrep zstdgrep pgrep";

/* The pipelines of a function's body. */
struct function {
    char *name;
    size_t first, end;
    enum shell_role role;
};

struct shell_parser {
    const struct shell_text *script;
    struct shell_outline *outline;
    const struct shell_token *at, *end;
    struct function *functions;
    size_t function_count;
    unsigned depth;
    bool failed, in_condition, in_substitution;
    bool has_sourced, sets_arguments;
    bool relaxes;       /* it has set +e, or the like */
    bool waits_for_all; /* it has a `wait` with no argument */
};

static void parse_list(struct shell_parser *p);
static void parse_command(struct shell_parser *p, struct shell_command *command);

static struct shell_text slice(const struct shell_parser *p, size_t start, size_t end)
{
    return (struct shell_text){p->script->units + start, end - start};
}

static char *token_text(const struct shell_parser *p, const struct shell_token *token)
{
    struct shell_text text = slice(p, token->start, token->end);
    return shell_text_outline(&text);
}

static bool at_kind(const struct shell_parser *p, enum shell_token_kind kind)
{
    return !p->failed && p->at < p->end && p->at->kind == kind;
}

/* Whether the next token is one of `names`, as written: a quoted word is no keyword. */
static bool at_token(const struct shell_parser *p, enum shell_token_kind kind, const char *names)
{
    if (!at_kind(p, kind))
        return false;
    struct shell_text text = slice(p, p->at->start, p->at->end);
    return shell_text_is(&text, names);
}

static bool accept_word(struct shell_parser *p, const char *names)
{
    bool found = at_token(p, SHELL_WORD, names);
    p->at += found;
    return found;
}

static bool accept_operator(struct shell_parser *p, const char *names)
{
    bool found = at_token(p, SHELL_OPERATOR, names);
    p->at += found;
    return found;
}

static void require(struct shell_parser *p, bool found)
{
    p->failed |= !found;
}

static void skip_newlines(struct shell_parser *p)
{
    while (accept_operator(p, "\n")) {
    }
}

/* Moves past the next token of that kind and name, such as the ]] that ends a test. */
static void skip_through(struct shell_parser *p, enum shell_token_kind kind, const char *name)
{
    while (p->at < p->end && !at_token(p, kind, name))
        p->at++;
    require(p, p->at < p->end);
    p->at += !p->failed;
}

/* After the "(" of an array or of a pattern such as @(a|b). */
static void skip_parentheses(struct shell_parser *p)
{
    size_t depth = 1;
    for (; depth && p->at < p->end; p->at++) {
        depth += at_token(p, SHELL_OPERATOR, "(");
        depth -= at_token(p, SHELL_OPERATOR, ")");
    }
    require(p, !depth);
}

static void note_hidden(struct shell_parser *p, const char *construct)
{
    if (!p->outline->hidden_by_sh)
        p->outline->hidden_by_sh = construct;
}

static bool accept_redirection(struct shell_parser *p, struct shell_command *command)
{
    if (!at_kind(p, SHELL_REDIRECTION))
        return false;
    AUTO(str_free) char *text = token_text(p, p->at++);
    if (*text == '&')
        note_hidden(p, "'&>'");
    bool discards = str_ends(text, "/dev/null") || str_equal(text, "2>&-");
    bool merges = str_equal(text, "2>&1");
    if (*text != '&' && !str_starts(text, "2>") && !(discards && str_starts(text, ">&"))) {
        command->discards_output |= discards && !strchr(text, '<');
        return true;
    }
    command->errors = discards || (merges && command->discards_output) ? SHELL_ERRORS_MUTED
                      : merges                                         ? SHELL_ERRORS_MERGED
                                                                       : SHELL_ERRORS_MOVED;
    p->outline->redirects_errors = true;
    return true;
}

static const struct shell_command *last_of(const struct shell_pipeline *pipeline)
{
    return &pipeline->commands[pipeline->count - 1];
}

/* The role of the && and || list that ends with this pipeline. */
static enum shell_role role_of_list(const struct shell_pipeline *last)
{
    enum shell_role role = last_of(last)->role;
    return role == SHELL_WORKS && last->follows_test ? SHELL_ANSWERS : role;
}

static bool is_test(const struct shell_command *command)
{
    return command->role != SHELL_WORKS || command->errors == SHELL_ERRORS_MUTED;
}

static void mark_tested(struct shell_outline *outline, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        outline->pipelines[i].is_tested = true;
}

static void mark_deciding(struct shell_outline *outline, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        outline->pipelines[i].decides = true;
}

/* The innermost construct decides. */
static void mark_reader(struct shell_parser *p, size_t first, size_t end,
                        enum shell_outer_reader reader)
{
    for (size_t i = first; i < end; i++)
        if (!p->outline->pipelines[i].outer_reader)
            p->outline->pipelines[i].outer_reader = reader;
}

static const struct function *find_function(const struct shell_parser *p, const char *name)
{
    for (size_t i = p->function_count; i--;)
        if (str_equal(p->functions[i].name, name))
            return &p->functions[i];
    return NULL;
}

static void parse_condition(struct shell_parser *p)
{
    bool before = p->in_condition;
    p->in_condition = true;
    parse_list(p);
    p->in_condition = before;
}

static void parse_if(struct shell_parser *p)
{
    do {
        parse_condition(p);
        require(p, accept_word(p, "then"));
        parse_list(p);
    } while (accept_word(p, "elif"));
    if (accept_word(p, "else"))
        parse_list(p);
    require(p, accept_word(p, "fi"));
}

static void parse_loop_body(struct shell_parser *p)
{
    bool in_braces = accept_word(p, "{");
    require(p, in_braces || accept_word(p, "do"));
    parse_list(p);
    require(p, accept_word(p, in_braces ? "}" : "done"));
    note_hidden(p, "a loop");
}

static void parse_while(struct shell_parser *p)
{
    size_t first = p->outline->count;
    parse_condition(p);
    parse_loop_body(p);
    mark_reader(p, first, p->outline->count, SHELL_ENDS_LOOP);
}

static void parse_for(struct shell_parser *p)
{
    size_t first = p->outline->count;
    bool counts = at_kind(p, SHELL_ARITHMETIC);
    require(p, counts || at_kind(p, SHELL_WORD));
    p->at += !p->failed;
    skip_newlines(p);
    if (accept_word(p, "in"))
        while (at_kind(p, SHELL_WORD) || at_token(p, SHELL_OPERATOR, "("))
            if (p->at++->kind == SHELL_OPERATOR)
                skip_parentheses(p);
    accept_operator(p, ";");
    skip_newlines(p);
    parse_loop_body(p);
    if (counts)
        mark_reader(p, first, p->outline->count, SHELL_ENDS_LOOP);
}

static void parse_case(struct shell_parser *p)
{
    require(p, at_kind(p, SHELL_WORD));
    p->at += !p->failed;
    skip_newlines(p);
    require(p, accept_word(p, "in"));
    for (skip_newlines(p); !p->failed && !accept_word(p, "esac"); skip_newlines(p)) {
        accept_operator(p, "(");
        skip_parentheses(p);
        parse_list(p);
        require(p, accept_operator(p, ";; ;& ;;&") || at_token(p, SHELL_WORD, "esac"));
    }
}

/* False if no compound command starts here. */
static bool parse_compound(struct shell_parser *p, struct shell_command *command)
{
    size_t first = p->outline->count;
    if (accept_operator(p, "(")) {
        parse_list(p);
        require(p, accept_operator(p, ")"));
    } else if (accept_word(p, "{")) {
        parse_list(p);
        require(p, accept_word(p, "}"));
    } else if (accept_word(p, "[[")) {
        skip_through(p, SHELL_WORD, "]]");
        note_hidden(p, "'[['");
    } else if (at_kind(p, SHELL_ARITHMETIC)) {
        p->at++;
        note_hidden(p, "'(('");
    } else if (accept_word(p, "if")) {
        parse_if(p);
    } else if (accept_word(p, "while until")) {
        parse_while(p);
    } else if (accept_word(p, "for select")) {
        parse_for(p);
    } else if (accept_word(p, "case")) {
        parse_case(p);
    } else {
        return false;
    }
    command->role = p->outline->count == first /* [[ or (( */
                        ? SHELL_ANSWERS
                        : role_of_list(&p->outline->pipelines[p->outline->count - 1]);
    while (accept_redirection(p, command)) {
    }
    return true;
}

static bool at_function_name(const struct shell_parser *p)
{
    const shell_unit *units = p->script->units;
    return at_kind(p, SHELL_WORD) && p->end - p->at > 2 && units[p->at->end - 1] != '=' &&
           p->at[1].kind == SHELL_OPERATOR && units[p->at[1].start] == '(' &&
           units[p->at[2].start] == ')';
}

static void parse_function(struct shell_parser *p)
{
    require(p, at_kind(p, SHELL_WORD));
    if (p->failed)
        return;
    bool has_parentheses = at_function_name(p);
    struct function function = {.name = token_text(p, p->at), .first = p->outline->count};
    p->at += has_parentheses ? 3 : 1;
    skip_newlines(p);
    struct shell_command body = {0};
    require(p, parse_compound(p, &body));
    function.end = p->outline->count;
    mark_deciding(p->outline, function.first, function.end);
    function.role = body.role == SHELL_WORKS ? SHELL_WORKS : SHELL_ANSWERS;
    *ARRAY_PUSH(p->functions, p->function_count) = function;
    p->outline->defines_functions = true;
}

static bool is_assignment(const char *word)
{
    const char *at = word;
    while (isalnum((unsigned char)*at) || *at == '_')
        at++;
    return at > word && (*at == '=' || str_starts(at, "+=") || (*at == '[' && strchr(at, '=')));
}

/* Whether the next word loads an environment, as in eval "$(conda shell.bash hook)". */
static bool at_setup_hook(const struct shell_parser *p)
{
    AUTO(str_free) char *word = at_kind(p, SHELL_WORD) ? token_text(p, p->at) : str_dup("");
    return str_starts(word + (*word == '"'), "$(") &&
           (strstr(word, "conda") || strstr(word, "mamba") || strstr(word, "modulecmd"));
}

/* A variable alone is a flag, as in `$verbose && echo`. */
static enum shell_role role_of(const struct shell_parser *p, const char *name)
{
    const struct function *function = find_function(p, name);
    AUTO(shell_text_free) struct shell_text base = {0};
    shell_text_puts(&base, path_base(name));
    if (function)
        return function->role;
    if (shell_text_is(&base, jumping_programs))
        return SHELL_JUMPS;
    bool is_flag = name[*name == '"'] == '$' && !strchr(name, '/') && !at_kind(p, SHELL_WORD);
    return is_flag || shell_text_is(&base, answering_programs) ? SHELL_ANSWERS : SHELL_WORKS;
}

/* At the word that names what a simple command runs. */
static void parse_program(struct shell_parser *p, struct shell_command *command)
{
    const char *name = command->program = token_text(p, p->at);
    bool evaluates = str_equal(name, "eval");
    command->sources = at_token(p, SHELL_WORD, "source .");
    command->sets_up = command->sources || at_token(p, SHELL_WORD, setup_programs);
    command->program_end = p->at++->end;
    command->role = role_of(p, name);
    p->waits_for_all |= str_equal(name, "wait") && !at_kind(p, SHELL_WORD);
    p->relaxes |= str_equal(name, "set") && at_kind(p, SHELL_WORD) &&
                  p->script->units[p->at->start] == '+' && !at_token(p, SHELL_WORD, "+x +u +v");
    command->sets_up |= evaluates && at_setup_hook(p);
    command->may_be_script = evaluates || p->has_sourced || find_function(p, name) ||
                             shell_has_function(name) || strchr(name, '$');
    p->has_sourced |= command->sources || evaluates;
    p->sets_arguments |= str_equal(name, "set") && at_kind(p, SHELL_WORD) &&
                         (at_token(p, SHELL_WORD, "--") || p->script->units[p->at->start] != '-');
}

/* Whether a word makes a test of its command, as in `xargs grep x` and `awk 'END {exit !n}'`. */
static bool makes_test(const struct shell_command *command, const char *word)
{
    AUTO(shell_text_free) struct shell_text base = {0};
    shell_text_puts(&base, path_base(word));
    const char *exits = str_ends(command->program, "awk") ? strstr(word, "exit") : NULL;
    return shell_text_is(&base, searching_programs) ||
           (exits && !strchr(";}", exits[4 + strspn(exits + 4, " ")]));
}

static void parse_simple(struct shell_parser *p, struct shell_command *command)
{
    const struct shell_token *first = p->at;
    command->is_simple = true;
    for (;;) {
        if (accept_redirection(p, command))
            continue;
        if (p->at > first && accept_operator(p, "(")) {
            skip_parentheses(p);
            continue;
        }
        if (!at_kind(p, SHELL_WORD))
            break;
        AUTO(str_free) char *word = token_text(p, p->at);
        command->saves_copy |= command->program && str_equal(path_base(command->program), "tee") &&
                               *word != '-' && !str_starts(word, "/dev/");
        if (command->program || is_assignment(word))
            p->at++;
        else
            parse_program(p, command);
        if (command->program && command->role == SHELL_WORKS && makes_test(command, word))
            command->role = SHELL_ANSWERS;
    }
    require(p, p->at > first);
}

static void parse_command(struct shell_parser *p, struct shell_command *command)
{
    require(p, ++p->depth <= MAX_DEPTH && p->at < p->end && !at_token(p, SHELL_WORD, list_enders));
    if (p->failed)
        return;
    command->start = p->at->start;
    if (accept_word(p, "coproc")) {
        const struct shell_token *name = p->at;
        p->at += at_kind(p, SHELL_WORD) && !at_token(p, SHELL_WORD, "{ if while until for case [[");
        if (!parse_compound(p, command)) {
            p->at = name;
            parse_simple(p, command);
        }
        command->is_simple = command->sets_up = command->sources = false;
    } else if (accept_word(p, "function") || at_function_name(p)) {
        parse_function(p);
    } else if (!parse_compound(p, command)) {
        parse_simple(p, command);
    }
    command->may_be_script |= !command->is_simple;
    command->end = p->failed ? command->start : p->at[-1].end;
    p->depth--;
}

/* For a command that turns out to write to a pipe; its own pipelines begin at `first`. */
static void note_writer(struct shell_parser *p, struct shell_command *command, size_t first)
{
    const struct function *function = find_function(p, command->program);
    if (p->script->units[p->at[-1].end - 1] == '&') {
        command->ampersand = p->at[-1].end - 1;
        command->errors = SHELL_ERRORS_MERGED;
        p->outline->redirects_errors = true;
    }
    mark_reader(p, first, p->outline->count, SHELL_GOES_ON);
    if (function)
        mark_reader(p, function->first, function->end, SHELL_GOES_ON);
    note_hidden(p, "a pipeline");
}

static bool counts_up(const struct shell_parser *p, const struct shell_command *command)
{
    struct shell_text units = slice(p, command->start, command->end);
    AUTO(str_free) char *text = shell_text_outline(&units);
    if (!str_starts(text, "((") && !str_starts(text, "let "))
        return false;
    const char *at = text + (*text == '(' ? 2 : 3);
    for (at += strspn(at, " \"'"); isalnum((unsigned char)*at) || *at == '_';)
        at++;
    return str_starts(at, "++") && !at[2 + strspn(at + 2, " \"')")];
}

static void parse_pipeline(struct shell_parser *p)
{
    struct shell_pipeline pipeline = {.in_condition = p->in_condition,
                                      .in_substitution = p->in_substitution};
    size_t first_within = p->outline->count;
    bool is_tested = p->in_condition;
    pipeline.is_timed = at_token(p, SHELL_WORD, "time");
    pipeline.start = pipeline.is_timed ? p->at->start : 0;
    for (; at_token(p, SHELL_WORD, "! time"); accept_word(p, "-p"))
        is_tested |= p->script->units[p->at++->start] == '!';
    for (;;) {
        size_t first = p->outline->count;
        struct shell_command *command = ARRAY_PUSH(pipeline.commands, pipeline.count);
        parse_command(p, command);
        if (!accept_operator(p, "| |&"))
            break;
        note_writer(p, command, first);
        skip_newlines(p);
    }
    pipeline.counts_up = !p->failed && pipeline.count == 1 && counts_up(p, pipeline.commands);
    *ARRAY_PUSH(p->outline->pipelines, p->outline->count) = pipeline;
    if (is_tested)
        mark_tested(p->outline, first_within, p->outline->count);
}

static bool at_list_end(const struct shell_parser *p)
{
    return p->failed || p->at == p->end || at_token(p, SHELL_WORD, list_enders) ||
           at_token(p, SHELL_OPERATOR, ") ;; ;& ;;&");
}

static void mark_background(struct shell_outline *outline, size_t first)
{
    outline->pipelines[outline->count - 1].in_background = true;
    for (size_t i = first; i < outline->count; i++)
        outline->pipelines[i].within_background = true;
}

/* Whether what leads up to the command by && is a condition, as in `a && break` or `a && ok=1`. */
static bool takes_note(const struct shell_parser *p, const struct shell_command *command)
{
    struct shell_text units = slice(p, command->start, command->end);
    AUTO(str_free) char *text = shell_text_outline(&units);
    return command->role == SHELL_JUMPS ||
           (command->is_simple && !command->program && !strpbrk(text, "(`>"));
}

static bool is_at_end(struct shell_parser p)
{
    accept_operator(&p, ";");
    skip_newlines(&p);
    return p.at == p.end;
}

/* Whether the status of the list just read would become that of a loop or a substitution. */
static bool ends_body(struct shell_parser p)
{
    accept_operator(&p, ";");
    skip_newlines(&p);
    return at_token(&p, SHELL_WORD, "done") || (p.in_substitution && p.at == p.end);
}

/* For a list that only && joins, and that begins at `start`. */
static void mark_guard(struct shell_parser *p, size_t start, const size_t *members, size_t count)
{
    struct shell_pipeline *pipelines = p->outline->pipelines, *end = &pipelines[members[count - 1]];
    if (last_of(end)->role != SHELL_WORKS || takes_note(p, last_of(end)))
        return;
    for (size_t i = 0; last_of(&pipelines[members[i]])->role == SHELL_ANSWERS; i++) {
        end->guard_start = start;
        end->guard_end = last_of(&pipelines[members[i]])->end;
    }
}

/* Whether the next command looks at the status of the last. */
static bool reads_status(struct shell_parser p)
{
    accept_operator(&p, ";");
    for (skip_newlines(&p); p.at < p.end && p.at->kind != SHELL_OPERATOR; p.at++) {
        AUTO(str_free) char *word = token_text(&p, p.at);
        if (strstr(word, "$?") || strstr(word, "PIPESTATUS"))
            return true;
    }
    return false;
}

/* Pipelines that && and || join. */
static void parse_and_or(struct shell_parser *p)
{
    struct shell_outline *outline = p->outline;
    AUTO(ptr_free) size_t *members = NULL;
    size_t count = 0, first = outline->count, start = p->at->start;
    bool has_or = false;
    for (bool more = true, follows_test = false; more;) {
        size_t own_first = outline->count;
        parse_pipeline(p);
        struct shell_pipeline *pipeline = &outline->pipelines[outline->count - 1];
        const struct shell_command *last = last_of(pipeline);
        *ARRAY_PUSH(members, count) = outline->count - 1;
        if (count > 1 && !p->failed && takes_note(p, last))
            mark_tested(outline, first, own_first);
        pipeline->before_and = accept_operator(p, "&&");
        more = pipeline->before_and || accept_operator(p, "||");
        has_or |= more && !pipeline->before_and;
        if (more)
            mark_deciding(outline, own_first, outline->count);
        if (more && !pipeline->before_and)
            mark_tested(outline, first, outline->count);
        else if (more && is_test(last))
            mark_tested(outline, own_first, outline->count);
        pipeline->follows_test = follows_test;
        follows_test = pipeline->before_and && (follows_test || is_test(last));
        if (more)
            skip_newlines(p);
        for (size_t i = reads_status(*p) ? 0 : count; i < count; i++)
            outline->pipelines[members[i]].is_tested = true;
    }
    for (size_t i = 0; i < count; i++)
        outline->pipelines[members[i]].is_final = is_at_end(*p);
    if (!p->failed && !has_or && ends_body(*p))
        mark_guard(p, start, members, count);
}

static void parse_list(struct shell_parser *p)
{
    skip_newlines(p);
    while (!at_list_end(p)) {
        size_t first = p->outline->count;
        parse_and_or(p);
        if (accept_operator(p, "&"))
            mark_background(p->outline, first);
        else if (!accept_operator(p, "; \n"))
            break;
        skip_newlines(p);
        if (!at_list_end(p))
            note_hidden(p, "a list of commands");
    }
}

static void drop_pipelines(struct shell_outline *outline, size_t first)
{
    for (; outline->count > first; outline->count--) {
        struct shell_pipeline *pipeline = &outline->pipelines[outline->count - 1];
        for (size_t i = 0; i < pipeline->count; i++)
            free(pipeline->commands[i].program);
        free(pipeline->commands);
    }
}

/* On failure, that part of the script is left out of the outline. */
static bool parse_tokens(struct shell_parser *p, const struct shell_token_list *tokens)
{
    size_t first = p->outline->count;
    if (!tokens->count)
        return true;
    p->at = tokens->items;
    p->end = tokens->items + tokens->count;
    p->depth = 0;
    p->failed = false;
    parse_list(p);
    if (!p->failed && p->at == p->end)
        return true;
    drop_pipelines(p->outline, first);
    for (size_t i = 0; i < p->function_count; i++)
        p->functions[i].end = MIN(p->functions[i].end, first);
    return false;
}

/* Unless the script follows its background commands itself, `wait` drops their statuses. */
static void mark_unheard_in_background(const struct shell_parser *p)
{
    AUTO(str_free) char *text = shell_text_outline(p->script);
    if (!p->waits_for_all || p->relaxes || strstr(text, "$!") || strstr(text, "kill") ||
        strstr(text, "trap "))
        return;
    for (size_t i = 0; i < p->outline->count; i++) {
        struct shell_pipeline *pipeline = &p->outline->pipelines[i];
        pipeline->is_unheard = pipeline->within_background && !pipeline->is_tested;
    }
}

/* Marks the pipelines of a substitution, which begin at `first`, by the innermost command that
 * holds it. Only an assignment passes a status on, and only the last. */
static void mark_substitution(const struct shell_parser *p, size_t first, size_t position)
{
    struct shell_pipeline *holder = NULL;
    const struct shell_command *command = NULL;
    struct shell_pipeline *pipelines = p->outline->pipelines;
    for (size_t i = 0; i < first; i++) {
        for (const struct shell_command *c = pipelines[i].commands; c <= last_of(&pipelines[i]);
             c++) {
            if (c->start > position || c->end <= position ||
                (command && c->start <= command->start))
                continue;
            holder = &pipelines[i];
            command = c;
        }
    }
    if (!holder || holder->is_tested || command->sets_up || p->relaxes ||
        (holder->within_background && !holder->is_unheard)) {
        mark_tested(p->outline, first, p->outline->count);
        return;
    }
    if (holder->decides)
        mark_deciding(p->outline, first, p->outline->count);
    bool assigns = command->is_simple && !command->program && !holder->is_unheard;
    for (struct shell_pipeline *at = pipelines + first; at < pipelines + p->outline->count; at++)
        at->is_unheard = !at->is_tested && !at->within_background && !(assigns && at->is_final);
    if (!assigns || !holder->before_and || first == p->outline->count)
        return;
    /* x=$(grep ...) before && is a test, as the grep alone would be. */
    const struct shell_pipeline *last = &pipelines[p->outline->count - 1];
    for (size_t i = 0; i < last->count; i++)
        holder->is_tested |= is_test(&last->commands[i]);
}

void shell_outline_read(struct shell_outline *outline, const struct shell_text *script)
{
    AUTO(shell_tokens_free) struct shell_tokens tokens = {0};
    struct shell_parser p = {.script = script, .outline = outline};
    *outline = (struct shell_outline){0};
    shell_tokens_read(&tokens, script);
    outline->understood = !tokens.incomplete && parse_tokens(&p, &tokens.lists[0]);
    mark_unheard_in_background(&p);
    p.in_substitution = true;
    for (size_t i = 1; outline->understood && i < tokens.count; i++) {
        size_t first = outline->count;
        if (tokens.lists[i].count && parse_tokens(&p, &tokens.lists[i]))
            mark_substitution(&p, first, tokens.lists[i].items[0].start);
    }
    outline->uses_arguments =
        tokens.uses_arguments && !outline->defines_functions && !p.sets_arguments;
    for (size_t i = 0; i < p.function_count; i++)
        free(p.functions[i].name);
    free(p.functions);
}

void shell_outline_free(struct shell_outline *outline)
{
    drop_pipelines(outline, 0);
    free(outline->pipelines);
    *outline = (struct shell_outline){0};
}

bool shell_outline_has_unheard(const struct shell_outline *outline)
{
    for (size_t i = 0; i < outline->count; i++)
        if (outline->pipelines[i].is_unheard)
            return true;
    return false;
}

const struct shell_pipeline *shell_outline_last(const struct shell_outline *outline)
{
    for (size_t i = outline->count; i--;)
        if (!outline->pipelines[i].in_substitution)
            return &outline->pipelines[i];
    return NULL;
}

const struct shell_command *shell_outline_only_command(const struct shell_outline *outline)
{
    const struct shell_pipeline *last = shell_outline_last(outline);
    bool alone = last && last == outline->pipelines && last->count == 1 && !last->in_background;
    return alone && last->commands[0].is_simple ? last->commands : NULL;
}
