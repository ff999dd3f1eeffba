#include "command/word_reader.h"

#include <unistd.h>

#include "command/braces.h"
#include "model/interpreter.h"
#include "os/file.h"

enum { MAX_NAME_BYTES = 256 };

static const char shell_syntax[] = " \t\n|&;<>()$`\\\"'*?[#~=";

struct word_reader {
    struct strvec warnings, strays, hidden_columns;
    char *mistake, *advice; /* the first name in braces that was plainly meant as a placeholder */
};

struct word_reader *word_reader_new(void)
{
    return xcalloc(1, sizeof(struct word_reader));
}

void word_reader_free(struct word_reader **reader)
{
    struct word_reader *self = STEAL(*reader);
    strvec_free(&self->warnings);
    strvec_free(&self->strays);
    strvec_free(&self->hidden_columns);
    free(self->mistake);
    free(self->advice);
    free(self);
}

static void warn(struct word_reader *self, char *line)
{
    if (strvec_has(&self->warnings, line))
        free(line);
    else
        strvec_take(&self->warnings, line);
}

/* The text between the brace at `open` and the next, if that one closes it. */
static char *name_in_braces(const char *open)
{
    size_t length = *open == '{' ? strcspn(open + 1, "{}") : MAX_NAME_BYTES;
    return length < MAX_NAME_BYTES && open[1 + length] == '}' ? str_ndup(open + 1, length) : NULL;
}

/* For the `length` bytes at `at`, which are a name in single or doubled braces. */
static enum braces_verdict judge_braces(const struct template_source *source, const char *at,
                                        size_t length, const char *name, char **advice)
{
    size_t start = (size_t)(at - source->words->items[source->index]);
    struct braces braces = {source->words,  source->index,     start,
                            start + length, source->is_script, name};
    return braces_judge(&braces, source->options, advice);
}

/* Reads {{name}}, and returns how many bytes that took: 0 if `at` holds anything else. Braces are
 * halved only where single ones would be filled or refused. */
static size_t read_doubled(const struct template_source *source, const char *at,
                           struct shell_text *word)
{
    AUTO(str_free) char *name = *at == '{' ? name_in_braces(at + 1) : NULL;
    AUTO(str_free) char *advice = NULL;
    if (!name || at[strlen(name) + 3] != '}' ||
        (!placeholder_find(name, source->options, &(struct placeholder){0}) &&
         judge_braces(source, at, strlen(name) + 4, name, &advice) != BRACES_MISTAKEN))
        return 0;
    shell_text_add(word, '{');
    shell_text_puts(word, name);
    shell_text_add(word, '}');
    return strlen(name) + 4;
}

static void note_stray(struct word_reader *self, const struct template_source *source,
                       const char *at, const char *name)
{
    AUTO(str_free) char *advice = NULL;
    bool doubled =
        at > source->words->items[source->index] && at[-1] == '{' && at[strlen(name) + 2] == '}';
    strvec_push(&self->strays, name);
    if (doubled || self->mistake)
        return;
    enum braces_verdict verdict = judge_braces(source, at, strlen(name) + 2, name, &advice);
    if (verdict == BRACES_DOUBTFUL)
        warn(self, str_printf("{%s} is not a placeholder, so it stays as it is; %s", name, advice));
    if (verdict == BRACES_MISTAKEN) {
        self->mistake = str_dup(name);
        self->advice = STEAL(advice);
    }
}

/* The same for {name}. */
static size_t read_placeholder(struct word_reader *self, const struct template_source *source,
                               const char *at, struct placeholder_list *list,
                               struct shell_text *word)
{
    const struct template_options *options = source->options;
    const struct strvec *columns = options->columns ?: &(struct strvec){0};
    AUTO(str_free) char *name = name_in_braces(at);
    struct placeholder found = {0};
    if (!name)
        return 0;
    if (!placeholder_find(name, options, &found)) {
        note_stray(self, source, at, name);
        return 0;
    }
    if (options->no_input && !columns->count && placeholder_is_input(&found))
        return 0; /* with neither input nor row, {} can only be meant for the command */
    if (found.kind >= PLACE_ROW && found.kind < PLACE_COLUMN &&
        task_find_column(columns, name) >= 0) {
        warn(self, str_printf("{%s} is snug's own value; the column of that name is {col.%s}", name,
                              name));
        strvec_push(&self->hidden_columns, name);
    }
    found.name = str_dup(name);
    placeholder_add_hole(list, word, found);
    return strlen(name) + 2;
}

