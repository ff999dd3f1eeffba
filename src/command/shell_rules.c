/* Which commands read a word as code, and what becomes of the holes in it. */
#include <ctype.h>

#include "command/inline_code.h"
#include "command/piped_text.h"
#include "command/shell_numbers.h"
#include "command/wrappers.h"
#include "os/file.h"

static const struct shell_refusal in_foreign_shell = {
    "in a script for csh, tcsh or fish", "pass it as an argument, as in tcsh -c 'cat $1:q' {}"};
static const struct shell_refusal in_range = {"in a range such as {1..N}",
                                              "write $(seq 1 {NAME}) instead"};
static const struct shell_refusal in_declaration = {
    "where a builtin expects a variable or an expression",
    "assign it in a command of its own, as in x={}"};

static const struct {
    const char *name;
    bool has_dollar_quotes, is_foreign;
} shells[] = {
    {"sh", true, false},  {"bash", true, false}, {"dash", false, false}, {"zsh", true, false},
    {"ash", true, false}, {"ksh", true, false},  {"mksh", true, false},  {"rbash", true, false},
    {"csh", false, true}, {"tcsh", false, true}, {"fish", false, true},
};

static size_t find_unit(const struct shell_text *text, shell_unit unit)
{
    size_t at = 0;
    while (at < text->count && text->units[at] != unit)
        at++;
    return at;
}

static bool is_option(const struct shell_word *word)
{
    return word->text.count && (word->text.units[0] == '-' || word->text.units[0] == '+');
}

static int find_shell(const struct shell_word *word)
{
    AUTO(str_free) char *path = shell_text_outline(&word->text);
    for (size_t i = 0; i < ARRAY_LEN(shells); i++)
        if (str_equal(path_base(path), shells[i].name))
            return (int)i;
    return -1;
}

/* The position of the script among a shell's arguments, which start at `at`; else `count`. */
static size_t find_script(const struct shell_word *words, size_t count, size_t at)
{
    bool has_c = false;
    while (at < count && is_option(&words[at])) {
        const struct shell_text *option = &words[at++].text;
        if (shell_text_is(option, "- --"))
            break;
        if (option->count > 1 && option->units[1] == '-') {
            at += shell_text_is(option, "--rcfile --init-file");
            continue;
        }
        for (size_t i = 1; i < option->count; i++) {
            has_c |= option->units[i] == 'c';
            at += option->units[i] == 'o' || option->units[i] == 'O';
        }
    }
    return has_c ? MIN(at, count) : count;
}

static script_judge judge_script;
static void judge_command(const struct shell_script *script, const struct shell_word *words,
                          size_t count);

/* Reads the words, joined by spaces, as the script that `reader` describes. */
static void read_as_script(struct shell_script reader, const struct shell_word *words, size_t count)
{
    struct shell_word joined = {0};
    reader.on_command = judge_command;
    reader.text = &joined.text;
    for (size_t i = 0; i < count; i++) {
        shell_holes_refuse(reader.holes, words[i].inner_hole, &shell_in_second_shell);
        if (i)
            shell_text_add(&joined.text, ' ');
        for (size_t k = 0; k < words[i].text.count; k++)
            shell_text_add(&joined.text, words[i].text.units[k]);
    }
    if (reader.level == SHELL_MAX_LEVELS ||
        find_unit(&joined.text, SHELL_ESCAPE) < joined.text.count)
        shell_refuse_word(reader.holes, &joined, &shell_in_second_shell);
    else
        shell_read_script(&reader, &joined.text);
    piped_text_mark(reader.holes, judge_script, &joined.text);
    shell_text_free(&joined.text);
}

/* Reads it as the outermost script, and applies the rules to its commands. */
static void judge_script(struct shell_holes *holes, const struct shell_text *text)
{
    read_as_script((struct shell_script){holes, .has_dollar_quotes = true},
                   &(struct shell_word){.text = *text}, 1);
}

/* A shell may stand anywhere, after env, time or a container's command. is_script may be NULL. */
static void read_scripts(struct shell_script reader, const struct shell_word *words, size_t count,
                         bool *is_script)
{
    count = inline_code_mark(reader.holes, judge_script, words, count, NULL);
    for (size_t i = 0; i < count; i++) {
        int shell = find_shell(&words[i]);
        size_t script = shell < 0 ? count : find_script(words, count, i + 1);
        if (script == count)
            continue;
        reader.has_dollar_quotes = shells[shell].has_dollar_quotes;
        if (shells[shell].is_foreign)
            shell_refuse_word(reader.holes, &words[script], &in_foreign_shell);
        else
            read_as_script(reader, &words[script], 1);
        if (is_script)
            is_script[script] = true;
        i = script;
    }
}

void shell_paths_of_command(struct shell_paths *paths, const struct shell_text *words, size_t count)
{
    AUTO(ptr_free) bool *is_script = xcalloc(count + 1, sizeof *is_script);
    AUTO(ptr_free) struct shell_word *plain = xcalloc(count + 1, sizeof *plain);
    for (size_t i = 0; i < count; i++)
        plain[i].text = words[i];
    read_scripts((struct shell_script){.paths = paths}, plain, count, is_script);
    for (size_t i = 0; i < count; i++)
        plain[i].text.count *= !is_script[i];
    paths->dir.count = 0;
    shell_paths_add_command(paths, plain, count);
}

void shell_paths_of_script(struct shell_paths *paths, const char *script)
{
    struct shell_word word = {0};
    shell_text_puts(&word.text, script);
    paths->of_file = true;
    read_as_script((struct shell_script){.has_dollar_quotes = true, .paths = paths}, &word, 1);
    shell_text_free(&word.text);
}

