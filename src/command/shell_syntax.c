/* Follows the quoting of POSIX sh and bash. Syntax errors are left for the shell to report. */
#include <ctype.h>

#include "command/shell_reader.h"

enum { MAX_NESTING = 64 };

static const struct shell_refusal in_here_document = {
    "in a here-document", "set a variable first, as in x={}, and write $x in the here-document"};
static const struct shell_refusal in_variable_name = {
    "in a variable's name, index or range", "set a variable first, as in x={}, and use that"};
static const struct shell_refusal after_backslash = {
    "after a lone backslash", "remove the backslash, or write \\\\ for a literal one"};
static const struct shell_refusal after_duplication = {
    "after '>&'", "to send both streams to a file, write > FILE 2>&1"};
static const struct shell_refusal too_deep = {"inside more than 64 levels of nesting",
                                              "move the script into a file"};

static const struct shell_script plain_bash = {.has_dollar_quotes = true};

struct here_document {
    struct shell_text delimiter;
    bool strips_tabs, expands;
    size_t position; /* within its redirection */
};

struct reader {
    const struct shell_script *script;
    const shell_unit *at, *end;
    const struct shell_refusal *refusal; /* for every hole, while it is set */
    struct here_document *pending;       /* their bodies start after the next newline */
    size_t pending_count;
    shell_unit last_hole;
    unsigned nesting;
    bool in_backticks;
    bool in_test; /* between [[ and ]] */

    struct shell_tokens *tokens; /* or NULL */
    size_t list;                 /* the one that is being filled */
    const shell_unit *begin;     /* of the text that is read */
    size_t offset;               /* of `begin` in the script */
};

static bool read_commands(struct reader *r, bool in_parentheses);
static void read_all(struct reader *r);
static void read_piece(struct reader *r, struct shell_word *word, enum shell_quoting quoting);

static shell_unit peek(const struct reader *r, size_t ahead)
{
    return ahead < (size_t)(r->end - r->at) ? r->at[ahead] : 0;
}

static bool accept(struct reader *r, shell_unit unit)
{
    bool found = peek(r, 0) == unit;
    r->at += found;
    return found;
}

static bool is_one_of(shell_unit unit, const char *set)
{
    return unit > 0 && unit < SHELL_EXPANSION && strchr(set, unit);
}

static bool is_name_letter(shell_unit unit)
{
    return unit > 0 && unit < 128 && (isalnum(unit) || unit == '_');
}

/* Records what was read since `start`. */
static void add_token(const struct reader *r, enum shell_token_kind kind, const shell_unit *start)
{
    if (!r->tokens)
        return;
    struct shell_token_list *list = &r->tokens->lists[r->list];
    *ARRAY_PUSH(list->items, list->count) = (struct shell_token){
        kind, r->offset + (size_t)(start - r->begin), r->offset + (size_t)(r->at - r->begin)};
}

static void start_token_list(struct reader *r)
{
    if (!r->tokens)
        return;
    r->list = r->tokens->count;
    *ARRAY_PUSH(r->tokens->lists, r->tokens->count) = (struct shell_token_list){0};
}

static void note_incomplete(const struct reader *r)
{
    if (r->tokens)
        r->tokens->incomplete = true;
}

/* Moves past the quote that ends a quotation, if that comes next. True at the script's end too. */
static bool ends_quotation(struct reader *r, shell_unit quote)
{
    if (peek(r, 0))
        return accept(r, quote);
    note_incomplete(r);
    return true;
}

static void word_free(struct shell_word *word)
{
    shell_text_free(&word->text);
}

/* Why a value cannot stand under this quoting, or NULL. A second shell is given the value itself,
 * so only plain quoting is trusted there. */
static const struct shell_refusal *refusal_for(const struct reader *r, enum shell_quoting quoting)
{
    bool follows_backslash = quoting == SHELL_BARE_BACKSLASH || quoting == SHELL_DOUBLE_BACKSLASH;
    if (r->refusal)
        return r->refusal;
    if (r->script->level && (r->in_backticks || follows_backslash || quoting == SHELL_OPERAND))
        return &shell_in_second_shell;
    return r->in_backticks && follows_backslash ? &after_backslash : NULL;
}

