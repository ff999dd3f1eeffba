#include "command/inline_code.h"

#include <ctype.h>

#include "model/interpreter.h"
#include "os/file.h"

/* The interpreter that the word names, if snug can read the strings in its code. */
static const struct interpreter *find_interpreter(const struct shell_word *word)
{
    AUTO(str_free) char *path = shell_text_outline(&word->text);
    const struct interpreter *found = interpreter_find(path_base(path));
    return found && found->expanded ? found : NULL;
}

/* Whether Python's string that opens at `at` has that letter before it, as in rf'...'. */
static bool has_prefix(const char *text, const char *at, char letter)
{
    bool found = false;
    for (; at > text && strchr("rRfFbB", at[-1]); at--)
        found |= tolower(at[-1]) == letter;
    return found && (at == text || !isalnum((unsigned char)at[-1]));
}

static struct shell_code open_string(const struct interpreter *in, const char *text, const char *at)
{
    bool is_python = *in->code_flags == 'c';
    const char *expanded = *at == '"' ? in->expanded : "";
    return (struct shell_code){.interpreter = in->name,
                               .quote = *at,
                               .is_triple = is_python && at[1] == *at && at[2] == *at,
                               .is_raw = is_python && has_prefix(text, at, 'r'),
                               .expanded =
                                   is_python && has_prefix(text, at, 'f') ? "{}" : expanded};
}

/* Code that is one placeholder and nothing else is run on purpose. */
static void mark_code(struct shell_holes *holes, const struct interpreter *in,
                      const struct shell_text *code)
{
    AUTO(str_free) char *text = shell_text_outline(code);
    const struct shell_code outside = {.interpreter = in->name};
    struct shell_code place = outside;
    bool in_comment = false;
    for (size_t i = 0; code->count > 1 && i < code->count; i++) {
        char c = text[i];
        if (code->units[i] < 0) {
            shell_holes_set_code(holes, code->units[i], place);
        } else if (in_comment ||
                   (c == '#' && !place.quote && (!i || isspace((unsigned char)text[i - 1])))) {
            in_comment = c != '\n';
        } else if (c == '\\') {
            i += i + 1 < code->count && code->units[i + 1] > 0;
        } else if (!place.quote && (c == '"' || c == '\'')) {
            place = open_string(in, text, text + i);
            i += place.is_triple ? 2 : 0;
        } else if (c == place.quote &&
                   (!place.is_triple || (text[i + 1] == c && text[i + 2] == c))) {
            i += place.is_triple ? 2 : 0;
            place = outside;
        }
    }
}

/* Marks the code among the words that follow the interpreter's name. */
static void mark_arguments(struct shell_holes *holes, const struct interpreter *in,
                           const struct shell_word *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        AUTO(str_free) char *word = shell_text_outline(&words[i].text);
        if (*word != '-' || !word[1]) {
            if (!*in->code_flags)
                mark_code(holes, in, &words[i].text);
            return;
        }
        if (!*in->code_flags && word[1] == 'f')
            return;
        if (word[1] != '-' && strchr(in->code_flags, word[strlen(word) - 1]) && i + 1 < count)
            mark_code(holes, in, &words[++i].text);
        else
            i += !word[2] && strchr(in->value_flags, word[1]);
    }
}

void inline_code_mark(struct shell_holes *holes, const struct shell_word *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct interpreter *in = find_interpreter(&words[i]);
        if (in)
            mark_arguments(holes, in, words + i + 1, count - i - 1);
    }
}

static bool is_unsafe_in_string(const struct shell_code *code, const char *at)
{
    if (*at == code->quote)
        return !code->is_triple || !at[1] || at[1] == *at;
    if (*at == '\\')
        return !code->is_raw || !at[1];
    if (*at == '\n')
        return !code->is_triple;
    return *at == '\r' || strchr(code->expanded, *at);
}

const char *inline_code_find_unsafe(const struct shell_code *code, const char *value, bool is_path)
{
    if (!code->quote)
        return is_path ? strpbrk(value, "'\"`\\\n\r$@#;|&(){}[]") : NULL;
    for (const char *at = value; *at; at++)
        if (is_unsafe_in_string(code, at))
            return at;
    return NULL;
}
