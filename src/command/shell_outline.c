/* Bash's grammar, by recursive descent over the tokens of shell_syntax.c. */
#include "command/shell_outline.h"

#include <ctype.h>

#include "command/shell_reader.h"

enum { MAX_DEPTH = 200 };

static const char list_enders[] = "} then elif else fi do done esac";

struct shell_parser {
    const struct shell_text *script;
    struct shell_outline *outline;
    const struct shell_token *at, *end;
    unsigned depth;
    bool failed, in_condition, in_substitution;
    bool sets_arguments;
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
    if (str_starts(text, "<<<"))
        command->here_string =
            slice(p, p->at[-1].start + 3 + strspn(text + 3, " \t"), p->at[-1].end);
    command->redirects_output |= strchr(">&", text[*text == '1']) != NULL;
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
    parse_condition(p);
    parse_loop_body(p);
}

static void parse_for(struct shell_parser *p)
{
    require(p, at_kind(p, SHELL_ARITHMETIC) || at_kind(p, SHELL_WORD));
    p->at += !p->failed;
    skip_newlines(p);
    if (accept_word(p, "in"))
        while (at_kind(p, SHELL_WORD) || at_token(p, SHELL_OPERATOR, "("))
            if (p->at++->kind == SHELL_OPERATOR)
                skip_parentheses(p);
    accept_operator(p, ";");
    skip_newlines(p);
    parse_loop_body(p);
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
        command->may_loop_forever = true;
        parse_while(p);
    } else if (accept_word(p, "for select")) {
        command->may_loop_forever = at_kind(p, SHELL_ARITHMETIC);
        parse_for(p);
    } else if (accept_word(p, "case")) {
        parse_case(p);
    } else {
        return false;
    }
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

static void parse_function(struct shell_parser *p, struct shell_command *command)
{
    require(p, at_kind(p, SHELL_WORD));
    if (p->failed)
        return;
    command->defines = token_text(p, p->at);
    p->at += at_function_name(p) ? 3 : 1;
    skip_newlines(p);
    struct shell_command body = {0};
    require(p, parse_compound(p, &body));
    command->may_loop_forever = body.may_loop_forever;
    p->outline->defines_functions = true;
}

static bool is_assignment(const char *word)
{
    const char *at = word;
    while (isalnum((unsigned char)*at) || *at == '_')
        at++;
    return at > word && (*at == '=' || str_starts(at, "+=") || (*at == '[' && strchr(at, '=')));
}

/* At the word that names what a simple command runs. */
static void parse_program(struct shell_parser *p, struct shell_command *command)
{
    command->program = token_text(p, p->at);
    command->program_end = p->at++->end;
    p->sets_arguments |= str_equal(command->program, "set") && at_kind(p, SHELL_WORD) &&
                         (at_token(p, SHELL_WORD, "--") || p->script->units[p->at->start] != '-');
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
        if (command->program || !is_assignment(word))
            *ARRAY_PUSH(command->words, command->word_count) = slice(p, p->at->start, p->at->end);
        if (command->program || is_assignment(word))
            p->at++;
        else
            parse_program(p, command);
    }
    require(p, p->at > first);
}

static void parse_command(struct shell_parser *p, struct shell_command *command)
{
    require(p, ++p->depth <= MAX_DEPTH && p->at < p->end && !at_token(p, SHELL_WORD, list_enders));
    if (p->failed)
        return;
    command->start = p->at->start;
    command->first_within = p->outline->count;
    if (accept_word(p, "coproc")) {
        const struct shell_token *name = p->at;
        p->at += at_kind(p, SHELL_WORD) && !at_token(p, SHELL_WORD, "{ if while until for case [[");
        if (!parse_compound(p, command)) {
            p->at = name;
            parse_simple(p, command);
        }
        command->is_simple = false;
    } else if (accept_word(p, "function") || at_function_name(p)) {
        parse_function(p, command);
    } else if (!parse_compound(p, command)) {
        parse_simple(p, command);
    }
    command->end_within = p->outline->count;
    command->end = p->failed ? command->start : p->at[-1].end;
    p->depth--;
}

/* For a command that turns out to write to a pipe. */
static void note_writer(struct shell_parser *p, struct shell_command *command)
{
    if (p->script->units[p->at[-1].end - 1] == '&') {
        command->ampersand = p->at[-1].end - 1;
        command->errors = SHELL_ERRORS_MERGED;
        p->outline->redirects_errors = true;
    }
    note_hidden(p, "a pipeline");
}

