/* shell_reader: what the files of the shell module share. shell_syntax.c splits a script into
 * commands and words; shell_rules.c knows which commands treat a word as code; shell_outline.c
 * knows the grammar. */
#pragma once

#include "command/shell_holes.h"
#include "command/shell_paths.h"

struct shell_word {
    struct shell_text text; /* with its quotes removed */
    bool is_glob;           /* it has a *, ? or [...] that no quotes protect */
    bool has_braces;        /* it has such a { */
    bool in_test;           /* it stands between [[ and ]] */
    shell_unit inner_hole;  /* a hole inside one of its expansions, or 0 */
};

/* How to read one script, and whom to tell what is found. It does not change while that is read. */
struct shell_script {
    struct shell_holes *holes; /* or NULL */
    unsigned level;            /* how many shells read it before this one */
    bool has_dollar_quotes;    /* the shell may know $'...' */
    struct shell_paths *paths; /* or NULL: collects the words that may be paths */
    /* Or NULL: is given each simple command, without its redirections. */
    void (*on_command)(const struct shell_script *script, const struct shell_word *words,
                       size_t count);
    const struct shell_text *text; /* the whole script, for on_command */
};

enum shell_token_kind {
    SHELL_WORD,
    SHELL_REDIRECTION, /* with its target */
    SHELL_OPERATOR,    /* a newline too */
    SHELL_ARITHMETIC,  /* the whole of (( ... )) */
};

struct shell_token {
    enum shell_token_kind kind;
    size_t start, end;
};

struct shell_token_list {
    struct shell_token *items;
    size_t count;
    size_t redirection; /* for one in a here-document, the position of its <<; else 0 */
};

/* The first list is the script's own. Each $(...), `...` and <(...) has another. */
struct shell_tokens {
    struct shell_token_list *lists;
    size_t count;
    bool uses_arguments; /* it has $1 or $@ */
    bool incomplete;     /* it ends within a word, or is nested too deeply to read */
};

/* Fills a zeroed `tokens`, reading as bash does. */
void shell_tokens_read(struct shell_tokens *tokens, const struct shell_text *script);
void shell_tokens_free(struct shell_tokens *tokens);
/* Sets `text` to a word, with its quotes removed. */
void shell_read_word(const struct shell_text *written, struct shell_text *text);

extern const struct shell_refusal shell_in_arithmetic, shell_in_second_shell;

void shell_read_script(const struct shell_script *script, const struct shell_text *text);
void shell_paths_add_command(struct shell_paths *paths, const struct shell_word *words,
                             size_t count);
void shell_refuse_word(struct shell_holes *holes, const struct shell_word *word,
                       const struct shell_refusal *why);
/* Whether the text is one of `names`, which are separated by spaces. */
bool shell_text_is(const struct shell_text *text, const char *names);
/* The number of leading words that are keywords such as `then`, after which a command starts. */
size_t shell_count_keywords(const struct shell_word *words, size_t count);
