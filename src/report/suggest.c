#include "report/suggest.h"

#include "report/terminal.h"
#include "store/command_line.h"

enum { MAX_OPERANDS = 100, SHOWN_OPERANDS = 5 };
static const char usual_dir[] = "snug-run";

/* What a repeat leaves out. */
static const struct {
    const char *name;
    bool has_value, selects;
} dropped[] = {
    {"--rerun", false, false},        {"--rerun-stale", false, false},
    {"--keep-results", false, false}, {"--withdraw-unlisted", false, false},
    {"--retry-failed", false, false}, {"--only", true, true},
    {"--shard", true, true},
};

static void add_word(struct strbuf *out, const char *word)
{
    strbuf_puts(out, out->length ? " " : "");
    terminal_add_word(out, word);
}

void suggest_add_words(struct strbuf *out, char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add_word(out, words[i]);
}

static bool reads_stdin(const struct header *header)
{
    static const char *const sources[] = {"inputs", "has_words", "list", "table", "vary"};
    AUTO(json_free) struct json *settings = view_settings_of(header);
    for (size_t i = 0; i < ARRAY_LEN(sources); i++)
        if (json_get(settings, sources[i]))
            return false;
    return settings != NULL;
}

/* How many words the option `name` takes up at words[0]: 0 if that is another. `value`, if given,
 * is how its value must begin. */
static size_t option_words(char *const *words, const char *name, bool has_value, const char *value,
                           size_t value_length)
{
    if (!str_starts(words[0], name))
        return 0;
    const char *rest = words[0] + strlen(name);
    if (!has_value)
        return !*rest;
    const char *given = *rest == '=' ? rest + 1 : *rest ? NULL : words[1];
    if (!given || (value && strncmp(given, value, value_length) != 0))
        return 0;
    return *rest ? 1 : 2;
}

static size_t words_to_drop(char *const *words, const struct repeat *repeat,
                            const struct strvec *flags)
{
    size_t count = 0;
    for (size_t i = 0; !count && i < ARRAY_LEN(dropped); i++)
        if (repeat->whole || !dropped[i].selects)
            count = option_words(words, dropped[i].name, dropped[i].has_value, NULL, 0);
    for (size_t i = 0; !count && flags && i + 1 < flags->count; i++) {
        const char *value = flags->items[i + 1], *equals = strchr(value, '=');
        if (str_starts(flags->items[i], "--") && !str_starts(value, "--") &&
            !str_equal(flags->items[i], "--writes"))
            count = option_words(words, flags->items[i], true, equals ? value : NULL,
                                 equals ? (size_t)(equals - value) : 0);
    }
    return count;
}

static bool ends_options(const char *word)
{
    return str_equal(word, "--") || str_equal(word, ":::");
}

/* Whether the command line needs the campaign's name added: a run from a YAML file that names none
 * would give new flags to all of them. */
static bool needs_its_name(const struct repeat *repeat)
{
    for (size_t i = 0; repeat->words && i < repeat->words->count; i++) {
        const char *word = repeat->words->items[i];
        if (ends_options(word) || str_starts(word, "--python") || str_equal(word, repeat->campaign))
            return false;
    }
    return repeat->words != NULL;
}

/* Adds the words up to the next option, and returns how many they are. Where a shell's glob made
 * pages of them, a remark stands for most: a shell refuses it, so no run gets too few inputs. */
static size_t add_operands(struct strbuf *out, char *const *words)
{
    size_t count = 1;
    while (words[count] && words[count][0] != '-' && !ends_options(words[count]))
        count++;
    suggest_add_words(out, words, count > MAX_OPERANDS ? SHOWN_OPERANDS : count);
    if (count > MAX_OPERANDS)
        strbuf_printf(out, " (%zu more, as before)", count - SHOWN_OPERANDS);
    return count;
}

char *suggest_run(const struct repeat *repeat, const struct strvec *flags)
{
    struct strbuf out = {0};
    if (repeat->cwd) {
        add_word(&out, "cd");
        add_word(&out, repeat->cwd);
        strbuf_puts(&out, " &&");
    }
    if (repeat->reads_stdin)
        strbuf_puts(&out, out.length ? " ... |" : "... |");
    static char *const unknown[] = {"snug", "run", "...", NULL};
    char *const *words = repeat->words ? repeat->words->items : unknown;
    while (*words && !ends_options(*words)) {
        size_t count = words_to_drop(words, repeat, flags);
        words += count ? count : add_operands(&out, words);
    }
    if (flags && needs_its_name(repeat))
        add_word(&out, repeat->campaign);
    if (flags)
        suggest_add_words(&out, flags->items, flags->count);
    while (*words)
        words += add_operands(&out, words);
    return strbuf_take(&out);
}

static const struct header *run_of(const struct ledger *ledger, const struct task_view *task_view)
{
    const struct header *header = ledger->latest;
    const struct attempt *last = task_view->history ? task_view->history->last : NULL;
    const struct header *its = last ? view_runner_header(ledger, last->origin->run_number) : NULL;
    for (size_t i = 0; its && i < ledger->runner_count; i++)
        if (ledger->runners[i]->header && str_equal(ledger->runners[i]->header->tasks, its->tasks))
            header = ledger->runners[i]->header;
    return header;
}

char *suggest_recorded_run(const struct ledger *ledger, const struct task_view *task_view,
                           const struct strvec *flags, enum audience audience)
{
    const struct header *header = run_of(ledger, task_view);
    AUTO(strvec_free) struct strvec words = {0};
    if (!header || !command_line_read(ledger, header, audience == FOR_OWNER, &words))
        return suggest_run(&(struct repeat){0}, flags);
    struct repeat repeat = {.words = &words,
                            .cwd = ledger_started_here(ledger) ? NULL : header->cwd,
                            .campaign = ledger->name,
                            .reads_stdin = reads_stdin(header),
                            .whole = true};
    return suggest_run(&repeat, flags);
}

static bool has_other_campaigns(const struct ledger *ledger)
{
    AUTO(strvec_free) struct strvec names = {0};
    AUTO(error_clear) struct error ignored = {0};
    return !rundir_campaigns(ledger->dir, &names, NULL, &ignored) || names.count > 1;
}

char *suggest_reader(const struct ledger *ledger, const char *command, const char *id)
{
    struct strbuf out = {0};
    strbuf_printf(&out, "snug %s", command);
    if (!str_equal(ledger->dir, usual_dir))
        suggest_add_words(&out, (char *[]){"-d", ledger->dir}, 2);
    if (has_other_campaigns(ledger))
        suggest_add_words(&out, (char *[]){"--name", ledger->name}, 2);
    if (id && id[0] == '-')
        add_word(&out, "--");
    if (id)
        add_word(&out, id);
    return strbuf_take(&out);
}