struct shell_hole *shell_read_command(const struct shell_text *words, size_t count,
                                      size_t hole_count, bool *is_script)
{
    struct shell_holes *holes = shell_holes_new(hole_count);
    AUTO(ptr_free) struct shell_word *plain = xcalloc(count, sizeof *plain);
    for (size_t i = 0; i < count; i++)
        plain[i].text = words[i];
    read_scripts((struct shell_script){.holes = holes}, plain, count, is_script);
    return shell_holes_finish(holes);
}

/* Whether the word is NAME=... or NAME[INDEX]=.... bash takes the index for arithmetic. */
static bool judge_assignment(struct shell_holes *holes, const struct shell_word *word)
{
    AUTO(str_free) char *text = shell_text_outline(&word->text);
    const char *at = text;
    while (isalnum((unsigned char)*at) || *at == '_')
        at++;
    if (*at != '[')
        return at > text && (*at == '=' || str_starts(at, "+="));
    const char *close = strstr(at, "]=") ?: strstr(at, "]+=");
    for (; close && at < close; at++) {
        shell_unit unit = word->text.units[at - text];
        shell_holes_refuse(holes, unit == SHELL_EXPANSION ? word->inner_hole : unit,
                           &shell_in_arithmetic);
    }
    return close;
}

/* Between [[ and ]], bash evaluates the operands of a numeric comparison. */
static void judge_test(struct shell_holes *holes, const struct shell_word *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!words[i].in_test || !shell_text_is(&words[i].text, "-eq -ne -lt -le -gt -ge -v"))
            continue;
        if (i)
            shell_refuse_word(holes, &words[i - 1], &shell_in_arithmetic);
        if (i + 1 < count)
            shell_refuse_word(holes, &words[i + 1], &shell_in_arithmetic);
    }
}

static bool is_read_option_with_value(const struct shell_word *word)
{
    AUTO(str_free) char *text = shell_text_outline(&word->text);
    return is_option(word) && strchr("dinNptu", text[strlen(text) - 1]);
}

/* Builtins for which bash evaluates an argument such as a[$(x)]. */
static void judge_builtin(struct shell_holes *holes, const struct shell_word *words, size_t count)
{
    const struct shell_text *name = &words[0].text;
    bool declares = shell_text_is(name, "declare typeset local readonly export");
    bool takes_names = shell_text_is(name, "unset alias mapfile readarray");
    for (size_t i = 1; i < count; i++) {
        AUTO(str_free) char *text = shell_text_outline(&words[i].text);
        takes_names |= declares && is_option(&words[i]) && strpbrk(text, "aAin");
        bool is_name =
            shell_text_is(name, "printf test [") && shell_text_is(&words[i - 1].text, "-v");
        is_name |= shell_text_is(name, "read") && !is_read_option_with_value(&words[i - 1]);
        if (shell_text_is(name, "let"))
            shell_refuse_word(holes, &words[i], &shell_in_arithmetic);
        else if (takes_names || is_name || (declares && !judge_assignment(holes, &words[i])))
            shell_refuse_word(holes, &words[i], &in_declaration);
    }
}

static bool is_range_letter(shell_unit unit)
{
    return unit == '.' || unit == '-' || (unit >= '0' && unit <= '9');
}

/* A shell expands {1..N} before any variable, so a loop over it would run once, on that text. */
static void judge_ranges(const struct shell_script *script, const struct shell_word *word)
{
    const shell_unit *units = word->text.units;
    for (size_t open = 0; open < word->text.count; open++) {
        size_t close = open + 1, dots = 0;
        if (units[open] != '{')
            continue;
        for (; close < word->text.count && (units[close] < 0 || is_range_letter(units[close]));
             close++)
            dots += units[close] == '.' && units[close - 1] == '.';
        for (size_t i = open; dots && close < word->text.count && units[close] == '}' && i < close;
             i++)
            if (shell_holes_is_bare(script->holes, units[i], script->level))
                shell_holes_refuse(script->holes, units[i], &in_range);
    }
}

/* Applies the rules to one simple command. */
static void judge_command(const struct shell_script *script, const struct shell_word *words,
                          size_t count)
{
    judge_test(script->holes, words, count);
    for (size_t i = 0; i < count; i++)
        judge_ranges(script, &words[i]);
    size_t first = shell_count_keywords(words, count);
    shell_numbers_mark(script->holes, script->text, words + first, count - first);
    while (first < count &&
           (judge_assignment(script->holes, &words[first]) ||
            (first + 1 < count && shell_text_is(&words[first].text, "time command builtin"))))
        first++;
    for (size_t i = first; i < count; i++) /* a=(x [INDEX]=y) */
        if (words[i].text.count && words[i].text.units[0] == '[')
            judge_assignment(script->holes, &words[i]);
    if (first == count)
        return;
    words += first;
    count -= first;
    judge_builtin(script->holes, words, count);
    size_t run = wrappers_skip(words, count);
    if (!script->level && run < count && words[run].text.count == 1)
        shell_holes_set_program(script->holes, words[run].text.units[0]);

    struct shell_script second = {script->holes, script->level + 1, script->has_dollar_quotes,
                                  .paths = script->paths};
    size_t code = 1 + (count > 1 && shell_text_is(&words[1].text, "--"));
    if (shell_text_is(&words[0].text, "eval"))
        read_as_script(second, words + code, count - code);
    else if (shell_text_is(&words[0].text, "trap") && code < count)
        read_as_script(second, words + code, 1);
    else
        read_scripts(second, words, count, NULL);
}
