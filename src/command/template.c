#include "command/template.h"

#include <unistd.h>

#include "command/append.h"
#include "command/filler.h"
#include "command/path_words.h"
#include "command/repeats.h"
#include "command/script.h"
#include "command/shell_failure.h"
#include "command/shell_strict.h"
#include "command/word_reader.h"
#include "os/file.h"

enum { MAX_PLACEHOLDERS = 4096 };

struct template
{
    struct shell_text *words; /* each hole is a position in `placeholders` and `holes` */
    bool *is_script;
    size_t word_count;
    struct placeholder_list placeholders;
    struct shell_hole *holes;
    struct placeholder_scope scope;
    struct word_reader *reader;
    char *program, *where;
    bool mentions_input, refers_to_input;
    const char *input_remark;
    struct shell_text reporting_script; /* see template_expand_reporting */
    struct shell_parts parts;
    struct path_words *paths;
};

static struct template *template_new(const struct template_options *options)
{
    struct template *t = xcalloc(1, sizeof *t);
    t->reader = word_reader_new();
    t->where = str_dup(options->where);
    if (options->columns)
        strvec_extend(&t->scope.columns, options->columns);
    if (options->cd_out) {
        AUTO(str_free) char *cwd = getcwd(NULL, 0);
        t->scope.start_dir = path_join(cwd ? cwd : ".", "");
    }
    return t;
}

static bool is_fixed_by(const struct template *by, const struct placeholder *placeholder)
{
    for (size_t i = 0; by && i < by->placeholders.count; i++) {
        const struct placeholder *same = &by->placeholders.items[i];
        if (same->kind == PLACE_INPUT ? placeholder_is_input(placeholder)
            : same->kind == PLACE_COLUMN
                ? placeholder->kind == PLACE_COLUMN && same->column == placeholder->column
                : str_equal(same->name, placeholder->name))
            return true;
    }
    return false;
}

/* Marks the placeholders whose values the members give. {id} is one of them only in a batch, since
 * a gather has an id of its own. */
static void find_member_placeholders(struct template *t, const struct template_options *options)
{
    for (size_t i = 0; options->members && i < t->placeholders.count; i++) {
        struct placeholder *found = &t->placeholders.items[i];
        found->of_member = found->kind == PLACE_ID ? options->members == BATCH_MEMBERS
                           : found->kind == PLACE_NAME
                               ? strvec_has(options->member_names, found->name)
                               : found->kind <= PLACE_ROW || found->kind == PLACE_COLUMN;
        found->repeats = found->of_member && !is_fixed_by(options->by, found);
    }
}

static struct shell_text *new_word(struct template *t)
{
    return ARRAY_PUSH(t->words, t->word_count);
}

static void judge_holes(struct template *t)
{
    free(t->holes);
    free(t->is_script);
    t->is_script = xcalloc(t->word_count, sizeof *t->is_script);
    t->holes = shell_read_command(t->words, t->word_count, t->placeholders.count, t->is_script);
}

static void note_uses_of_input(struct template *t, const struct strvec *words,
                               const struct template_options *options)
{
    for (size_t i = 0; i < words->count; i++)
        t->refers_to_input |= strstr(words->items[i], "SNUG_ID") != NULL;
    for (size_t i = 0; i < t->placeholders.count; i++) {
        const struct placeholder *found = &t->placeholders.items[i];
        t->mentions_input |= found->kind <= PLACE_ROW;
        t->refers_to_input |=
            found->name && options->input_names && strvec_has(options->input_names, found->name);
    }
}

static void add_input_hole(struct template *t, struct shell_text *word)
{
    placeholder_add_hole(&t->placeholders, word,
                         (struct placeholder){.kind = PLACE_INPUT, .name = str_dup("")});
}

static void insert_input(struct template *t, struct shell_text *script, size_t at)
{
    AUTO(shell_text_free) struct shell_text before = *script;
    *script = (struct shell_text){0};
    for (size_t i = 0; i < before.count; i++) {
        shell_text_add(script, before.units[i]);
        if (i + 1 == at) {
            shell_text_add(script, ' ');
            add_input_hole(t, script);
        }
    }
}

/* For a command in which no placeholder mentions the input. */
static bool append_input(struct template *t, bool is_script, const struct template_options *options,
                         struct error *err)
{
    struct append_case command = {t->words,
                                  t->word_count,
                                  &t->placeholders,
                                  is_script,
                                  t->refers_to_input || options->input_in_env,
                                  options->input_spelling ?: "{}"};
    struct append_place place = {0};
    if (!append_find_place(&command, &place, err))
        return false;
    t->input_remark = place.remark;
    if (place.as_word)
        add_input_hole(t, new_word(t));
    else if (place.in_script)
        insert_input(t, &t->words[t->word_count - 1], place.in_script);
    return true;
}

