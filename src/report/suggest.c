#include "report/suggest.h"

#include "report/terminal.h"
#include "store/tasks.h"

static const char usual_dir[] = "snug-run";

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

static bool has_other_campaigns(const char *dir, const char *name)
{
    AUTO(strvec_free) struct strvec names = {0};
    AUTO(error_clear) struct error ignored = {0};
    return !rundir_campaigns(dir, &names, NULL, &ignored) || names.count > strvec_has(&names, name);
}

/* The options that find the campaign from any directory. They come last, after what to decide. */
static void add_place(struct strbuf *out, const struct ledger *ledger, bool with_name)
{
    AUTO(str_free) char *dir = realpath(ledger_dir(ledger), NULL);
    if (with_name || has_other_campaigns(ledger_dir(ledger), ledger_name(ledger)))
        suggest_add_words(out, (char *[]){"--name", (char *)ledger_name(ledger)}, 2);
    suggest_add_words(out, (char *[]){"-d", dir ?: (char *)ledger_dir(ledger)}, 2);
}

/* A campaign may be fed folder by folder, so its latest run need not have had the task. */
static const struct header *run_of(const struct ledger *ledger, const struct task_view *task_view)
{
    const struct attempt *last = task_view->history ? task_view->history->last : NULL;
    const struct header *its = last ? ledger_header(ledger, last->origin->run_number) : NULL;
    AUTO(strvec_free) struct strvec digests = {0};
    tasks_digests(ledger, &digests);
    AUTO(strvec_free) struct strvec tried = {0};
    for (size_t i = ledger_run_count(ledger); task_view->id && digests.count > 1 && i--;) {
        const struct header *header = ledger_run_at(ledger, i)->header;
        if (!header || !header->tasks || strvec_has(&tried, header->tasks))
            continue;
        strvec_push(&tried, header->tasks);
        AUTO(tasklist_free) struct tasklist tasks = {0};
        /* Reading changes only the ledger's warnings. */
        if ((its && str_equal(its->tasks, header->tasks)) ||
            (tasks_load_list((struct ledger *)ledger, header->tasks, &tasks) &&
             tasklist_find(&tasks, task_view->id)))
            return header;
    }
    return ledger_latest(ledger);
}

/* Whether the run's campaign came from a file. Without --name, new options would hold for every
 * campaign of a YAML file. */
static bool is_from_file(const struct header *header)
{
    for (size_t i = 0; i < header->command_line.count; i++) {
        const char *word = header->command_line.items[i];
        if (str_equal(word, "--") || str_starts(word, "--python"))
            return false;
    }
    return true;
}

/* Whether a suggested command repeats --shard. It does not if an array job's index chose the
 * shard. */
static bool repeats_shard(const struct header *header)
{
    AUTO(json_free) struct json *settings = view_settings_of(header);
    const struct json *given = json_get(settings, "given");
    for (size_t i = 0; header->shard.count > 1 && i < json_count(given); i++)
        if (str_equal(json_string(json_get(json_at(given, i), "name")), "shard"))
            return strchr("0123456789", *(json_string(json_get(json_at(given, i), "text")) ?: ""));
    return false;
}

char *suggest_recorded_run(const struct ledger *ledger, const struct task_view *task_view,
                           const struct strvec *flags, enum audience audience)
{
    const struct header *header = run_of(ledger, task_view);
    struct strbuf out = {0};
    strbuf_puts(&out, "snug resume");

    if (header != ledger_latest(ledger))
        strbuf_printf(&out, " --run %u", header->run_number);
    if (header && repeats_shard(header) && !(flags && strvec_has(flags, "--shard")))
        strbuf_puts(&out, " --shard 0/1");
    if (flags)
        suggest_add_words(&out, flags->items, flags->count);
    add_place(&out, ledger, audience == FOR_ANYONE || (flags && header && is_from_file(header)));
    return strbuf_take(&out);
}

char *suggest_command(const struct ledger *ledger, const char *command, const char *id,
                      enum audience audience)
{
    struct strbuf out = {0};
    strbuf_printf(&out, "snug %s", command);
    if (id && id[0] != '-')
        add_word(&out, id);
    add_place(&out, ledger, audience == FOR_ANYONE);
    if (id && id[0] == '-')
        suggest_add_words(&out, (char *[]){"--", (char *)id}, 2);
    return strbuf_take(&out);
}

char *suggest_reader(const struct ledger *ledger, const char *command, const char *id)
{
    return suggest_command(ledger, command, id, FOR_OWNER);
}

/* The closing quote of the first 'snug COMMAND ...' in the text that acts on a campaign and names
 * none; or NULL. */
static const char *end_of_mention(const char *text)
{
    static const char *const mentions[] = {"'snug resume", "'snug cancel", "'snug status",
                                           "'snug cat"};
    for (const char *at = text; (at = strstr(at, "'snug ")); at++) {
        const char *end = strchr(at + 1, '\''), *dir = strstr(at, " -d ");
        for (size_t i = 0; end && !(dir && dir < end) && i < ARRAY_LEN(mentions); i++)
            if (str_starts(at, mentions[i]))
                return end;
    }
    return NULL;
}

char *suggest_place(const char *dir, const char *name)
{
    struct strbuf out = {0};
    bool has_others = has_other_campaigns(dir, name);
    AUTO(str_free) char *real = realpath(dir, NULL);
    if (has_others)
        suggest_add_words(&out, (char *[]){"--name", (char *)name}, 2);
    if (has_others || !str_equal(dir, usual_dir))
        suggest_add_words(&out, (char *[]){"-d", real ?: (char *)dir}, 2);
    return out.length ? strbuf_take(&out) : NULL;
}

char *suggest_place_within(const struct ledger *ledger)
{
    struct strbuf out = {0};
    if (has_other_campaigns(ledger_dir(ledger), ledger_name(ledger)))
        suggest_add_words(&out, (char *[]){"--name", (char *)ledger_name(ledger)}, 2);
    return out.length ? strbuf_take(&out) : NULL;
}

char *suggest_with_place(const char *text, const char *place)
{
    struct strbuf out = {0};
    for (const char *end; place && (end = end_of_mention(text)); text = end) {
        strbuf_add(&out, text, (size_t)(end - text));
        strbuf_printf(&out, " %s", place);
    }
    strbuf_puts(&out, text);
    return strbuf_take(&out);
}

char *suggest_in_text(const struct ledger *ledger, const char *text)
{
    AUTO(str_free)
    char *place =
        end_of_mention(text) ? suggest_place(ledger_dir(ledger), ledger_name(ledger)) : NULL;
    return suggest_with_place(text, place);
}

void suggest_in_hint(const char *dir, const char *name, struct error *err)
{
    if (!dir || !name || !err->hint || !end_of_mention(err->hint))
        return;
    AUTO(str_free) char *place = suggest_place(dir, name);
    str_set(&err->hint, suggest_with_place(err->hint, place));
}
