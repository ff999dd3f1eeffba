#include "settings/args.h"

#include <ctype.h>
#include <unistd.h>

#include "base/text.h"
#include "os/file.h"
#include "scheduler/registry.h"
#include "settings/option.h"

#define WORDS_MARK ":::"

struct args_parser {
    struct invocation *call;
    const struct syntax *syntax;
    int next;         /* the position in argv of the word to read */
    struct layer own; /* entries for struct flags */
    struct error *err;
};

/* What other tools call things, where the nearest spelling would not help. */
static const struct {
    const char *flag, *instead;
} foreign_flags[] = {
    {"--memory", "--mem"},
    {"--timeout", "--time"},
    {"--walltime", "--time"},
    {"--cores", "--cpus"},
    {"--np", "--ranks"},
    {"--threads", "--cpus"},
    {"--cpus-per-task", "--cpus"},
    {"--retry", "--retries"},
    {"--force", "--rerun"},
    {"--max-memory", "--max-mem"},
    {"--max-procs", "--jobs"},
    {"--arg-file", "--list"},
    {"--configfile", "--file"},
    {"--resume-failed", "--retry-failed"},
    {"--job-name", "--name"},
    {"-J", "--name"},
    {"-a", "--list"},
    {"--memfree", "--mem"},
    {"--memsuspend", "--mem"},
    {"--halt-on-error", "--halt"},
    {"--export", "--env"},
    {"--dependency", "--after"},
    {"-n", "--dry-run"},
    {"-p", "--partition"},
    {"-q", "--quiet"},
    {"-t", "--time"},
    {"-c", "--cpus"},
};

/* The same, where snug's form takes more than a name. */
static const struct {
    const char *flags, *hint;
} foreign_forms[] = {
    {" -N ", "--batch N gives a command N inputs, and --nodes N spreads a task over N nodes"},
    {" -n ", "--batch N gives a command up to N inputs, and --ranks N gives a task N MPI ranks"},
    {" --ntasks ", "--ranks N gives a task N MPI ranks, --cpus N gives it N threads, and -j N runs "
                   "N tasks at once"},
    {" -X -m -L --xargs --max-args --max-lines ", "--batch N gives a command up to N inputs"},
    {" --pipe --pipepart --pipe-part --block ",
     "--chunk N or --chunk SIZE makes a task of each piece of a file"},
    {" --line-buffer --linebuffer --lb --ungroup -u ",
     "output is printed when a task ends; 'snug logs -f' shows it as it comes"},
    {" --mail-type --mail-user ", "use --on-end 'mail -s snug \"$USER\"'"},
    {" -I -i --replace ", "no option is needed: {} stands for the input"},
    {" --eta --bar --progress ",
     "no option is needed: snug shows progress, and so does 'snug status --watch'"},
    {" --joblog ",
     "no option is needed: every attempt is recorded, and 'snug status --csv' lists the tasks"},
    {" --results --output --error -o -e ",
     "each task's output is kept, for 'snug logs TASK' and 'snug cat'; write its files into {out}"},
    {" --colsep --header ", "--table FILE makes a task of each row, with {COLUMN} for its cells"},
    {" --array ",
     "no option is needed: list the inputs, add --on slurm, and limit concurrency with -j"},
    {" --gres --gpus-per-task --gpus-per-node ", "--gpus N gives each task N GPUs"},
    {" --mem-per-cpu ", "--mem is for a whole task, as in --mem 'cpus * 2G'"},
    {" --qos --constraint --reservation --exclusive --exclude --nodelist ",
     "pass an option to the scheduler with --submit-arg, as in --submit-arg=--qos=long"},
    {" --workdir --wd --chdir ",
     "tasks run where snug is started; --cd-out runs each in its {out}"},
    {" -S --sshlogin ", "snug does not reach hosts over SSH; it submits with " SCHEDULER_FLAGS},
};

static const struct option_row *find_flag(const char *flag, unsigned commands)
{
    for (struct option_walk w = {0}; option_next(&w);) {
        const struct option_row *row = w.row;
        if (option_is_flag_of(row, commands) &&
            (str_equal(flag, option_flag(row->key).text) ||
             (row->alias && str_equal(flag, option_flag(row->alias).text)) ||
             (row->letter && str_equal(flag, (char[]){'-', row->letter, '\0'}))))
            return row;
    }
    return NULL;
}

