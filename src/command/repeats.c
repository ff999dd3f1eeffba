#include "command/repeats.h"

#include <ctype.h>
#include <fnmatch.h>

#include "command/shell_reader.h"
#include "model/interpreter.h"
#include "os/file.h"

static const struct shell_refusal in_redirection = {
    "in a redirection, which takes one file",
    "write to {out}; to read them all, begin a pipeline with cat"};
static const struct shell_refusal in_assignment = {
    "in an assignment, which would keep only the last", "loop over them, as in: for x in {}; do"};
static const struct shell_refusal as_program = {
    "as the program, which would get the others as arguments",
    "loop over them, as in: for x in {}; do"};
static const struct shell_refusal in_inner_script = {
    "in a script within the script",
    "pass them as arguments, as in sh -c 'cat \"$@\"' sh {}, and write $(...) for `...`"};
static const struct shell_refusal as_code = {
    "in an interpreter's code or script, since only the first would run",
    "pass them as arguments after the code, or loop over them, as in: for x in {}; do"};
static const struct shell_refusal in_second_word = {
    "in a second word of one command: tool {} {.}.out would run as tool a b a.out b.out",
    "let the program write to {out}, or loop over them, as in: for x in {}; do"};

static bool is_repeated(const struct repeat_search *search, shell_unit unit)
{
    return unit < 0 && search->repeats[SHELL_HOLE_INDEX(unit)];
}

static struct shell_text text_of(const struct shell_text *script, const struct shell_token *token)
{
    return (struct shell_text){script->units + token->start, token->end - token->start};
}

static bool is_assignment(struct shell_text word)
{
    size_t at = 0;
    while (at < word.count && word.units[at] > 0 && word.units[at] < 128 &&
           (isalnum(word.units[at]) || (at && word.units[at] == '+') || word.units[at] == '_'))
        at++;
    return at && at < word.count && word.units[at] == '=';
}

static bool has_backtick(struct shell_text word)
{
    for (size_t i = 0; i < word.count; i++)
        if (word.units[i] == '`')
            return true;
    return false;
}

/* Whether the word names one of these programs, in any directory and of any version. */
static bool is_program(struct shell_text word, const char *names)
{
    AUTO(str_free) char *path = shell_text_outline(&word);
    AUTO(str_free) char *name = str_dup(path_base(path));
    name[strcspn(name, "0123456789")] = '\0';
    AUTO(shell_text_free) struct shell_text plain = {0};
    shell_text_puts(&plain, name);
    return shell_text_is(&plain, names);
}

/* Whether an interpreter still lacks its code after this word, as with -c or -ne. After `-`, -s and
 * -mNAME it has that from elsewhere. */
static bool precedes_code(struct shell_text word)
{
    AUTO(str_free) char *flag = shell_text_outline(&word);
    return fnmatch("-[FIMWXv-]?*", flag, 0) == 0 ||
           (flag[0] == '-' && flag[1] && !strchr("sm", flag[1]) &&
            !flag[1 + strspn(flag + 1, "abcdefghijklmnopqrstuvwxyzBEFIOWX")]);
}

/* What the next word of a simple command is, given those before it. */
enum next_word { PROGRAM, WRAPPED, CODE, OPTION_VALUE, ARGUMENT, AFTER_NAME };

/* An interpreter is the program, or comes anywhere after one that runs other programs. After any
 * other, its name may be a mere argument, as in `grep python`, unless -c or -e follows. */
static enum next_word after_word(enum next_word state, struct shell_text word)
{
    static const char wrappers[] =
        "env time nice ionice nohup timeout stdbuf setsid taskset numactl command exec xvfb-run "
        "srun mpirun mpiexec conda mamba micromamba pixi uv poetry apptainer singularity docker "
        "podman";
    if (state == OPTION_VALUE || (state == AFTER_NAME && shell_text_is(&word, "-c -e")))
        return CODE;
    if (state == CODE)
        return shell_text_is(&word, "-v -F -W -X -o") ? OPTION_VALUE
               : precedes_code(word)                  ? CODE
                                                      : ARGUMENT;
    bool may_run = state == PROGRAM || state == WRAPPED;
    AUTO(str_free) char *path = shell_text_outline(&word);
    if (interpreter_find(path_base(path)))
        return may_run ? CODE : AFTER_NAME;
    return state == WRAPPED || (may_run && is_program(word, wrappers)) ? WRAPPED : ARGUMENT;
}

/* The innermost token that holds a position, and the first of its simple command. */
struct token_place {
    const struct shell_token *token, *first;
    bool in_array; /* as in x=(...) */
};

