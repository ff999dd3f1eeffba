#include "command/braces.h"

#include <ctype.h>

#include "command/placeholder.h"
#include "os/file.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

/* The argument that holds the braces, as its program gets it. */
struct argument {
    struct strbuf text;
    size_t at, after;      /* of the braces in `text` */
    struct strvec earlier; /* the words before it in its command */
    bool is_text;          /* it is in a comment or after the start of a here-document */
};

static void argument_free(struct argument *argument)
{
    strbuf_free(&argument->text);
    strvec_free(&argument->earlier);
}

/* Splits a script roughly as a shell would: a wrong guess can only change a message. */
static void find_in_script(struct argument *argument, const char *script, size_t start)
{
    struct strbuf *text = &argument->text;
    bool in_comment = false, in_document = false;
    char quote = 0;
    for (size_t i = 0; script[i]; i++) {
        char c = script[i];
        if (i == start) {
            argument->at = text->length;
            argument->is_text = in_comment || in_document;
        }
        in_comment = c != '\n' && (in_comment || (c == '#' && !quote && !text->length));
        if (!in_comment && (quote ? c == quote : c == '\'' || c == '"')) {
            quote = quote ? 0 : c;
        } else if (quote || !strchr(" \t\n;&|<>()`", c)) {
            strbuf_putc(text, c);
        } else if (i > start) {
            break;
        } else {
            if (text->length)
                strvec_take(&argument->earlier, strbuf_take(text));
            if (strchr("\n;|(`", c))
                strvec_free(&argument->earlier);
            const char *here = c == '\n' ? memmem(script, i, "<<", 2) : NULL;
            in_document |= here && here[2] != '<';
        }
    }
}

static void find_argument(struct argument *argument, const struct braces *braces)
{
    const char *word = braces->words->items[braces->word];
    if (braces->in_script) {
        find_in_script(argument, word, braces->start);
    } else {
        strbuf_puts(&argument->text, word);
        argument->at = braces->start;
        for (size_t i = 0; i < braces->word; i++)
            strvec_push(&argument->earlier, braces->words->items[i]);
    }
    argument->after = MIN(argument->at + braces->end - braces->start, argument->text.length);
}

static bool follows_any(const struct argument *argument, const char *spaced_list)
{
    for (size_t i = 0; i < argument->earlier.count; i++)
        if (str_list_has(spaced_list, ' ', path_base(argument->earlier.items[i])))
            return true;
    return false;
}

/* Whether what precedes the braces makes them another program's, as in curl's %{x}, git's @{u},
 * Perl's $h{key} and $r->{key}, and TeX's \begin{table}. */
static bool has_foreign_prefix(const struct argument *argument)
{
    const char *text = strbuf_text(&argument->text), *open = text + argument->at, *at = open;
    if (at > text && strchr("%@>#", at[-1]))
        return true;
    while (at > text && (isalnum((unsigned char)at[-1]) || at[-1] == '_'))
        at--;
    bool is_tab_or_newline = open - at == 1 && strchr("tn", *at);
    return at > text && at < open &&
           ((at[-1] == '$' && open[-1] != '_') || (at[-1] == '\\' && !is_tab_or_newline));
}

/* xargs -I {name} makes a placeholder of its own. */
static bool is_declared(const struct braces *braces)
{
    AUTO(str_free) char *line = strvec_join(braces->words, " ");
    for (const char *at = line; (at = strstr(at, " -I")); at++) {
        const char *name = at + 3 + strspn(at + 3, " '\"{");
        if (name[-1] == '{' && str_starts(name, braces->name) && name[strlen(braces->name)] == '}')
            return true;
    }
    return false;
}

static bool is_foreign(const struct braces *braces, const struct argument *argument)
{
    const char *name = braces->name;
    return has_foreign_prefix(argument) || is_declared(braces) ||
           str_list_has(" print next nextfile exit getline ", ' ', name) ||
           follows_any(argument, " parallel rush ") ||
           (follows_any(argument, " jq yq gojq ") && argument->earlier.count &&
            !strchr(strbuf_text(&argument->text), '/')) ||
           (follows_any(argument, " sed ") && !name[1] && isalpha((unsigned char)*name)) ||
           (argument->earlier.count &&
            str_equal(argument->earlier.items[argument->earlier.count - 1], "exec"));
}

/* Whether the argument is a path or an option, and no sentence, pattern or program. */
static bool is_plain(const struct argument *argument)
{
    const char *text = strbuf_text(&argument->text);
    for (size_t i = 0; i < argument->text.length; i++)
        if ((i < argument->at || i >= argument->after) && (unsigned char)text[i] < 128 &&
            !strchr(LETTERS DIGITS "_-./=:,{}~$", text[i]))
            return false;
    return !argument->is_text;
}