/* Moves past one unit that stands for itself. */
static void take(struct reader *r, struct shell_word *word, enum shell_quoting quoting)
{
    shell_unit unit = *r->at++;
    shell_text_add(&word->text, unit);
    word->is_glob |= quoting == SHELL_BARE && (unit == '*' || unit == '?');
    word->has_braces |= quoting == SHELL_BARE && unit == '{';
    for (size_t i = 0; quoting == SHELL_BARE && unit == ']' && i + 2 < word->text.count; i++)
        word->is_glob |= word->text.units[i] == '[';
    if (unit >= 0)
        return;
    shell_holes_set_quoting(r->script->holes, unit, r->script->level, quoting);
    shell_holes_refuse(r->script->holes, unit, refusal_for(r, quoting));
    r->last_hole = unit;
}

static void refuse_rest(struct reader *r, const struct shell_refusal *why)
{
    AUTO(word_free) struct shell_word rest = {0};
    note_incomplete(r);
    while (peek(r, 0))
        take(r, &rest, SHELL_BARE);
    shell_refuse_word(r->script->holes, &rest, why);
}

static void read_backslash(struct reader *r, struct shell_word *word, bool in_double)
{
    r->at++;
    if (!peek(r, 0))
        note_incomplete(r);
    if (accept(r, '\n') || !peek(r, 0))
        return;
    if (in_double && !is_one_of(peek(r, 0), "$`\"\\"))
        shell_text_add(&word->text, '\\');
    take(r, word, in_double ? SHELL_DOUBLE_BACKSLASH : SHELL_BARE_BACKSLASH);
}

static void read_single(struct reader *r, struct shell_word *word)
{
    while (!ends_quotation(r, '\''))
        take(r, word, SHELL_SINGLE);
}

static void read_double(struct reader *r, struct shell_word *word)
{
    while (!ends_quotation(r, '"'))
        read_piece(r, word, SHELL_DOUBLE);
}

static bool has_escape_ahead(const struct reader *r)
{
    const shell_unit *at = r->at;
    while (at < r->end && *at != '\\' && *at != '\'')
        at++;
    return at < r->end && *at == '\\';
}

/* Whether /bin/sh knows $'...' differs between machines. Returning to plain single quotes
 * wherever no escape follows is right for both kinds. */
static void read_dollar_single(struct reader *r, struct shell_word *word)
{
    while (!ends_quotation(r, '\'')) {
        if (!accept(r, '\\')) {
            take(r, word,
                 peek(r, 0) < 0 && has_escape_ahead(r) ? SHELL_DOLLAR_SINGLE : SHELL_SINGLE);
            continue;
        }
        shell_text_add(&word->text, SHELL_ESCAPE);
        if (r->script->level && peek(r, 0) == '\'')
            refuse_rest(r, &shell_in_second_shell);
        shell_holes_replace_refusal(r->script->holes, peek(r, 0), &after_backslash);
        if (peek(r, 0))
            take(r, word, SHELL_SINGLE);
    }
}

/* Reads up to the `close` that matches an `open` just passed, refusing every hole on the way. */
static void read_refusing(struct reader *r, shell_unit open, shell_unit close,
                          const struct shell_refusal *why)
{
    AUTO(word_free) struct shell_word ignored = {0};
    const struct shell_refusal *before = r->refusal;
    r->refusal = why;
    for (size_t depth = 1; depth && peek(r, 0);) {
        depth += peek(r, 0) == open;
        depth -= peek(r, 0) == close;
        read_piece(r, &ignored, SHELL_BARE);
    }
    r->refusal = before;
}

/* After "${". */
static void read_parameter(struct reader *r, bool in_double)
{
    r->at += is_one_of(peek(r, 0), "#!") && peek(r, 1) != '}';
    r->at += is_one_of(peek(r, 0), "@*#?-$!");
    while (is_name_letter(peek(r, 0)))
        r->at++;
    if (accept(r, '['))
        read_refusing(r, '[', ']', &in_variable_name);
    bool gives_default = is_one_of(peek(r, peek(r, 0) == ':'), "-=+?");
    if (!gives_default && !is_one_of(peek(r, 0), "#%/^,")) {
        read_refusing(r, '{', '}', &in_variable_name);
        return;
    }
    AUTO(word_free) struct shell_word operand = {0};
    while (peek(r, 0) && !accept(r, '}')) {
        if (in_double && gives_default && accept(r, '\''))
            continue; /* there it is an ordinary character */
        read_piece(r, &operand, SHELL_OPERAND);
    }
}

