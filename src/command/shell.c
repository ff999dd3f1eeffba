#include "base/text.h"
#include "command/shell_reader.h"

const struct shell_refusal shell_in_arithmetic = {
    "in arithmetic", "work it out with --let NAME=FORMULA and write {NAME}, or use a variable "
                     "such as $SNUG_CPUS"};
const struct shell_refusal shell_in_second_shell = {
    "in this part of a script that is read twice",
    "pass it as an argument, as in sh -c 'cat \"$1\"' sh {}"};

/* What leaves each kind of quoting for a place where a whole word may stand, and what returns. */
static const struct {
    const char *leave, *enter;
} quotings[] = {
    [SHELL_BARE] = {"", ""},
    [SHELL_SINGLE] = {"'", "'"},
    [SHELL_DOUBLE] = {"\"", "\""},
    [SHELL_DOLLAR_SINGLE] = {"'", "$'"},
    [SHELL_BARE_BACKSLASH] = {"\n", ""},
    [SHELL_DOUBLE_BACKSLASH] = {"\\\"", "\""},
    [SHELL_OPERAND] = {"", ""},
    [SHELL_COMMENT] = {"", ""},
};

void shell_text_add(struct shell_text *text, shell_unit unit)
{
    *ARRAY_PUSH(text->units, text->count) = unit;
}

void shell_text_puts(struct shell_text *text, const char *bytes)
{
    for (; *bytes; bytes++)
        shell_text_add(text, (unsigned char)*bytes);
}

char *shell_text_outline(const struct shell_text *text)
{
    struct strbuf out = {0};
    for (size_t i = 0; i < text->count; i++) {
        shell_unit unit = text->units[i];
        strbuf_putc(&out, unit > 0 && unit < SHELL_EXPANSION ? (char)unit : '?');
    }
    return strbuf_take(&out);
}

bool shell_text_has_hole(const struct shell_text *text)
{
    for (size_t i = 0; i < text->count; i++)
        if (text->units[i] < 0)
            return true;
    return false;
}

bool shell_text_is(const struct shell_text *text, const char *names)
{
    while (*names) {
        size_t length = strcspn(names, " "), same = 0;
        while (same < MIN(length, text->count) && text->units[same] == names[same])
            same++;
        if (same == length && length == text->count)
            return true;
        names += length + (names[length] == ' ');
    }
    return false;
}

void shell_refuse_word(struct shell_holes *holes, const struct shell_word *word,
                       const struct shell_refusal *why)
{
    shell_holes_refuse(holes, word->inner_hole, why);
    for (size_t i = 0; i < word->text.count; i++)
        shell_holes_refuse(holes, word->text.units[i], why);
}

size_t shell_count_keywords(const struct shell_word *words, size_t count)
{
    size_t at = 0;
    while (at < count &&
           shell_text_is(&words[at].text, "! { } if then elif else fi while until do done esac"))
        at++;
    return at;
}

void shell_text_free(struct shell_text *text)
{
    free(text->units);
    *text = (struct shell_text){0};
}

bool shell_has_function(const char *name)
{
    AUTO(str_free) char *variable = str_printf("BASH_FUNC_%s%%%%", name);
    AUTO(str_free) char *older = str_printf("BASH_FUNC_%s()", name);
    return getenv(variable) || getenv(older);
}

void shell_add_reference(struct strbuf *out, const struct shell_hole *hole, const char *variable)
{
    enum shell_quoting quoting = hole->quoting[0];
    if (quoting == SHELL_DOUBLE)
        strbuf_printf(out, "${%s}", variable);
    else
        strbuf_printf(out, "%s\"${%s}\"%s", quotings[quoting].leave, variable,
                      quotings[quoting].enter);
}

/* Always in quotes: a bare word could be a keyword, an assignment, or the end of a $name. */
static void add_in_quotes(struct strbuf *out, const char *value)
{
    AUTO(strbuf_free) struct strbuf word = {0};
    text_add_quoted(&word, value);
    strbuf_printf(out, word.data[0] == '\'' ? "%s" : "'%s'", word.data);
}

void shell_add_value(struct strbuf *out, const struct shell_hole *hole, const char *value)
{
    AUTO(str_free) char *wrapped = NULL;
    for (size_t level = hole->levels; level-- > 1;) {
        enum shell_quoting quoting = hole->quoting[level];
        struct strbuf outer = {0};
        if (quoting != SHELL_COMMENT) {
            strbuf_puts(&outer, quotings[quoting].leave);
            add_in_quotes(&outer, value);
            strbuf_puts(&outer, quotings[quoting].enter);
        }
        str_set(&wrapped, strbuf_take(&outer));
        value = wrapped;
    }
    if (strchr(value, '=')) /* zsh expands a bare =name */
        add_in_quotes(out, value);
    else
        text_add_quoted(out, value);
}