/* After the holes are judged: the added text changes no quoting. */
static void make_strict(struct template *t)
{
    struct shell_text *word = &t->words[t->word_count - 1];
    AUTO(shell_text_free) struct shell_text script = *word;
    AUTO(shell_outline_free) struct shell_outline outline = {0};
    *word = (struct shell_text){0};
    shell_outline_read(&outline, &script);
    AUTO(shell_verdict_free) struct shell_verdict verdict = shell_verdict_of(&script, &outline);
    shell_strict_write(word, &script, &outline, &verdict, false);
    if (!shell_strict_has_parts(&outline, &verdict))
        return;
    shell_strict_write(&t->reporting_script, &script, &outline, &verdict, true);
    for (size_t i = 0; i < outline.count; i++) {
        const struct shell_pipeline *pipeline = &outline.pipelines[i];
        struct strvec *texts = ARRAY_PUSH(t->parts.pipelines, t->parts.count);
        for (size_t k = 0; k < pipeline->count; k++)
            strvec_take(texts, placeholder_as_written(&t->placeholders, &script,
                                                      pipeline->commands[k].start,
                                                      pipeline->commands[k].end));
    }
}

static bool check_input_exists(const struct template *t, const struct placeholder *placeholder,
                               const struct template_options *options, struct error *err)
{
    const struct strvec *columns = &t->scope.columns;
    if (placeholder->kind == PLACE_ROW && !columns->count) {
        error_hint(err, "give --table or --vary, or write {{row}} for the text itself");
        return error_set(err, "{row} has no value, because the tasks have no columns");
    }
    if (!options->no_input || !placeholder_is_input(placeholder))
        return true;
    error_hint(err, "name a column, as in {%s}, or use {row}; {{%s}} is the text itself",
               columns->items[columns->count - 1], placeholder->name);
    return error_set(err, "{%s} has no value, because each task is a row", placeholder->name);
}

static bool check_hole(const struct template *t, size_t i, const struct template_options *options,
                       struct error *err)
{
    const struct placeholder *placeholder = &t->placeholders.items[i];
    const struct shell_refusal *refusal = t->holes[i].refusal;
    if (i == MAX_PLACEHOLDERS)
        return error_set(err, "there are more than %d placeholders", MAX_PLACEHOLDERS);
    if (!refusal)
        return check_input_exists(t, placeholder, options, err);
    error_note(err, "the shell could run a value there as code");
    error_hint(err, "%s", refusal->hint);
    return error_set(err, "{%s} cannot be used %s", placeholder->name ?: "", refusal->place);
}

static bool fail_where(const struct template *t, struct error *err)
{
    error_where(err, "in %s", t->where ? t->where : "the command");
    return false;
}

static struct template *finish(struct template *t, const struct template_options *options,
                               struct error *err)
{
    find_member_placeholders(t, options);
    judge_holes(t);
    for (size_t i = 0; i < t->placeholders.count; i++) {
        if (!check_hole(t, i, options, err)) {
            fail_where(t, err);
            template_free(&t);
            return NULL;
        }
    }
    return t;
}

static bool mark_repeated_words(struct template *t, const struct template_options *options,
                                struct error *err)
{
    size_t count = t->placeholders.count;
    AUTO(ptr_free) bool *repeats = xcalloc(count + 2, sizeof *repeats);
    for (size_t i = 0; i < count; i++)
        repeats[i] = t->placeholders.items[i].repeats;
    ARRAY_PUSH(t->placeholders.items, t->placeholders.count)->kind = PLACE_REPEAT_BEGIN;
    ARRAY_PUSH(t->placeholders.items, t->placeholders.count)->kind = PLACE_REPEAT_END;
    struct repeat_search search = {repeats, t->holes, SHELL_HOLE(count), SHELL_HOLE(count + 1),
                                   options->members == BATCH_MEMBERS};
    struct repeat_fault fault = repeats_mark(t->words, t->is_script, t->word_count, &search);
    if (!fault.why)
        return true;
    error_note(err, "under %s, a word that holds it is repeated for each member",
               options->members == BATCH_MEMBERS ? "--batch" : "--gather");
    error_hint(err, "%s", fault.why->hint);
    error_write_what(err, "{%s} cannot be used %s", t->placeholders.items[fault.hole].name,
                     fault.why->place);
    return fail_where(t, err);
}

