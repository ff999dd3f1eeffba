#include "command/template.h"
#include "command/destructive.h"

#include <unistd.h>

#include "command/braces.h"
#include "command/filler.h"
#include "command/repeats.h"
#include "command/script.h"
#include "command/shell_failure.h"
#include "command/shell_strict.h"
#include "os/file.h"

enum { MAX_NAME_BYTES = 256, MAX_PLACEHOLDERS = 4096 };

static const char shell_syntax[] = " \t\n|&;<>()$`\\\"'*?[#~=";

struct template
{
    struct shell_text *words; /* each hole is a position in `placeholders` and `holes` */
    bool *is_script;
    size_t word_count;
    struct placeholder *placeholders;
    struct shell_hole *holes;
    size_t hole_count;
    struct placeholder_scope scope;
    struct strvec warnings, strays, hidden_columns;
    char *program, *where;
    bool mentions_input, refers_to_input;
    const char *input_remark;
    char *mistake, *advice; /* the first name in braces that was plainly meant as a placeholder */
    struct shell_text reporting_script; /* see template_expand_reporting */
    struct shell_parts parts;
    struct shell_paths paths;
    struct strvec path_words; /* each as it was written */
};

/* A word that is being read. */
struct template_source {
    const struct strvec *words;
    size_t index;
    bool is_script;
    const struct template_options *options;
};

static struct template *template_new(const struct template_options *options)
{
    struct template *t = xcalloc(1, sizeof *t);
    t->where = str_dup(options->where);
    if (options->columns)
        strvec_extend(&t->scope.columns, options->columns);
    if (options->cd_out) {
        AUTO(str_free) char *cwd = getcwd(NULL, 0);
        t->scope.start_dir = path_join(cwd ? cwd : ".", "");
    }
    return t;
}

static void add_hole(struct template *t, struct shell_text *word, struct placeholder placeholder)
{
    shell_text_add(word, SHELL_HOLE(t->hole_count));
    *ARRAY_PUSH(t->placeholders, t->hole_count) = placeholder;
}

static void add_input_hole(struct template *t, struct shell_text *word)
{
    add_hole(t, word, (struct placeholder){.kind = PLACE_INPUT, .name = str_dup("")});
}

static bool is_fixed_by(const struct template *by, const struct placeholder *placeholder)
{
    for (size_t i = 0; by && i < by->hole_count; i++) {
        const struct placeholder *same = &by->placeholders[i];
        if (same->kind == PLACE_INPUT ? placeholder_is_input(placeholder)
            : same->kind == PLACE_COLUMN
                ? placeholder->kind == PLACE_COLUMN && same->column == placeholder->column
                : str_equal(same->name, placeholder->name))
            return true;
    }
    return false;
}

/* A gather has an id of its own. */
static void find_member_placeholders(struct template *t, const struct template_options *options)
{
    for (size_t i = 0; options->members && i < t->hole_count; i++) {
        struct placeholder *found = &t->placeholders[i];
        found->of_member = found->kind == PLACE_ID ? options->members == BATCH_MEMBERS
                           : found->kind == PLACE_NAME
                               ? strvec_has(options->member_names, found->name)
                               : found->kind <= PLACE_ROW || found->kind == PLACE_COLUMN;
        found->repeats = found->of_member && !is_fixed_by(options->by, found);
    }
}