static const char *peek(const struct args_parser *p)
{
    return p->next < p->call->argc ? p->call->argv[p->next] : NULL;
}

static bool looks_like_command(const char *word)
{
    AUTO(str_free) char *first = str_ndup(word, strcspn(word, " "));
    AUTO(str_free) char *program = path_find_program(first, NULL);
    return program && (strchr(first, '/') || access(word, F_OK) != 0);
}

bool args_hint_dashes(const struct invocation *call, struct error *err)
{
    const char *program = NULL;
    for (size_t i = 0; i < call->operands.count && !program; i++)
        if (looks_like_command(call->operands.items[i]))
            program = call->operands.items[i];
    int at = 0;
    for (int i = call->argc - 1; program && i >= 2; i--) {
        if (str_equal(call->argv[i], "--"))
            return false;
        if (str_equal(call->argv[i], program))
            at = i;
    }
    if (!at)
        return false;
    AUTO(strvec_free) struct strvec words = {0};
    for (int i = 1; i < call->argc; i++) {
        if (i == at)
            strvec_push(&words, "--");
        if (i == 4 && at > 8) { /* the shell expanded a glob */
            strvec_push(&words, "...");
            i = at - 2;
        } else {
            strvec_push(&words, call->argv[i]);
        }
    }
    AUTO(str_free) char *line = text_command_line(&words);
    error_hint(err, "put -- before the command: snug %s", line);
    return true;
}

static bool hint_other_flag(const struct args_parser *p, const char *flag)
{
    AUTO(strvec_free) struct strvec flags = {0};
    for (struct option_walk w = {0}; option_next(&w);)
        if (option_is_flag_of(w.row, p->syntax->bit))
            strvec_push(&flags, option_flag(w.row->key).text);
    const char *dashless = flag + strspn(flag, "-"), *best = NULL;
    struct nearest near = {.typed = dashless};
    for (size_t i = 0; i < flags.count; i++) {
        nearest_offer(&near, flags.items[i] + 2);
        if (!best && strlen(dashless) > 2 && str_starts(flags.items[i] + 2, dashless))
            best = flags.items[i];
    }
    if (near.best)
        best = near.best - 2;
    for (size_t i = 0; i < ARRAY_LEN(foreign_flags); i++)
        if (str_equal(flag, foreign_flags[i].flag) && strvec_has(&flags, foreign_flags[i].instead))
            best = foreign_flags[i].instead;
    if (best)
        error_hint(p->err, "did you mean '%s'?", best);
    return best != NULL;
}

static bool refuse_flag(const struct args_parser *p, const char *flag)
{
    const char *command = p->syntax->command;
    const struct option_row *elsewhere = find_flag(flag, ~0U);
    bool forgot_dashes = (p->syntax->bit & FOR_TASK) && args_hint_dashes(p->call, p->err);
    if (forgot_dashes)
        return error_set(p->err, "unknown option '%s'", flag);
    /* With a value attached, as in -N2, the letter is the flag. */
    AUTO(str_free) char *word = str_printf(" %.*s ", flag[1] == '-' ? (int)strlen(flag) : 2, flag);
    bool is_whole = flag[1] == '-' || !flag[1] || !islower((unsigned char)flag[2]);
    if (str_equal(word, " -n ") && !isdigit((unsigned char)(flag[2] ?: *(peek(p) ?: ""))))
        is_whole = false; /* with no number, it is Snakemake's dry run */
    for (size_t i = 0; (p->syntax->bit & FOR_TASK) && i < ARRAY_LEN(foreign_forms); i++)
        if (is_whole && strstr(foreign_forms[i].flags, word)) {
            error_hint(p->err, "%s", foreign_forms[i].hint);
            return error_set(p->err, "unknown option '%s'", flag);
        }
    if (elsewhere) {
        AUTO(str_free) char *names = syntax_names(elsewhere->commands);
        error_hint(p->err, "it is an option of: %s", names);
        return error_set(p->err, "'snug %s' does not take '%s'", command, flag);
    }
    if (str_equal(flag, "--resume"))
        error_hint(p->err,
                   "no option is needed: the same command line resumes, and so does 'snug resume'");
    else if (!hint_other_flag(p, flag))
        error_hint(p->err, "'snug %s --help' lists the options", command);
    return error_set(p->err, "unknown option '%s'", flag);
}