static char *fixed_program(const struct template *t)
{
    AUTO(strbuf_free) struct strbuf program = {0};
    for (size_t i = 0; i < t->words[0].count; i++) {
        shell_unit unit = t->words[0].units[i];
        if (unit > 0)
            strbuf_putc(&program, (char)unit);
        else if (t->placeholders.items[SHELL_HOLE_INDEX(unit)].kind == PLACE_START)
            strbuf_puts(&program, t->scope.start_dir);
        else
            return NULL;
    }
    return strbuf_take(&program);
}

struct template *template_compile(const struct strvec *words,
                                  const struct template_options *options, struct error *err)
{
    if (!words->count || !words->items[0][0]) {
        error_write_what(err, "%s is empty", options->where ? options->where : "the command");
        return NULL;
    }
    struct template *t = template_new(options);
    AUTO(strvec_free) struct strvec shell = {0};
    bool is_script = words->count == 1 && word_reader_needs_shell(words, options);
    bool is_bash = is_script && script_choose_shell(options, &shell);
    for (size_t i = 0; i < shell.count; i++)
        shell_text_puts(new_word(t), shell.items[i]);
    for (size_t i = 0; i < words->count; i++)
        word_reader_read_argument(t->reader, (struct template_source){words, i, is_script, options},
                                  &t->placeholders, new_word(t));
    note_uses_of_input(t, words, options);
    /* A mistaken placeholder is refused later, and is the likelier fault. */
    bool appends = options->append_input && !options->no_input && !t->mentions_input &&
                   !word_reader_has_mistake(t->reader);
    bool lacks_bash = is_script && !is_bash && options->shell == SHELL_BASH;
    if ((appends && !append_input(t, is_script, options, err)) ||
        (lacks_bash && !script_check_for_sh(&t->words[t->word_count - 1], options, err))) {
        fail_where(t, err);
        template_free(&t);
        return NULL;
    }
    t->program = fixed_program(t);
    t = finish(t, options, err);
    if (t)
        t->paths = path_words_of_command(t->words, t->word_count, &t->placeholders);
    if (t && options->members && !mark_repeated_words(t, options, err))
        template_free(&t);
    if (t && is_bash)
        make_strict(t);
    return t;
}

struct template *template_compile_value(const char *text, const struct template_options *options,
                                        struct error *err)
{
    struct template *t = template_new(options);
    struct strvec words = {(char *[]){(char *)text, NULL}, 1};
    word_reader_read_value(t->reader, &(struct template_source){&words, 0, false, options},
                           &t->placeholders, new_word(t));
    note_uses_of_input(t, &words, options);
    if ((t = finish(t, options, err)))
        t->paths = path_words_of_value(t->words, &t->placeholders);
    return t;
}

void template_free(struct template **template)
{
    struct template *t = STEAL(*template);
    if (!t)
        return;
    for (size_t i = 0; i < t->word_count; i++)
        shell_text_free(&t->words[i]);
    placeholder_list_free(&t->placeholders);
    free(t->words);
    free(t->is_script);
    free(t->holes);
    strvec_free(&t->scope.columns);
    free(t->scope.start_dir);
    word_reader_free(&t->reader);
    shell_text_free(&t->reporting_script);
    shell_parts_free(&t->parts);
    path_words_free(t->paths);
    free(t->program);
    free(t->where);
    free(t);
}

bool template_uses(const struct template *template, const char *name)
{
    for (size_t i = 0; i < template->placeholders.count; i++)
        if (str_equal(template->placeholders.items[i].name, name))
            return true;
    return false;
}

const char *template_repeated_name(const struct template *template)
{
    for (size_t i = 0; i < template->placeholders.count; i++)
        if (template->placeholders.items[i].repeats)
            return template->placeholders.items[i].name;
    return NULL;
}

bool template_repeats_input(const struct template *template)
{
    for (size_t i = 0; i < template->placeholders.count; i++)
        if (template->placeholders.items[i].repeats &&
            placeholder_is_input(&template->placeholders.items[i]))
            return true;
    return false;
}

bool template_repeats_alone(const struct template *template, const char *name)
{
    bool has_name = false, has_other = false;
    for (size_t i = 0; i < template->word_count; i++) {
        for (size_t k = 0; k < template->words[i].count; k++) {
            shell_unit unit = template->words[i].units[k];
            if (unit >= 0)
                continue;
            const struct placeholder *hole = &template->placeholders.items[SHELL_HOLE_INDEX(unit)];
            if (hole->kind == PLACE_REPEAT_END && has_name && !has_other)
                return true;
            if (hole->kind == PLACE_REPEAT_BEGIN)
                has_name = has_other = false;
            else
                *(str_equal(hole->name, name) ? &has_name : &has_other) = true;
        }
    }
    return false;
}

bool template_uses_columns(const struct template *template)
{
    for (size_t i = 0; i < template->placeholders.count; i++)
        if (template->placeholders.items[i].kind == PLACE_COLUMN)
            return true;
    return false;
}

