#include "command/code_strings.h"

#include <ctype.h>

#include "command/code_sed.h"

#define AS_ARGUMENT "pass it as an argument after the code, or with --env 'NAME={}'"
#define ESCAPES "\\\n\r"
#define THROUGH_SED(script) "in a shell command, write $(printf %s {} | sed \"" script "\") for {}"

static const struct string_syntax {
    /* What is not text within each kind of quotes, besides the quote. NULL if it is no quote. */
    const char *in_single, *in_double;
    const char *comment, *advice;
} languages[] = {
    [CODE_PYTHON] = {ESCAPES, ESCAPES, "#", AS_ARGUMENT},
    [CODE_PERL] = {ESCAPES, ESCAPES "$@", "#", AS_ARGUMENT},
    [CODE_RUBY] = {ESCAPES, ESCAPES "#", "#", AS_ARGUMENT},
    [CODE_JULIA] = {ESCAPES, ESCAPES "$", "#", AS_ARGUMENT},
    [CODE_PHP] = {"\\", "\\$", "#", AS_ARGUMENT},
    [CODE_LUA] = {ESCAPES, ESCAPES, "--", "add --env 'VAR={}' and write os.getenv(\"VAR\")"},
    [CODE_LIKE_C] = {ESCAPES, ESCAPES, "#", AS_ARGUMENT},
    [CODE_JQ] = {NULL, "\\", "#", "write jq --arg v {}, and $v in the filter"},
    [CODE_SQL] = {"", "", "--", THROUGH_SED("s/'/&&/g")},
    [CODE_MYSQL] = {"\\", "\\", "-- ", THROUGH_SED("s/['\\\\]/&&/g")},
    [CODE_GNUPLOT] = {"\n\r", ESCAPES "`", "#",
                      "add --env 'VAR={}' and write system('printenv VAR')"},
    [CODE_MATLAB] = {"\n\r", ESCAPES, "%", "add --env 'VAR={}' and write getenv('VAR')"},
};

/* Whether Python's string that opens at `at` has that letter before it, as in rf'...'. */
static bool has_prefix(const char *text, const char *at, char letter)
{
    bool found = false;
    for (; at > text && strchr("rRfFbB", at[-1]); at--)
        found |= tolower(at[-1]) == letter;
    return found && (at == text || !isalnum((unsigned char)at[-1]));
}

static void adapt_to_python(struct code_place *string, const char *text, const char *at)
{
    /* By whether it is formatted, and whether it is triple. A raw one lacks the backslash. */
    static const char *const unsafe[2][2] = {{"\\\r\n", "\\\r"}, {"\\\r\n{}", "\\\r{}"}};
    string->is_triple = at[1] == *at && at[2] == *at;
    string->unsafe = unsafe[has_prefix(text, at, 'f')][string->is_triple];
    string->unsafe += has_prefix(text, at, 'r');
    string->unsafe_last = "\\";
}

static bool follows_value(const char *text, const char *at)
{
    return at > text && (isalnum((unsigned char)at[-1]) || strchr("_)]}.'?", at[-1]));
}

/* If a string opens at `at`, its place; else `outside`. */
static struct code_place open_string(struct code_place outside, enum code_language language,
                                     const char *text, const char *at)
{
    const char *unsafe = *at == '\''  ? languages[language].in_single
                         : *at == '"' ? languages[language].in_double
                                      : NULL;
    if (!unsafe || (language == CODE_MATLAB && *at == '\'' && follows_value(text, at)))
        return outside; /* MATLAB's x' is the transpose */
    struct code_place string = {outside.program, "a string in the code for", outside.advice, unsafe,
                                .end = *at};
    if (language == CODE_PYTHON)
        adapt_to_python(&string, text, at);
    return string;
}

static bool at_substitution(const char *text, const char *at)
{
    return *at == 's' && at[1] && strchr("/|#!,:", at[1]) &&
           (at == text || strchr(" \t\n;{(~", at[-1]));
}

/* How many slashes end what this one opens: one for a regular expression, two for Perl's tr/a/b/,
 * and none for a division. */
static unsigned count_closing_slashes(enum code_language language, const char *text, const char *at)
{
    if (language != CODE_LIKE_C && language != CODE_PERL && language != CODE_RUBY)
        return 0;
    while (at > text && at[-1] == ' ')
        at--;
    if (at == text || strchr("(,~!{;&|=\n", at[-1]) || (at[-1] == '}' && language == CODE_LIKE_C))
        return 1;
    const char *start = at;
    while (start > text && (isalnum((unsigned char)start[-1]) || strchr("_$@", start[-1])))
        start--;
    AUTO(str_free) char *word = str_ndup(start, (size_t)(at - start));
    if (language == CODE_PERL && str_list_has("tr y", ' ', word))
        return 2;
    return str_list_has("if unless while and or not", ' ', word) ||
           (language == CODE_PERL && str_list_has("split grep m qr", ' ', word));
}

/* Where the regular expression that opens at `at` ends; `at` itself if none does. */
static const char *end_of_regex(enum code_language language, const char *text, const char *at)
{
    unsigned slashes = count_closing_slashes(language, text, at);
    for (const char *end = at + 1; slashes && *end && *end != '\n'; end++) {
        if (*end == '\\' && end[1])
            end++;
        else if (*end == '/' && !--slashes)
            return end;
    }
    return at;
}

void code_strings_mark(struct shell_holes *holes, const char *program, enum code_language language,
                       const struct shell_text *code)
{
    AUTO(str_free) char *text = shell_text_outline(code);
    const struct code_place outside = {program, "the code for", languages[language].advice,
                                       "'\"`\\\n\r$@#;|&(){}[]", .takes_code = true};
    struct code_place place = outside;
    bool in_comment = false;
    const char *after_regex = text; /* a quote in one, as in gsub(/"/, ""), opens no string */
    for (size_t i = 0; i < code->count; i++) {
        char c = text[i];
        if (code->units[i] < 0) {
            shell_holes_add_place(holes, code->units[i], place);
        } else if (text + i < after_regex) {
            continue;
        } else if (in_comment || (!place.end && str_starts(text + i, languages[language].comment) &&
                                  (!i || isspace((unsigned char)text[i - 1])))) {
            in_comment = c != '\n';
        } else if (c == '\\' && (language == CODE_PYTHON || strchr(place.unsafe, c))) {
            i += i + 1 < code->count && code->units[i + 1] > 0;
        } else if (!place.end && language == CODE_PERL && at_substitution(text, text + i)) {
            i = code_sed_mark_perl(holes, code, i + 1);
        } else if (!place.end && c == '/') {
            after_regex = end_of_regex(language, text, text + i) + 1;
        } else if (!place.end) {
            place = open_string(outside, language, text, text + i);
            i += place.is_triple ? 2 : 0;
        } else if (c == place.end && (!place.is_triple || (text[i + 1] == c && text[i + 2] == c))) {
            i += place.is_triple ? 2 : 0;
            place = outside;
        }
    }
}