/* After the opening backtick. The shell removes one layer of backslashes, then reads the rest. */
static void read_backticks(struct reader *r, bool in_double)
{
    AUTO(shell_text_free) struct shell_text body = {0};
    const shell_unit *start = r->at;
    while (!ends_quotation(r, '`')) {
        r->at += peek(r, 0) == '\\' && is_one_of(peek(r, 1), in_double ? "$`\\\"" : "$`\\");
        shell_text_add(&body, *r->at++);
    }
    if (!body.count)
        return;
    struct reader inner = {.script = r->script,
                           .at = body.units,
                           .end = body.units + body.count,
                           .refusal = r->refusal,
                           .last_hole = r->last_hole,
                           .nesting = r->nesting,
                           .in_backticks = true,
                           .in_test = r->in_test,
                           .begin = body.units,
                           .offset = r->offset + (size_t)(start - r->begin)};
    if (body.count + 1 == (size_t)(r->at - start)) /* else its positions are not the script's */
        inner.tokens = r->tokens;
    start_token_list(&inner);
    read_all(&inner);
    r->last_hole = inner.last_hole;
}

/* After the "(" of $(...), $((...)) or <(...). */
static void read_substitution(struct reader *r)
{
    size_t outer = r->list;
    if (peek(r, 0) == '(') {
        read_refusing(r, '(', ')', &shell_in_arithmetic);
        return;
    }
    start_token_list(r);
    if (!read_commands(r, true))
        note_incomplete(r);
    r->list = outer;
}

/* Where paths are collected, $NAME and ${NAME} stand for their value in our own environment. */
static bool read_known_variable(struct reader *r, struct shell_word *word)
{
    size_t braces = peek(r, 1) == '{';
    AUTO(strbuf_free) struct strbuf name = {0};
    while (is_name_letter(peek(r, 1 + braces + name.length)))
        strbuf_putc(&name, (char)peek(r, 1 + braces + name.length));
    const char *value =
        name.length && !str_starts(name.data, "SNUG_") && !str_equal(name.data, "TMPDIR")
            ? getenv(name.data)
            : NULL;
    if (!value || (braces && peek(r, 2 + name.length) != '}'))
        return false;
    r->at += 1 + 2 * braces + name.length;
    shell_text_puts(&word->text, value);
    return true;
}

static void read_expansion(struct reader *r, struct shell_word *word, bool in_double)
{
    if (r->script->paths && peek(r, 0) == '$' && read_known_variable(r, word))
        return;
    shell_unit before = r->last_hole;
    if (r->tokens && peek(r, 0) == '$' && is_one_of(peek(r, 1 + (peek(r, 1) == '{')), "1@*"))
        r->tokens->uses_arguments = true;
    if (*r->at++ == '`')
        read_backticks(r, in_double);
    else if (accept(r, '('))
        read_substitution(r);
    else if (accept(r, '{'))
        read_parameter(r, in_double);
    else if (accept(r, '['))
        read_refusing(r, '[', ']', &shell_in_arithmetic);
    else if (is_name_letter(*r->at++))
        while (is_name_letter(peek(r, 0)))
            r->at++;
    shell_text_add(&word->text, SHELL_EXPANSION);
    if (r->last_hole != before)
        word->inner_hole = r->last_hole;
}

static bool at_expansion(const struct reader *r)
{
    return peek(r, 0) == '`' || (peek(r, 0) == '$' && (is_name_letter(peek(r, 1)) ||
                                                       is_one_of(peek(r, 1), "({[@*#?-$!")));
}

static bool at_process_substitution(const struct reader *r)
{
    return is_one_of(peek(r, 0), "<>") && peek(r, 1) == '(';
}

/* Reads a character, or the whole of the quotation or expansion that it opens. */
static void read_piece(struct reader *r, struct shell_word *word, enum shell_quoting quoting)
{
    bool in_double = quoting == SHELL_DOUBLE;
    if (++r->nesting > MAX_NESTING) {
        refuse_rest(r, &too_deep);
    } else if (peek(r, 0) == '\\') {
        read_backslash(r, word, in_double);
    } else if (at_expansion(r) || (quoting == SHELL_BARE && at_process_substitution(r))) {
        read_expansion(r, word, in_double);
    } else if (!in_double && r->script->has_dollar_quotes && peek(r, 0) == '$' &&
               peek(r, 1) == '\'') {
        r->at += 2;
        read_dollar_single(r, word);
    } else if (!in_double && accept(r, '\'')) {
        read_single(r, word);
    } else if (!in_double && accept(r, '"')) {
        read_double(r, word);
    } else {
        take(r, word, quoting);
    }
    r->nesting--;
}