static void warn(struct template *t, char *line)
{
    if (strvec_has(&t->warnings, line))
        free(line);
    else
        strvec_take(&t->warnings, line);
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

static void note_stray(struct template *t, const struct template_source *source, const char *at,
                       const char *name)
{
    AUTO(str_free) char *advice = NULL;
    bool doubled =
        at > source->words->items[source->index] && at[-1] == '{' && at[strlen(name) + 2] == '}';
    strvec_push(&t->strays, name);
    if (doubled || t->mistake)
        return;
    enum braces_verdict verdict = judge_braces(source, at, strlen(name) + 2, name, &advice);
    if (verdict == BRACES_DOUBTFUL)
        warn(t, str_printf("{%s} is not a placeholder, so it stays as it is; %s", name, advice));
    if (verdict == BRACES_MISTAKEN) {
        t->mistake = str_dup(name);
        t->advice = STEAL(advice);
    }
}

/* The same for {name}. */
static size_t read_placeholder(struct template *t, const struct template_source *source,
                               const char *at, struct shell_text *word)
{
    const struct template_options *options = source->options;
    AUTO(str_free) char *name = name_in_braces(at);
    struct placeholder found = {0};
    if (!name)
        return 0;
    if (!placeholder_find(name, options, &found)) {
        note_stray(t, source, at, name);
        return 0;
    }
    if (options->no_input && !t->scope.columns.count && placeholder_is_input(&found))
        return 0; /* with neither input nor row, {} can only be meant for the command */
    if (found.kind >= PLACE_ROW && found.kind < PLACE_COLUMN &&
        task_find_column(&t->scope.columns, name) >= 0) {
        warn(t, str_printf("{%s} is snug's own value; the column of that name is {col.%s}", name,
                           name));
        strvec_push(&t->hidden_columns, name);
    }
    t->mentions_input |= found.kind <= PLACE_ROW;
    t->refers_to_input |= options->input_names && strvec_has(options->input_names, name);
    found.name = str_dup(name);
    add_hole(t, word, found);
    return strlen(name) + 2;
}

static struct shell_text *new_word(struct template *t)
{
    return ARRAY_PUSH(t->words, t->word_count);
}

static struct shell_text *add_word(struct template *t, const struct template_source *source,
                                   bool from_start_dir)
{
    struct shell_text *word = new_word(t);
    const char *text = source->words->items[source->index];
    t->refers_to_input |= strstr(text, "SNUG_ID") != NULL;
    if (from_start_dir) {
        add_hole(t, word, (struct placeholder){.kind = PLACE_START});
        text += str_starts(text, "./") ? 2 : 0;
    }
    for (const char *at = text; *at;) {
        size_t used = read_doubled(source, at, word);
        if (!used && (at == text || at[-1] != '$'))
            used = read_placeholder(t, source, at, word);
        if (!used)
            shell_text_add(word, (unsigned char)*at);
        at += MAX(used, 1);
    }
    return word;
}

/* Whether, under --cd-out, the text begins with a program that the task would no longer find. */
static bool starts_with_relative_program(const struct template *t, const char *text)
{
    AUTO(str_free) char *path = str_ndup(text, strcspn(text, shell_syntax));
    return t->scope.start_dir && path[0] != '/' && strchr(path, '/') && access(path, X_OK) == 0;
}

/* The same for the script in `python3 fit.py`. */
static bool is_relative_script(const struct template *t, const struct strvec *words, size_t at)
{
    static const char *const interpreters[] = {"sh",    "bash", "python", "Rscript",
                                               "julia", "perl", "ruby",   "node"};
    if (!t->scope.start_dir || at != 1 || words->items[1][0] == '/')
        return false;
    for (size_t i = 0; i < ARRAY_LEN(interpreters); i++) {
        const char *program = path_base(words->items[0]);
        size_t length = strlen(interpreters[i]);
        if (str_starts(program, interpreters[i]) &&
            !program[length + strspn(program + length, "0123456789.")])
            return access(words->items[1], R_OK) == 0;
    }
    return false;
}

/* As the word after `bash -ec`. */
static bool follows_shell(const struct strvec *words, size_t at)
{
    if (at < 2 || words->items[at - 1][0] != '-' || !strchr(words->items[at - 1], 'c'))
        return false;
    for (size_t i = 0; i + 1 < at; i++)
        if (str_ends(words->items[i], "sh") && !strchr(path_base(words->items[i]), '.'))
            return true;
    return false;
}

static bool has_shell_syntax(const struct strvec *words, const struct template_options *options)
{
    AUTO(template_free) struct template *trial = template_new(options);
    const struct shell_text *word =
        add_word(trial, &(struct template_source){words, 0, false, options}, false);
    for (size_t i = 0; i < word->count; i++)
        if (word->units[i] > 0 && strchr(shell_syntax, word->units[i]))
            return true;
    return false;
}

static void judge_holes(struct template *t)
{
    free(t->holes);
    free(t->is_script);
    t->holes = xcalloc(t->hole_count + 1, sizeof *t->holes);
    t->is_script = xcalloc(t->word_count, sizeof *t->is_script);
    shell_read_command(t->words, t->word_count, t->holes, t->is_script);
}

/* Part of a word, as the user wrote it. */
static char *written(const struct template *t, const struct shell_text *word, size_t start,
                     size_t end)
{
    struct strbuf out = {0};
    for (size_t i = start; i < end; i++) {
        shell_unit unit = word->units[i];
        if (unit > 0)
            strbuf_putc(&out, (char)unit);
        else if (t->placeholders[SHELL_HOLE_INDEX(unit)].name)
            strbuf_printf(&out, "{%s}", t->placeholders[SHELL_HOLE_INDEX(unit)].name);
    }
    return strbuf_take(&out);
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

static void hint_at_place(const struct template *t, const struct shell_text *script, size_t at,
                          const char *spelling, struct error *err)
{
    size_t start = at, end = at;
    while (start && script->units[start - 1] != '\n')
        start--;
    while (end < script->count && script->units[end] != '\n')
        end++;
    AUTO(str_free) char *before = written(t, script, start, at);
    AUTO(str_free) char *after = written(t, script, at, end);
    error_hint(err,
               "write %s where it belongs, as in: %s %s%s\nif it is not needed, begin with: : %s;",
               spelling, before, spelling, after, spelling);
}

/* For a command in which no placeholder mentions the input. */
static bool append_input(struct template *t, bool is_script, const struct template_options *options,
                         struct error *err)
{
    struct shell_text *script = &t->words[t->word_count - 1];
    const char *spelling = options->input_spelling ?: "{}";
    bool could_follow = !is_script || script_ends_in_arguments(script);
    size_t at = 0;
    if (is_script && !script_check_arguments(script, spelling, err))
        return false;
    if (t->refers_to_input || options->input_in_env) {
        t->input_remark = could_follow ? "is not appended, since the command refers to it" : NULL;
    } else if (is_script && !script_find_argument_place(script, &at, err)) {
        hint_at_place(t, script, at, spelling, err);
        return false;
    } else if (!destructive_check_append(t->words, t->word_count, is_script, spelling, err)) {
        return false;
    } else if (!is_script) {
        add_input_hole(t, new_word(t));
    } else if (at) {
        insert_input(t, script, at);
        t->input_remark = could_follow ? NULL : "is appended to the command's arguments";
    }
    return true;
}

static void name_paths(struct template *t)
{
    for (size_t i = 0; i < t->paths.count; i++)
        strvec_take(&t->path_words,
                    written(t, &t->paths.items[i].text, 0, t->paths.items[i].text.count));
}

/* A value that is a path counts wherever it stands. */
static void find_paths(struct template *t)
{
    shell_paths_of_command(&t->paths, t->words, t->word_count, t->hole_count);
    for (size_t i = 0; i < t->hole_count; i++)
        if (t->placeholders[i].kind == PLACE_COLUMN || t->placeholders[i].kind == PLACE_NAME)
            shell_paths_add(&t->paths, &(struct shell_text){&(shell_unit){SHELL_HOLE(i)}, 1},
                            PATH_READ);
    name_paths(t);
}

/* After the holes are judged: the added text changes no quoting. */
static void make_strict(struct template *t)
{
    struct shell_text *word = &t->words[t->word_count - 1];
    AUTO(shell_text_free) struct shell_text script = *word;
    AUTO(shell_outline_free) struct shell_outline outline = {0};
    *word = (struct shell_text){0};
    shell_outline_read(&outline, &script);
    shell_strict_write(word, &script, &outline, false);
    if (!shell_strict_has_parts(&outline))
        return;
    shell_strict_write(&t->reporting_script, &script, &outline, true);
    for (size_t i = 0; i < outline.count; i++) {
        const struct shell_pipeline *pipeline = &outline.pipelines[i];
        struct strvec *texts = ARRAY_PUSH(t->parts.pipelines, t->parts.count);
        for (size_t k = 0; k < pipeline->count; k++)
            strvec_take(
                texts, written(t, &script, pipeline->commands[k].start, pipeline->commands[k].end));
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
    const struct placeholder *placeholder = &t->placeholders[i];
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
    for (size_t i = 0; i < t->hole_count; i++) {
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
    size_t count = t->hole_count;
    AUTO(ptr_free) bool *repeats = xcalloc(count + 2, sizeof *repeats);
    for (size_t i = 0; i < count; i++)
        repeats[i] = t->placeholders[i].repeats;
    ARRAY_PUSH(t->placeholders, t->hole_count)->kind = PLACE_REPEAT_BEGIN;
    ARRAY_PUSH(t->placeholders, t->hole_count)->kind = PLACE_REPEAT_END;
    struct repeat_search search = {repeats, t->holes, SHELL_HOLE(count), SHELL_HOLE(count + 1),
                                   options->members == BATCH_MEMBERS};
    struct repeat_fault fault = repeats_mark(t->words, t->is_script, t->word_count, &search);
    if (!fault.why)
        return true;
    error_note(err, "under %s, a word that holds it is repeated for each member",
               options->members == BATCH_MEMBERS ? "--batch" : "--gather");
    error_hint(err, "%s", fault.why->hint);
    error_write_what(err, "{%s} cannot be used %s", t->placeholders[fault.hole].name,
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
        else if (t->placeholders[SHELL_HOLE_INDEX(unit)].kind == PLACE_START)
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
    bool is_script = words->count == 1 && has_shell_syntax(words, options);
    bool is_bash = is_script && script_choose_shell(options, &shell);
    for (size_t i = 0; i < shell.count; i++)
        shell_text_puts(new_word(t), shell.items[i]);
    for (size_t i = 0; i < words->count; i++)
        add_word(
            t, &(struct template_source){words, i, is_script || follows_shell(words, i), options},
            i ? is_relative_script(t, words, i) : starts_with_relative_program(t, words->items[0]));
    /* A mistaken placeholder is refused later, and is the likelier fault. */
    bool appends = options->append_input && !options->no_input && !t->mentions_input && !t->mistake;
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
        find_paths(t);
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
    add_word(t, &(struct template_source){&words, 0, false, options}, false);
    shell_paths_add(&t->paths, t->words, PATH_READ);
    name_paths(t);
    return finish(t, options, err);
}

void template_free(struct template **template)
{
    struct template *t = STEAL(*template);
    if (!t)
        return;
    for (size_t i = 0; i < t->word_count; i++)
        shell_text_free(&t->words[i]);
    for (size_t i = 0; i < t->hole_count; i++)
        free(t->placeholders[i].name);
    free(t->words);
    free(t->is_script);
    free(t->placeholders);
    free(t->holes);
    strvec_free(&t->scope.columns);
    free(t->scope.start_dir);
    strvec_free(&t->warnings);
    strvec_free(&t->strays);
    strvec_free(&t->hidden_columns);
    shell_text_free(&t->reporting_script);
    shell_parts_free(&t->parts);
    shell_paths_free(&t->paths);
    strvec_free(&t->path_words);
    free(t->mistake);
    free(t->advice);
    free(t->program);
    free(t->where);
    free(t);
}

bool template_uses(const struct template *template, const char *name)
{
    for (size_t i = 0; i < template->hole_count; i++)
        if (str_equal(template->placeholders[i].name, name))
            return true;
    return false;
}

const char *template_repeated_name(const struct template *template)
{
    for (size_t i = 0; i < template->hole_count; i++)
        if (template->placeholders[i].repeats)
            return template->placeholders[i].name;
    return NULL;
}

bool template_repeats_input(const struct template *template)
{
    for (size_t i = 0; i < template->hole_count; i++)
        if (template->placeholders[i].repeats && placeholder_is_input(&template->placeholders[i]))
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
            const struct placeholder *hole = &template->placeholders[SHELL_HOLE_INDEX(unit)];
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
    for (size_t i = 0; i < template->hole_count; i++)
        if (template->placeholders[i].kind == PLACE_COLUMN)
            return true;
    return false;
}

const struct strvec *template_hidden_columns(const struct template *template)
{
    return &template->hidden_columns;
}

bool template_uses_row(const struct template *template)
{
    for (size_t i = 0; i < template->hole_count; i++)
        if (template->placeholders[i].kind == PLACE_COLUMN ||
            template->placeholders[i].kind == PLACE_NAME)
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
    if (!template->mistake)
        return true;
    error_note(err, "{{%s}} is the text itself", template->mistake);
    error_hint(err, "%s", template->advice);
    error_write_what(err, "{%s} is not a placeholder", template->mistake);
    return fail_where(template, err);
}

bool template_mentions_input(const struct template *template)
{
    return template->mentions_input;
}

const struct strvec *template_warnings(const struct template *template)
{
    return &template->warnings;
}

const struct strvec *template_strays(const struct template *template)
{
    return &template->strays;
}

const char *template_program(const struct template *template)
{
    return template->program;
}

bool template_check_request(const struct template *template, const struct request *request,
                            struct error *err)
{
    for (size_t i = 0; i < template->hole_count; i++)
        if (!placeholder_check_request(&template->placeholders[i], request, err))
            return fail_where(template, err);
    return true;
}

static struct filler filler_of(const struct template *t, const struct template_values *values)
{
    return (struct filler){t->placeholders, t->holes, &t->scope, values};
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
    for (size_t i = 0; i < template->hole_count; i++) {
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
    return template->paths.count;
}

struct template_path template_path_at(const struct template *template, size_t index)
{
    const struct shell_path *path = &template->paths.items[index];
    struct template_path result = {path->use, .word = template->path_words.items[index]};
    for (size_t i = 0; i < path->text.count; i++) {
        if (path->text.units[i] > 0)
            continue;
        const struct placeholder *hole =
            &template->placeholders[SHELL_HOLE_INDEX(path->text.units[i])];
        result.varies |= hole->kind != PLACE_START;
        result.repeats |= hole->repeats;
    }
    return result;
}

char *template_expand_path(const struct template *template, size_t index,
                           const struct template_values *values)
{
    AUTO(error_clear) struct error ignored = {0};
    return expand_word(template, &template->paths.items[index].text, false, values, &ignored);
}
