#include "command/shell_numbers.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* bash expands an index, so a[$(b)] would run b. */
static const struct code_place in_arithmetic = {"bash", "the arithmetic for",
                                                "give it a number as its value", .unsafe = "$`<>",
                                                .only_after = '['};

/* What opens a stretch of arithmetic, and the characters that end it. */
static const struct {
    const char *open, *close;
} stretches[] = {
    {"((", ")"}, {"$[", "]"}, {"let ", ";&|\n"}, {"declare -i ", ";&|\n"}, {"local -i ", ";&|\n"}};

static bool is_name_letter(char c)
{
    return c && strchr(NAME_CHARACTERS, c);
}

/* Whether the text before `at` ends with the prefix. */
static bool follows(const char *script, const char *at, const char *prefix)
{
    return (size_t)(at - script) >= strlen(prefix) && str_starts(at - strlen(prefix), prefix);
}

/* Looks back for what opens the innermost parentheses or brackets around `at`. */
static bool is_in_stretch(const char *script, const char *at)
{
    bool passed[ARRAY_LEN(stretches)] = {false};
    for (size_t depth = 0; at > script; at--) {
        depth += at[-1] == ')';
        if (depth) {
            depth -= at[-1] == '(';
            continue;
        }
        if (follows(script, at, "$("))
            return false;
        for (size_t i = 0; i < ARRAY_LEN(stretches); i++) {
            if (!passed[i] && follows(script, at, stretches[i].open))
                return true;
            passed[i] |= strchr(stretches[i].close, at[-1]) != NULL;
        }
    }
    return false;
}

/* As in ${a[n]} and ${a:0:n}. */
static bool is_index(const char *script, const char *at)
{
    const char *open = at;
    while (open > script && (is_name_letter(open[-1]) || strchr("[:$+-* ", open[-1])))
        open--;
    const char *after = open + strspn(open, NAME_CHARACTERS);
    return follows(script, open, "${") && after < at &&
           (*after == '[' || (*after == ':' && !strchr("-+", after[1])));
}

static bool is_comparison(const char *word)
{
    AUTO(str_free) char *first = str_ndup(word, strcspn(word, " "));
    return str_list_has("-eq -ne -lt -le -gt -ge", ' ', first);
}

/* As in [[ $n -gt 1 ]]. With one bracket, bash takes only digits. */
static bool is_compared(const char *script, const char *at)
{
    const char *start = at, *end = at + strcspn(at, " "), *close = strstr(end, " ]");
    while (start > script && start[-1] != ' ')
        start--;
    return close && close[2] == ']' &&
           (is_comparison(end + 1) || (start - script >= 4 && is_comparison(start - 4)));
}

static bool is_used_as_number(const char *script, const char *name)
{
    for (const char *at = script; (at = strstr(at, name)); at++) {
        if ((at > script && is_name_letter(at[-1])) || is_name_letter(at[strlen(name)]) ||
            follows(script, at, "${#"))
            continue;
        const char *start = at - (follows(script, at, "${") ? 2 : 0);
        if (is_in_stretch(script, start) || is_index(script, start) || is_compared(script, at))
            return true;
    }
    return false;
}

void shell_numbers_mark(struct shell_holes *holes, const struct shell_text *script,
                        const struct shell_word *words, size_t count)
{
    bool is_loop = count > 3 && shell_text_is(&words[0].text, "for");
    for (size_t i = 0; holes && i < count; i++) {
        if (!shell_text_has_hole(&words[i].text))
            continue;
        AUTO(str_free) char *name = shell_text_outline(&words[is_loop ? 1 : i].text);
        size_t length = strspn(name, NAME_CHARACTERS);
        if (!length || (!is_loop && name[length] != '='))
            continue;
        name[length] = '\0';
        AUTO(str_free) char *text = shell_text_outline(script);
        bool is_number = is_used_as_number(text, name);
        for (size_t k = 0; is_number && k < words[i].text.count; k++)
            shell_holes_add_place(holes, words[i].text.units[k], in_arithmetic);
    }
}