static void read_word(struct reader *r, struct shell_word *word)
{
    while (peek(r, 0) && (!is_one_of(peek(r, 0), " \t\n;&|<>()") || at_process_substitution(r)))
        read_piece(r, word, SHELL_BARE);
}

static bool at_redirection(const struct reader *r)
{
    size_t ahead = 0;
    if (peek(r, 0) == '&')
        return peek(r, 1) == '>';
    while (is_one_of(peek(r, ahead), "0123456789"))
        ahead++;
    return is_one_of(peek(r, ahead), "<>") && peek(r, ahead + 1) != '(';
}

static void read_redirection(struct reader *r)
{
    while (!is_one_of(peek(r, 0), "<>"))
        r->at++;
    size_t arrows = 0, out_arrows = 0;
    while (accept(r, '<'))
        arrows++;
    for (; accept(r, '>'); out_arrows++)
        accept(r, '|');
    bool duplicates = accept(r, '&'), strips_tabs = arrows == 2 && accept(r, '-');
    while (is_one_of(peek(r, 0), " \t"))
        r->at++;

    AUTO(word_free) struct shell_word target = {0};
    const shell_unit *written = r->at;
    read_word(r, &target);
    if (r->script->paths && !duplicates && arrows < 2)
        shell_paths_add(r->script->paths, &target.text,
                        out_arrows > 1 ? PATH_APPEND
                        : out_arrows   ? PATH_WRITE
                                       : PATH_READ);
    if (duplicates) /* bash expands that word twice */
        shell_refuse_word(r->script->holes, &target, &after_duplication);
    if (arrows == 2) {
        shell_refuse_word(r->script->holes, &target, &in_here_document);
        *ARRAY_PUSH(r->pending, r->pending_count) = (struct here_document){
            target.text, strips_tabs, .expands = (size_t)(r->at - written) == target.text.count,
            .position = r->offset + (size_t)(written - r->begin)};
        target.text = (struct shell_text){0};
    }
}

/* Adds the tokens of the substitutions in the body that was read since `start`. */
static void read_expansions(const struct reader *r, const struct here_document *document,
                            const shell_unit *start)
{
    struct shell_tokens found = {0};
    struct reader body = {.script = r->script,
                          .at = start,
                          .end = r->at,
                          .nesting = r->nesting,
                          .tokens = &found,
                          .begin = r->begin,
                          .offset = r->offset};
    AUTO(word_free) struct shell_word ignored = {0};
    while (peek(&body, 0))
        read_piece(&body, &ignored, SHELL_DOUBLE);
    for (size_t i = 0; !found.incomplete && i < found.count; i++) {
        found.lists[i].redirection = found.lists[i].redirection ?: document->position;
        *ARRAY_PUSH(r->tokens->lists, r->tokens->count) = found.lists[i];
        found.lists[i].items = NULL;
    }
    shell_tokens_free(&found);
}

static void read_here_document(struct reader *r, const struct here_document *document)
{
    const struct shell_text *last = &document->delimiter;
    for (bool ended = false; !ended && peek(r, 0);) {
        AUTO(word_free) struct shell_word line = {0};
        while (document->strips_tabs && peek(r, 0) == '\t')
            r->at++;
        while (peek(r, 0) && !accept(r, '\n'))
            take(r, &line, SHELL_BARE);
        shell_refuse_word(r->script->holes, &line, &in_here_document);
        ended = line.text.count == last->count &&
                (!last->count ||
                 memcmp(line.text.units, last->units, last->count * sizeof(shell_unit)) == 0);
    }
}

static void read_here_documents(struct reader *r)
{
    for (size_t i = 0; i < r->pending_count; i++) {
        const shell_unit *start = r->at;
        read_here_document(r, &r->pending[i]);
        if (r->tokens && r->pending[i].expands)
            read_expansions(r, &r->pending[i], start);
        shell_text_free(&r->pending[i].delimiter);
    }
    free(STEAL(r->pending));
    r->pending_count = 0;
}

static void read_comment(struct reader *r)
{
    AUTO(word_free) struct shell_word comment = {0};
    while (peek(r, 0) && peek(r, 0) != '\n')
        take(r, &comment, SHELL_COMMENT);
}

