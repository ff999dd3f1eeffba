#include "command/shell_split.h"

#include "base/compare.h"
#include "command/shell_reader.h"

static void add_script(struct split_command *split, const char *text, unsigned level);

static void add_word(struct split_command *split, struct split_word word, unsigned level)
{
    *ARRAY_PUSH(split->words, split->count) = word;
    if (!word.arrows && level < SHELL_MAX_LEVELS && strpbrk(word.text, " \t\n'\"`;&|()<>"))
        add_script(split, word.text, level + 1);
}

/* NULL if the word has an expansion, or is empty. */
static char *unquote(const struct shell_text *script, size_t start, size_t end)
{
    AUTO(shell_text_free) struct shell_text word = {0};
    shell_read_word(&(struct shell_text){script->units + start, end - start}, &word);
    for (size_t i = 0; i < word.count; i++)
        if (word.units[i] >= SHELL_EXPANSION)
            return NULL;
    return word.count ? shell_text_outline(&word) : NULL;
}

static void add_redirection(struct split_command *split, const struct shell_text *script,
                            const char *text, const struct shell_token *token, unsigned level)
{
    const char *start = text + token->start, *arrow = start + strcspn(start, "<>");
    size_t arrows = strspn(arrow, ">");
    size_t target = MIN((size_t)(arrow - text) + strspn(arrow, "<>&| \t"), token->end);
    AUTO(str_free) char *word = unquote(script, target, token->end);
    bool duplicates = arrow[arrows] == '&';
    split->merges_errors |= str_starts(start, "2>&1");
    if (!word || (duplicates && !word[strspn(word, "0123456789-")]))
        return;
    bool takes_errors = duplicates || *start == '&' || *start == '2';
    add_word(split, (struct split_word){STEAL(word), false, arrows, takes_errors}, level);
}

struct placed_token {
    struct shell_token token;
    bool starts_list;
};

static int by_start(const void *left, const void *right)
{
    const struct placed_token *a = left, *b = right;
    return COMPARE(a->token.start, b->token.start);
}

/* The tokens of the script and of its substitutions, in the order written. */
static struct placed_token *read_tokens(const struct shell_text *script, size_t *count)
{
    AUTO(shell_tokens_free) struct shell_tokens tokens = {0};
    struct placed_token *all = NULL;
    shell_tokens_read(&tokens, script);
    for (size_t list = 0; list < tokens.count; list++)
        for (size_t i = 0; i < tokens.lists[list].count; i++)
            *ARRAY_PUSH(all, *count) =
                (struct placed_token){tokens.lists[list].items[i], list && !i};
    if (all)
        qsort(all, *count, sizeof *all, by_start);
    return all;
}

static void add_script(struct split_command *split, const char *text, unsigned level)
{
    AUTO(shell_text_free) struct shell_text script = {0};
    size_t count = 0;
    shell_text_puts(&script, text);
    AUTO(ptr_free) struct placed_token *tokens = read_tokens(&script, &count);
    bool is_program = level == 0; /* an inner word may be mere text */
    for (size_t i = 0; i < count; i++) {
        const struct shell_token *token = &tokens[i].token;
        is_program |= tokens[i].starts_list;
        if (token->kind == SHELL_OPERATOR) {
            split->merges_errors |= str_starts(text + token->start, "|&");
            is_program = text[token->start] != ')';
        } else if (token->kind == SHELL_REDIRECTION) {
            add_redirection(split, &script, text, token, level);
        } else if (token->kind == SHELL_WORD) {
            char *word = unquote(&script, token->start, token->end);
            if (word)
                add_word(split, (struct split_word){.text = word, .is_program = is_program}, level);
            is_program &= memchr(text + token->start, '=', token->end - token->start) != NULL;
        }
    }
}

struct split_command shell_split(const struct strvec *command)
{
    struct split_command split = {0};
    if (command->count == 1)
        add_script(&split, command->items[0], 0);
    for (size_t i = 0; command->count > 1 && i < command->count; i++)
        add_word(&split, (struct split_word){.text = str_dup(command->items[i]), .is_program = !i},
                 0);
    return split;
}

void split_command_free(struct split_command *split)
{
    for (size_t i = 0; i < split->count; i++)
        free(split->words[i].text);
    free(split->words);
}