static struct token_place find_token(const struct shell_text *script,
                                     const struct shell_tokens *tokens, size_t position)
{
    struct token_place place = {0};
    for (size_t k = 0; k < tokens->count; k++) {
        const struct shell_token *items = tokens->lists[k].items;
        for (size_t i = 0, first = 0; i < tokens->lists[k].count; i++) {
            first = items[i].kind == SHELL_OPERATOR ? i + 1 : first;
            if (position < items[i].start || position >= items[i].end ||
                (place.token && place.token->start > items[i].start))
                continue;
            size_t open = first ? items[first - 1].start : 0;
            place = (struct token_place){&items[i], &items[first],
                                         open && script->units[open] == '(' &&
                                             script->units[open - 1] == '='};
        }
    }
    return place;
}

static const struct shell_refusal *judge_place(const struct shell_text *script,
                                               struct token_place place)
{
    struct shell_text word = text_of(script, place.token);
    bool is_argument = place.in_array, declares = false;
    const struct shell_token *at = place.first;
    for (; at < place.token && !is_argument; at++) {
        struct shell_word before = {.text = text_of(script, at)};
        declares = shell_text_is(&before.text, "export local declare readonly typeset env");
        is_argument = at->kind == SHELL_WORD && !is_assignment(before.text) &&
                      !shell_count_keywords(&before, 1);
    }
    enum next_word next = PROGRAM;
    for (at -= at > place.first; is_argument && !place.in_array && at < place.token; at++)
        if (at->kind == SHELL_WORD)
            next = after_word(next, text_of(script, at));
    if (place.token->kind != SHELL_WORD)
        return &in_redirection;
    if (is_assignment(word) && (declares || !is_argument))
        return &in_assignment;
    if (next == CODE)
        return &as_code;
    return !is_argument ? &as_program : has_backtick(word) ? &in_inner_script : NULL;
}

struct repeated_words {
    struct token_place *items;
    size_t count;
};

static const struct shell_refusal *add_word(struct repeated_words *found, struct token_place place,
                                            bool only_one)
{
    for (size_t i = 0; i < found->count; i++) {
        if (found->items[i].token == place.token)
            return NULL;
        if (only_one && found->items[i].first == place.first)
            return &in_second_word;
    }
    *ARRAY_PUSH(found->items, found->count) = place;
    return NULL;
}

/* A word within a repeated one goes with that, and is not repeated again. */
static void insert_marks(struct shell_text *script, const struct repeated_words *found,
                         const struct repeat_search *search)
{
    AUTO(shell_text_free) struct shell_text plain = *script;
    *script = (struct shell_text){0};
    for (size_t at = 0, end = 0; at < plain.count; at++) {
        for (size_t i = 0; at >= end && i < found->count; i++) {
            if (found->items[i].token->start != at)
                continue;
            end = found->items[i].token->end;
            shell_text_add(script, search->begin);
        }
        shell_text_add(script, plain.units[at]);
        if (at + 1 == end)
            shell_text_add(script, search->end);
    }
}

static struct repeat_fault mark_script(struct shell_text *script,
                                       const struct repeat_search *search)
{
    AUTO(shell_tokens_free) struct shell_tokens tokens = {0};
    struct repeated_words found = {0};
    struct repeat_fault fault = {0};
    shell_tokens_read(&tokens, script);
    for (size_t at = 0; at < script->count && !fault.why; at++) {
        if (!is_repeated(search, script->units[at]))
            continue;
        struct token_place place = find_token(script, &tokens, at);
        fault.hole = SHELL_HOLE_INDEX(script->units[at]);
        if (search->holes[fault.hole].quoting[0] == SHELL_COMMENT || !place.token)
            continue;
        fault.why =
            search->holes[fault.hole].levels > 1 ? &in_inner_script : judge_place(script, place);
        fault.why = fault.why ?: add_word(&found, place, search->only_one);
    }
    insert_marks(script, &found, search);
    free(found.items);
    return fault;
}

static struct repeat_fault mark_word(struct shell_text *word, size_t position, bool is_code,
                                     size_t *marked, const struct repeat_search *search)
{
    size_t at = 0;
    while (at < word->count && !is_repeated(search, word->units[at]))
        at++;
    if (at == word->count)
        return (struct repeat_fault){0};
    struct repeat_fault fault = {SHELL_HOLE_INDEX(word->units[at]),
                                 !position                         ? &as_program
                                 : is_code                         ? &as_code
                                 : (*marked)++ && search->only_one ? &in_second_word
                                                                   : NULL};
    struct token_place whole = {&(struct shell_token){SHELL_WORD, 0, word->count}, NULL, false};
    insert_marks(word, &(struct repeated_words){&whole, 1}, search);
    return fault;
}

struct repeat_fault repeats_mark(struct shell_text *words, const bool *is_script, size_t count,
                                 const struct repeat_search *search)
{
    struct repeat_fault fault = {0};
    enum next_word next = PROGRAM;
    for (size_t i = 0, marked = 0; i < count && !fault.why; i++) {
        fault = is_script[i] ? mark_script(&words[i], search)
                             : mark_word(&words[i], i, next == CODE, &marked, search);
        next = after_word(next, words[i]);
    }
    return fault;
}