/* A test goes on past && and ||, so it may span several simple commands. */
static void mark_tests(struct reader *r, struct shell_word *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (shell_text_is(&words[i].text, "[[ ]]"))
            r->in_test = words[i].text.units[0] == '[';
        words[i].in_test = r->in_test;
    }
}

/* Reads up to the next operator, and counts the `case` statements that are open. */
static void read_simple_command(struct reader *r, size_t *open_cases)
{
    struct shell_word *words = NULL;
    size_t count = 0;
    while (peek(r, 0) && (!is_one_of(peek(r, 0), "\n;&|()") || at_redirection(r))) {
        const shell_unit *start = r->at;
        if (is_one_of(peek(r, 0), " \t")) {
            r->at++;
        } else if (peek(r, 0) == '\\' && peek(r, 1) == '\n') {
            r->at += 2;
        } else if (peek(r, 0) == '#') {
            read_comment(r);
        } else if (at_redirection(r)) {
            read_redirection(r);
            add_token(r, SHELL_REDIRECTION, start);
        } else {
            read_word(r, ARRAY_PUSH(words, count));
            add_token(r, SHELL_WORD, start);
        }
    }
    size_t keywords = shell_count_keywords(words, count);
    for (size_t i = 0; i < count && i <= keywords; i++) {
        *open_cases += shell_text_is(&words[i].text, "case");
        *open_cases -= *open_cases && shell_text_is(&words[i].text, "esac");
    }
    mark_tests(r, words, count);
    if (r->script->on_command)
        r->script->on_command(r->script, words, count);
    if (r->script->paths)
        shell_paths_add_command(r->script->paths, words, count);
    for (size_t i = 0; i < count; i++)
        word_free(&words[i]);
    free(words);
}

/* After the "(" of a subshell or of ((...)). */
static void read_parentheses(struct reader *r)
{
    const shell_unit *start = r->at - 1;
    if (peek(r, 0) == '(') {
        read_refusing(r, '(', ')', &shell_in_arithmetic);
        add_token(r, SHELL_ARITHMETIC, start);
        return;
    }
    add_token(r, SHELL_OPERATOR, start);
    if (read_commands(r, true))
        add_token(r, SHELL_OPERATOR, r->at - 1);
}

/* After its first character. */
static void read_operator(struct reader *r, shell_unit mark)
{
    const shell_unit *start = r->at - 1;
    bool doubled = is_one_of(mark, ";&|") && accept(r, mark);
    if (mark == ';' ? peek(r, 1) != '>' : mark == '|' && !doubled)
        accept(r, '&');
    add_token(r, SHELL_OPERATOR, start);
    if (mark == '\n')
        read_here_documents(r);
}

/* Returns whether it ended at the closing parenthesis. */
static bool read_commands(struct reader *r, bool in_parentheses)
{
    bool closed = false;
    if (++r->nesting > MAX_NESTING)
        refuse_rest(r, &too_deep);
    for (size_t open_cases = 0; !closed && peek(r, 0);) {
        read_simple_command(r, &open_cases);
        shell_unit mark = peek(r, 0);
        r->at += mark != 0;
        if (mark == '(')
            read_parentheses(r);
        else if (mark == ')' && in_parentheses && !open_cases) /* else it ends a pattern */
            closed = true;
        else if (mark)
            read_operator(r, mark);
    }
    r->nesting--;
    return closed;
}

static void read_all(struct reader *r)
{
    read_commands(r, false);
    read_here_documents(r);
}

void shell_read_script(const struct shell_script *script, const struct shell_text *text)
{
    if (text->count)
        read_all(&(struct reader){.script = script,
                                  .at = text->units,
                                  .end = text->units + text->count,
                                  .begin = text->units});
}

void shell_tokens_read(struct shell_tokens *tokens, const struct shell_text *script)
{
    struct reader r = {.script = &plain_bash,
                       .at = script->units,
                       .end = script->count ? script->units + script->count : script->units,
                       .tokens = tokens,
                       .begin = script->units};
    start_token_list(&r);
    read_all(&r);
}

void shell_read_word(const struct shell_text *written, struct shell_text *text)
{
    struct shell_word word = {0};
    read_word(&(struct reader){.script = &plain_bash,
                               .at = written->units,
                               .end = written->units + written->count,
                               .begin = written->units},
              &word);
    *text = word.text;
}

void shell_tokens_free(struct shell_tokens *tokens)
{
    for (size_t i = 0; i < tokens->count; i++)
        free(tokens->lists[i].items);
    free(tokens->lists);
}