static bool check_once(const struct layer *layer, struct error *err)
{
    const struct layer_entry *last = &layer->items[layer->count - 1];
    for (const struct layer_entry *old = layer->items; old < last; old++)
        if (old->option == last->option && str_equal(old->value.name, last->value.name) &&
            !str_equal(old->value.text, last->value.text)) {
            error_hint(err, "give it once: the second would drop '%s'", old->value.text);
            return error_set(err, "%s%s%s is given twice", last->value.where,
                             last->value.name ? " " : "", last->value.name ? last->value.name : "");
        }
    return true;
}

static bool is_value(const struct args_parser *p, const struct option_row *option, const char *word)
{
    return word && !str_equal(word, "--") &&
           (*word != '-' || (option->traits & OPTION_VERBATIM) || !find_flag(word, p->syntax->bit));
}

/* `value` is what was attached to the flag, or NULL. */
static bool take_option(struct args_parser *p, const struct option_row *option, const char *value)
{
    struct flag_name flag = option_flag(option->key);
    if (!value && option->kind->shape == SHAPE_SWITCH)
        value = "true";
    if (!value && is_value(p, option, peek(p)))
        value = p->call->argv[p->next++];
    if (!value) {
        error_hint(p->err, "%s %s: %s", flag.text, option->value, option->help);
        return error_set(p->err, "%s needs a value", flag.text);
    }
    struct layer *layer = option->traits & OPTION_OWN ? &p->own : &p->call->layer;
    return layer_add_text(layer, option, value, flag.text, p->err) &&
           (!(option->traits & OPTION_ONCE) || check_once(layer, p->err));
}

static bool take_long(struct args_parser *p, const char *word)
{
    const char *equals = strchrnul(word, '=');
    AUTO(str_free) char *flag = str_ndup(word, (size_t)(equals - word));
    const struct option_row *option = find_flag(flag, p->syntax->bit);
    return option ? take_option(p, option, *equals ? equals + 1 : NULL) : refuse_flag(p, flag);
}

/* -k, -j4, -j=4, -kj 4. A long option with one dash, such as -dirs, is not read as letters. */
static bool take_letters(struct args_parser *p, const char *word)
{
    AUTO(str_free) char *as_long = str_printf("-%s", word);
    if (strlen(word) > 4 && find_flag(as_long, p->syntax->bit))
        return refuse_flag(p, word);
    for (const char *c = word + 1; *c; c++) {
        const struct option_row *option = find_flag((char[]){'-', *c, '\0'}, p->syntax->bit);
        if (!option)
            return refuse_flag(p, word);
        if (option->kind->shape != SHAPE_SWITCH)
            return take_option(p, option, c[1] ? c + 1 + (c[1] == '=') : NULL);
        if (!take_option(p, option, NULL))
            return false;
    }
    return true;
}

static bool is_words_mark(const struct args_parser *p, const char *word)
{
    return (p->syntax->bit & FOR_CAMPAIGN) && str_starts(word, WORDS_MARK) &&
           !word[strspn(word, ":+")];
}

/* Reads from a ::: up to `end`, or to the end of the line if that is NULL. */
static bool take_words(struct args_parser *p, const char *end)
{
    const struct option_row *words = option_find("words");
    const char *word = p->call->argv[p->next++];
    if (str_equal(word, WORDS_MARK) && !layer_find(&p->call->layer, "words")) {
        layer_add(&p->call->layer, words, NULL, NULL, WORDS_MARK);
        for (; (word = peek(p)) && !str_equal(word, end) && !is_words_mark(p, word); p->next++)
            layer_add(&p->call->layer, words, NULL, word, WORDS_MARK);
        return true;
    }
    if (str_starts(word, "::::"))
        error_hint(p->err, "to read words from a file, use --list FILE");
    else
        error_hint(p->err, "for every combination, use --vary NAME=a,b,c and {NAME}; "
                           "for pairs, --table");
    if (str_equal(word, WORDS_MARK))
        return error_set(p->err, "':::' can be given only once");
    return error_set(p->err, "snug has no '%s'", word);
}