const struct strvec *template_hidden_columns(const struct template *template)
{
    return word_reader_hidden_columns(template->reader);
}

bool template_uses_row(const struct template *template)
{
    for (size_t i = 0; i < template->placeholders.count; i++)
        if (template->placeholders.items[i].kind == PLACE_COLUMN ||
            template->placeholders.items[i].kind == PLACE_NAME)
            return true;
    return template->mentions_input;
}

bool template_refers_to_input(const struct template *template)
{
    return template->mentions_input || template->refers_to_input;
}

const char *template_input_remark(const struct template *template)
{
    return template->input_remark;
}

bool template_check_braces(const struct template *template, struct error *err)
{
    return word_reader_check_braces(template->reader, err) || fail_where(template, err);
}

bool template_mentions_input(const struct template *template)
{
    return template->mentions_input;
}

const struct strvec *template_warnings(const struct template *template)
{
    return word_reader_warnings(template->reader);
}

const struct strvec *template_strays(const struct template *template)
{
    return word_reader_strays(template->reader);
}

const char *template_program(const struct template *template)
{
    return template->program;
}

bool template_check_request(const struct template *template, const struct request *request,
                            struct error *err)
{
    for (size_t i = 0; i < template->placeholders.count; i++)
        if (!placeholder_check_request(&template->placeholders.items[i], request, err))
            return fail_where(template, err);
    return true;
}

static struct filler filler_of(const struct template *t, const struct template_values *values)
{
    return (struct filler){t->placeholders.items, t->holes, &t->scope, values};
}

static char *expand_word(const struct template *t, const struct shell_text *word, bool is_script,
                         const struct template_values *values, struct error *err)
{
    struct filler filler = filler_of(t, values);
    return filler_text(&filler, word, is_script, err);
}

bool template_expand(const struct template *template, const struct template_values *values,
                     struct strvec *argv, struct error *err)
{
    struct filler filler = filler_of(template, values);
    size_t first = argv->count;
    for (size_t i = 0; i < template->placeholders.count; i++)
        if (template->placeholders.items[i].kind < PLACE_START && template->holes[i].place_count &&
            !filler_check_code(&filler, i, err))
            return fail_where(template, err);
    for (size_t i = 0; i < template->word_count; i++)
        if (!filler_add_words(&filler, &template->words[i], template->is_script[i], argv, err))
            return fail_where(template, err);
    /* An input that is itself the program is not to be looked for on PATH. */
    char **program = &argv->items[first];
    if (values->task->kind == TASK_FILE && !template->program &&
        str_equal(*program, values->task->input) && !strchr(*program, '/'))
        str_set(program, path_join(".", *program));
    return true;
}

bool template_expand_reporting(const struct template *template,
                               const struct template_values *values, struct strvec *argv,
                               struct error *err)
{
    if (!template->reporting_script.count)
        return true;
    char *script = expand_word(template, &template->reporting_script, true, values, err);
    if (!script)
        return fail_where(template, err);
    str_set(&argv->items[argv->count - 1], script);
    return true;
}

char *template_take_failure(const struct template *template, struct strbuf *log)
{
    return shell_failure_take(&template->parts, log);
}

char *template_expand_value(const struct template *template, const struct template_values *values,
                            struct error *err)
{
    char *text = expand_word(template, template->words, false, values, err);
    if (!text)
        fail_where(template, err);
    return text;
}

char *template_expand_key(const struct template *template, const struct template_values *values,
                          struct error *err)
{
    AUTO(shell_text_free) struct shell_text holes = {0};
    for (size_t i = 0; i < template->placeholders.count; i++) {
        shell_text_add(&holes, SHELL_HOLE(i));
        shell_text_add(&holes, '\x1f');
    }
    return expand_word(template, &holes, false, values, err);
}

struct template_length template_measure(const struct template *template,
                                        const struct template_values *values)
{
    struct filler filler = filler_of(template, values);
    struct template_length length = {0};
    for (size_t i = 0; i < template->word_count; i++) {
        bool reports = i + 1 == template->word_count && template->reporting_script.count;
        filler_measure(&filler, reports ? &template->reporting_script : &template->words[i],
                       template->is_script[i], &length);
    }
    return length;
}

size_t template_path_count(const struct template *template)
{
    return path_words_count(template->paths);
}

struct template_path template_path_at(const struct template *template, size_t index)
{
    return path_words_at(template->paths, index);
}

char *template_expand_path(const struct template *template, size_t index,
                           const struct template_values *values)
{
    AUTO(error_clear) struct error ignored = {0};
    return expand_word(template, path_words_text(template->paths, index), false, values, &ignored);
}