static void parse_pipeline(struct shell_parser *p)
{
    struct shell_pipeline pipeline = {.in_condition = p->in_condition,
                                      .in_substitution = p->in_substitution,
                                      .is_timed = at_token(p, SHELL_WORD, "time"),
                                      .start = p->at < p->end ? p->at->start : 0};
    for (; at_token(p, SHELL_WORD, "! time"); accept_word(p, "-p"))
        pipeline.is_negated |= p->script->units[p->at++->start] == '!';
    for (;;) {
        struct shell_command *command = ARRAY_PUSH(pipeline.commands, pipeline.count);
        parse_command(p, command);
        if (!accept_operator(p, "| |&"))
            break;
        note_writer(p, command);
        skip_newlines(p);
    }
    *ARRAY_PUSH(p->outline->pipelines, p->outline->count) = pipeline;
}

static bool at_list_end(const struct shell_parser *p)
{
    return p->failed || p->at == p->end || at_token(p, SHELL_WORD, list_enders) ||
           at_token(p, SHELL_OPERATOR, ") ;; ;& ;;&");
}

static void mark_background(struct shell_outline *outline, size_t first, size_t end)
{
    outline->pipelines[outline->count - 1].background_end = end;
    for (size_t i = first; i < outline->count; i++)
        outline->pipelines[i].within_background = true;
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
    size_t count = 0;
    for (bool more = true; more;) {
        parse_pipeline(p);
        struct shell_pipeline *pipeline = &outline->pipelines[outline->count - 1];
        *ARRAY_PUSH(members, count) = outline->count - 1;
        pipeline->is_joined = count > 1;
        pipeline->before_and = accept_operator(p, "&&");
        pipeline->before_or = !pipeline->before_and && accept_operator(p, "||");
        more = pipeline->before_and || pipeline->before_or;
        if (more)
            skip_newlines(p);
        pipeline->before_status = reads_status(*p);
        pipeline->ends_body = !more && ends_body(*p);
    }
    for (size_t i = 0; i < count; i++)
        outline->pipelines[members[i]].is_final = is_at_end(*p);
}

static void parse_list(struct shell_parser *p)
{
    skip_newlines(p);
    while (!at_list_end(p)) {
        size_t first = p->outline->count;
        parse_and_or(p);
        if (accept_operator(p, "&"))
            mark_background(p->outline, first, p->at[-1].end);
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
        for (size_t i = 0; i < pipeline->count; i++) {
            free(pipeline->commands[i].program);
            free(pipeline->commands[i].defines);
            free(pipeline->commands[i].words);
        }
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
    return false;
}

static bool holds(const struct shell_command *command, const struct shell_token_list *tokens)
{
    size_t start = tokens->items[0].start, redirection = tokens->redirection;
    return (command->start <= start && start < command->end) ||
           (command->start < redirection && redirection < command->end);
}

/* The innermost command that holds the substitution, among the first `count` pipelines. */
static struct shell_substitution find_holder(const struct shell_outline *outline, size_t count,
                                             const struct shell_token_list *tokens)
{
    struct shell_substitution found = {0};
    for (size_t i = 0; i < count; i++) {
        const struct shell_pipeline *pipeline = &outline->pipelines[i];
        for (const struct shell_command *c = pipeline->commands;
             c < pipeline->commands + pipeline->count; c++)
            if (holds(c, tokens) && (!found.command || c->start > found.command->start))
                found = (struct shell_substitution){.holder = i, .command = c};
    }
    return found;
}

static void parse_substitution(struct shell_parser *p, const struct shell_token_list *tokens)
{
    struct shell_outline *outline = p->outline;
    size_t first = outline->count;
    if (!parse_tokens(p, tokens) || outline->count == first)
        return;
    struct shell_substitution found = find_holder(outline, first, tokens);
    found.first = first;
    found.end = outline->count;
    *ARRAY_PUSH(outline->substitutions, outline->substitution_count) = found;
}

void shell_outline_read(struct shell_outline *outline, const struct shell_text *script)
{
    AUTO(shell_tokens_free) struct shell_tokens tokens = {0};
    struct shell_parser p = {.script = script, .outline = outline};
    *outline = (struct shell_outline){0};
    shell_tokens_read(&tokens, script);
    outline->understood = !tokens.incomplete && parse_tokens(&p, &tokens.lists[0]);
    p.in_substitution = true;
    for (size_t i = 1; outline->understood && i < tokens.count; i++)
        parse_substitution(&p, &tokens.lists[i]);
    outline->uses_arguments =
        tokens.uses_arguments && !outline->defines_functions && !p.sets_arguments;
}

void shell_outline_free(struct shell_outline *outline)
{
    drop_pipelines(outline, 0);
    free(outline->pipelines);
    free(outline->substitutions);
    *outline = (struct shell_outline){0};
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
    bool alone = last && last == outline->pipelines && last->count == 1 && !last->background_end;
    return alone && last->commands[0].is_simple ? last->commands : NULL;
}
