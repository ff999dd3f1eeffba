#include "report/paste.h"

#include "report/terminal.h"

static const char usual_dir[] = "snug-run";

/* What a repeat leaves out. */
static const struct {
    const char *name;
    bool has_value, selects;
} dropped[] = {
    {"--rerun", false, false},
    {"--retry-failed", false, false},
    {"--only", true, true},
    {"--shard", true, true},
};

static void add_word(struct strbuf *out, const char *word)
{
    strbuf_puts(out, out->length ? " " : "");
    terminal_add_word(out, word);
}

void paste_add_words(struct strbuf *out, char *const *words, size_t count)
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

struct repeat paste_recorded_run(const struct ledger *ledger, const struct standing *standing)
{
    const struct header *header = ledger->latest;
    const struct attempt *last = standing->history ? standing->history->last : NULL;
    const struct header *its = last ? view_runner_header(ledger, last->origin->runner) : NULL;
    for (size_t i = 0; its && i < ledger->runner_count; i++)
        if (ledger->runners[i]->header && str_equal(ledger->runners[i]->header->tasks, its->tasks))
            header = ledger->runners[i]->header;
    if (!header || !header->command_line.count)
        return (struct repeat){0};
    return (struct repeat){.words = &header->command_line,
                           .cwd = ledger_started_here(ledger) ? NULL : header->cwd,
                           .reads_stdin = reads_stdin(header),
                           .whole = true};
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
        if (str_starts(flags->items[i], "--") && !str_starts(value, "--"))
            count = option_words(words, flags->items[i], true, equals ? value : NULL,
                                 equals ? (size_t)(equals - value) : 0);
    }
    return count;
}

char *paste_run(const struct repeat *repeat, const struct strvec *flags)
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
    while (*words && !str_equal(*words, "--")) {
        size_t count = words_to_drop(words, repeat, flags);
        if (!count)
            add_word(&out, *words);
        words += MAX(count, 1);
    }
    if (flags)
        paste_add_words(&out, flags->items, flags->count);
    for (; *words; words++)
        add_word(&out, *words);
    return strbuf_take(&out);
}

static bool has_other_campaigns(const struct ledger *ledger)
{
    AUTO(strvec_free) struct strvec names = {0};
    AUTO(error_clear) struct error ignored = {0};
    return !ledger_list(ledger->dir, &names, NULL, &ignored) || names.count > 1;
}

char *paste_reader(const struct ledger *ledger, const char *command, const char *id)
{
    struct strbuf out = {0};
    strbuf_printf(&out, "snug %s", command);
    if (!str_equal(ledger->dir, usual_dir))
        paste_add_words(&out, (char *[]){"-d", ledger->dir}, 2);
    if (has_other_campaigns(ledger))
        paste_add_words(&out, (char *[]){"--name", ledger->name}, 2);
    /* A leading dash would read as an option; an operand may be escaped as ids are printed. */
    AUTO(str_free) char *operand = id && id[0] == '-' ? str_printf("\\x2d%s", id + 1) : str_dup(id);
    if (operand)
        add_word(&out, operand);
    return strbuf_take(&out);
}