static bool take_rest(struct args_parser *p)
{
    const struct option_row *command = option_find("command");
    bool runs = p->syntax->bit & FOR_TASK;
    if (runs && (!peek(p) || !*peek(p) || is_words_mark(p, peek(p)))) {
        error_hint(p->err, "snug %s [OPTIONS] -- COMMAND...", p->syntax->command);
        return error_set(p->err, "there is no command after '--'");
    }
    for (const char *word; (word = peek(p));) {
        if (is_words_mark(p, word)) {
            if (!take_words(p, NULL))
                return false;
            continue;
        }
        if (runs)
            layer_add(&p->call->layer, command, NULL, word, "--");
        else
            strvec_push(&p->call->operands, word);
        p->next++;
    }
    return true;
}

static bool take_word(struct args_parser *p, const char *word)
{
    if (is_words_mark(p, word))
        return take_words(p, "--");
    p->next++;
    if (str_equal(word, "--"))
        return take_rest(p);
    if (str_equal(word, "-h") || str_equal(word, "--help")) {
        p->call->help = true;
        return true;
    }
    if (word[0] == '-' && word[1])
        return word[1] == '-' ? take_long(p, word) : take_letters(p, word);
    strvec_push(&p->call->operands, word);
    return true;
}

static bool check_operands(const struct args_parser *p)
{
    const struct syntax *syntax = p->syntax;
    const struct strvec *operands = &p->call->operands;
    if (operands->count >= syntax->least && operands->count <= syntax->most)
        return true;
    error_hint(p->err, "'snug %s --help' has examples", syntax->command);
    if (operands->count < syntax->least)
        return error_set(p->err, "'snug %s' needs a %s", syntax->command, syntax->operand);
    const char *extra = operands->items[syntax->most];
    if (syntax->most)
        return error_set(p->err, "'snug %s' takes one %s, and '%s' is a second", syntax->command,
                         syntax->operand, extra);
    if (syntax->bit & (FOR_READERS | FOR_RESUME))
        error_hint(p->err, "-d DIR names a run directory, and --name NAME a campaign");
    if (syntax->bit == FOR_EXEC && !args_hint_dashes(p->call, p->err))
        error_hint(p->err, "the command goes after --, and a file for formulas after --input");
    return error_set(p->err, "'snug %s' does not take '%s'", syntax->command, extra);
}

static bool store_flags(const struct args_parser *p)
{
    struct flags *flags = &p->call->flags;
    for (size_t i = 0; i < p->own.count; i++)
        if (!entry_store(&p->own.items[i], flags, p->err))
            return false;
    if (flags->json && (flags->csv || flags->script))
        return error_set(p->err, "--json and %s cannot be given together",
                         flags->csv ? "--csv" : "--script");
    if ((p->syntax->bit & FOR_RUN) && !flags->dry_run && (flags->json || flags->script)) {
        error_hint(p->err, "use 'snug plan' or --dry-run; 'snug status --json' has the results");
        return error_set(p->err, "%s shows a plan, and runs nothing",
                         flags->json ? "--json" : "--script");
    }
    return true;
}

bool args_parse(int argc, char **argv, struct invocation *call, struct error *err)
{
    *call = (struct invocation){.argc = argc, .argv = argv, .flags.exit_code = -1};
    spec_init(&call->spec);
    struct args_parser p = {.call = call, .syntax = syntax_find(argv[1]), .next = 2, .err = err};
    if (!p.syntax) {
        while (peek(&p))
            strvec_push(&call->operands, argv[p.next++]);
        return true;
    }
    bool ok = true;
    for (const char *word; ok && !call->help && (word = peek(&p));)
        ok = take_word(&p, word);
    if (ok && !call->help)
        ok = check_operands(&p) && layer_apply(&call->layer, &call->spec, err) && store_flags(&p);
    layer_free(&p.own);
    return ok;
}

void invocation_free(struct invocation *call)
{
    strvec_free(&call->operands);
    strvec_free(&call->flags.sets);
    free(call->flags.as);
    free(call->flags.file);
    free(call->flags.output);
    free(call->flags.input);
    free(call->flags.record);
    spec_free(&call->spec);
    layer_free(&call->layer);
    *call = (struct invocation){0};
}