/* Reads the source's word, but for its first `skipped` bytes. */
static void read_word(struct word_reader *self, const struct template_source *source,
                      size_t skipped, struct placeholder_list *list, struct shell_text *word)
{
    const char *text = source->words->items[source->index] + skipped;
    for (const char *at = text; *at;) {
        size_t used = read_doubled(source, at, word);
        if (!used && (at == text || at[-1] != '$'))
            used = read_placeholder(self, source, at, list, word);
        if (!used)
            shell_text_add(word, (unsigned char)*at);
        at += MAX(used, 1);
    }
}

void word_reader_read_value(struct word_reader *self, const struct template_source *source,
                            struct placeholder_list *list, struct shell_text *word)
{
    read_word(self, source, 0, list, word);
}

/* Whether, under --cd-out, the text begins with a program that the task would no longer find. */
static bool starts_with_relative_program(const char *text)
{
    AUTO(str_free) char *path = str_ndup(text, strcspn(text, shell_syntax));
    return path[0] != '/' && strchr(path, '/') && access(path, X_OK) == 0;
}

/* The same for the script in `python3 fit.py`. */
static bool is_relative_script(const struct strvec *words, size_t at)
{
    if (at != 1 || words->items[1][0] == '/')
        return false;
    const struct interpreter *interpreter = interpreter_find(path_base(words->items[0]));
    return interpreter && interpreter->takes_script && access(words->items[1], R_OK) == 0;
}

/* Whether the word is a shell's script, as is the one after `bash -ec`. */
static bool follows_shell(const struct strvec *words, size_t at)
{
    if (at < 2 || words->items[at - 1][0] != '-' || !strchr(words->items[at - 1], 'c'))
        return false;
    for (size_t i = 0; i + 1 < at; i++)
        if (str_ends(words->items[i], "sh") && !strchr(path_base(words->items[i]), '.'))
            return true;
    return false;
}

void word_reader_read_argument(struct word_reader *self, struct template_source source,
                               struct placeholder_list *list, struct shell_text *word)
{
    const char *text = source.words->items[source.index];
    bool from_start_dir =
        source.options->cd_out && (source.index ? is_relative_script(source.words, source.index)
                                                : starts_with_relative_program(text));
    if (from_start_dir)
        placeholder_add_hole(list, word, (struct placeholder){.kind = PLACE_START});
    source.is_script |= follows_shell(source.words, source.index);
    read_word(self, &source, from_start_dir && str_starts(text, "./") ? 2 : 0, list, word);
}

bool word_reader_needs_shell(const struct strvec *words, const struct template_options *options)
{
    AUTO(word_reader_free) struct word_reader *trial = word_reader_new();
    AUTO(placeholder_list_free) struct placeholder_list list = {0};
    AUTO(shell_text_free) struct shell_text word = {0};
    read_word(trial, &(struct template_source){words, 0, false, options}, 0, &list, &word);
    for (size_t i = 0; i < word.count; i++)
        if (word.units[i] > 0 && strchr(shell_syntax, word.units[i]))
            return true;
    return false;
}

bool word_reader_has_mistake(const struct word_reader *self)
{
    return self->mistake != NULL;
}

bool word_reader_check_braces(const struct word_reader *self, struct error *err)
{
    if (!self->mistake)
        return true;
    error_note(err, "{{%s}} is the text itself", self->mistake);
    error_hint(err, "%s", self->advice);
    return error_set(err, "{%s} is not a placeholder", self->mistake);
}

const struct strvec *word_reader_warnings(const struct word_reader *self)
{
    return &self->warnings;
}

const struct strvec *word_reader_strays(const struct word_reader *self)
{
    return &self->strays;
}

const struct strvec *word_reader_hidden_columns(const struct word_reader *self)
{
    return &self->hidden_columns;
}