static bool is_code(const struct argument *argument)
{
    return argument->is_text || strpbrk(strbuf_text(&argument->text), "(;\n");
}

/* Code that fills {name} itself also has the name without braces, where it gets its value. */
static bool is_variable(const struct braces *braces)
{
    const char *word = braces->words->items[braces->word];
    for (const char *at = word; (at = strstr(at, braces->name)); at++) {
        char before = at > word ? at[-1] : ' ', after = at[strlen(braces->name)];
        if (!strchr(LETTERS DIGITS "_{-", before) && !(after && strchr(LETTERS DIGITS "_", after)))
            return true;
    }
    return false;
}

/* What to write for one of GNU parallel's replacement strings; NULL if the name is none. */
static char *advise_on_parallel(const char *name, const struct template_options *options)
{
    const char *part = name + strspn(name, DIGITS);
    if (str_equal(name, "#"))
        return str_dup("in place of GNU parallel's job number, write {id}, which names the task");
    if (str_equal(name, "%"))
        return str_dup("in place of GNU parallel's job slot, write {id} or $TMPDIR for a name of "
                       "the task's own, or --gpus 1 for a device");
    if (part == name || *name == '0' || (*part && !str_list_has(" . / // /. ", ' ', part)))
        return NULL;
    size_t position = strtoul(name, NULL, 10) - !options->no_input;
    if (!position)
        return str_printf("did you mean {%s}?", part);
    if (options->columns && position <= options->columns->count)
        return str_printf("did you mean {%s}?", options->columns->items[position - 1]);
    return str_dup("name each further list, as in --vary k=1,2 and {k}, or give a --table");
}

/* Judges braces as GNU parallel writes them. A number may be a regular expression's count, but not
 * where nothing precedes it to repeat. */
static enum braces_verdict judge_parallel(const char *name, const struct argument *argument)
{
    if (name[strspn(name, DIGITS)])
        return is_code(argument) ? BRACES_DOUBTFUL : BRACES_MISTAKEN;
    const char *text = strbuf_text(&argument->text), *after = text + argument->after;
    char before = argument->at ? text[argument->at - 1] : '/';
    bool in_path = strchr("/}", before) || (before == '=' && argument->at > 1) ||
                   (strchr("_-.", before) && *after == '.' && isalpha((unsigned char)after[1]));
    if (in_path && is_plain(argument))
        return BRACES_MISTAKEN;
    return str_equal(name, "1") && strchr(" /", before) ? BRACES_DOUBTFUL : BRACES_STAY;
}

static bool is_identifier(const char *name)
{
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at < 128 && !strchr(LETTERS DIGITS "_-.", *at))
            return false;
    return *name && !strchr(DIGITS "-.", *name) && !strstr(name, "..");
}

static char *advise_on_unknown(const char *name, const struct template_options *options)
{
    if (!is_identifier(name))
        return NULL;
    if (str_ends(name, ".out"))
        return str_printf("add --after %.*s", (int)(strlen(name) - strlen(".out")), name);
    if (!options->columns || !options->columns->count)
        return NULL;
    AUTO(str_free) char *columns = strvec_join(options->columns, "}, {");
    return str_printf("the columns are {%.300s}", columns);
}

enum braces_verdict braces_judge(const struct braces *braces,
                                 const struct template_options *options, char **advice)
{
    AUTO(argument_free) struct argument argument = {0};
    const char *name = braces->name;
    find_argument(&argument, braces);
    if (!*name || is_foreign(braces, &argument))
        return BRACES_STAY;
    bool has_tasks = !options->no_input || (options->columns && options->columns->count);
    if ((*advice = advise_on_parallel(name, options)))
        return has_tasks ? judge_parallel(name, &argument) : BRACES_STAY;

    const char *meant = placeholder_nearest(name, options);
    *advice = meant ? str_printf("did you mean {%s}?", meant) : advise_on_unknown(name, options);
    if (!*advice)
        return BRACES_STAY;
    if (is_plain(&argument))
        return BRACES_MISTAKEN;
    struct placeholder found = {0};
    bool is_users = meant && placeholder_find(meant, options, &found) && found.kind >= PLACE_COLUMN;
    if ((is_users || !is_code(&argument)) && !is_variable(braces))
        return BRACES_MISTAKEN;
    return meant ? BRACES_DOUBTFUL : BRACES_STAY;
}
