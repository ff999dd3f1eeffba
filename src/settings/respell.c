#include "settings/respell.h"

#include "settings/option.h"
#include "settings/overrides.h"

#define HIDDEN "..."

static const char *const unrepeated[] = {"rerun",        "rerun_stale",       "keep_results",
                                         "retry_failed", "withdraw_unlisted", "only"};

/* Which values to remove. A NULL matches any. */
struct selection {
    const struct option_row *option;
    const char *name, *text;
    const char *campaign; /* if set, only its --set values */
};

static bool selects_entry(const struct selection *which, const struct layer_entry *entry)
{
    return !which->campaign && str_equal(entry->option->key, which->option->key) &&
           (!which->name || str_equal(entry->value.name, which->name)) &&
           (!which->text || str_equal(entry->value.text, which->text));
}

static bool selects_set(const struct selection *which, const char *set)
{
    size_t length = 0;
    const struct option_row *option = NULL;
    const char *value = NULL;
    if (!override_parse(set, &length, &option, &value) ||
        !str_equal(option->key, which->option->key))
        return false;
    AUTO(str_free) char *campaign = str_ndup(set, length);
    AUTO(str_free) char *name = str_ndup(value, strcspn(value, "="));
    return (!which->campaign || str_equal(campaign, which->campaign)) &&
           (!which->name || str_equal(name, which->name)) &&
           (!which->text || str_equal(value, which->text));
}

static void remove_values(struct invocation *line, const struct selection *which)
{
    struct layer *layer = &line->layer;
    size_t kept = 0;
    for (size_t i = 0; i < layer->count; i++)
        if (selects_entry(which, &layer->items[i]))
            setting_free(&layer->items[i].value);
        else
            layer->items[kept++] = layer->items[i];
    layer->count = kept;

    AUTO(strvec_free) struct strvec sets = line->flags.sets;
    line->flags.sets = (struct strvec){0};
    for (size_t i = 0; i < sets.count; i++)
        if (!selects_set(which, sets.items[i]))
            strvec_push(&line->flags.sets, sets.items[i]);
}

void respell_drop(struct invocation *line, const char *key)
{
    remove_values(line, &(struct selection){.option = option_find(key)});
}

void respell_drop_unrepeated(struct invocation *line)
{
    for (size_t i = 0; i < ARRAY_LEN(unrepeated); i++)
        respell_drop(line, unrepeated[i]);
}

static char *spell_value(const struct setting *value)
{
    return value->name ? str_printf("%s=%s", value->name, value->text) : str_dup(value->text);
}

void respell_add(struct invocation *line, const struct layer_entry *entry, const char *campaign)
{
    const struct option_row *option = entry->option;
    const struct setting *value = &entry->value;
    bool is_list = option->kind->shape == SHAPE_LIST;
    /* A second --submit-arg may repeat a word of the first, as a value does. */
    if (!(option->traits & OPTION_VERBATIM))
        remove_values(
            line, &(struct selection){option, value->name, is_list ? value->text : NULL, campaign});
    AUTO(str_free) char *text = spell_value(value);
    if (campaign)
        strvec_take(&line->flags.sets, str_printf("%s:%s=%s", campaign, option->key, text));
    else
        layer_add(&line->layer, option, value->name, value->text, value->where);
}

/* Where the NAME=VALUE of a --set for `env` begins; else NULL. */
static const char *env_of_set(const char *set)
{
    size_t length = 0;
    const struct option_row *option = NULL;
    const char *value = NULL;
    return override_parse(set, &length, &option, &value) && (option->traits & OPTION_SECRET) ? value
                                                                                             : NULL;
}

/* Where the NAME=VALUE of an --env begins in the word at that position; else NULL. */
static const char *env_of_word(const struct strvec *words, size_t at)
{
    const char *word = words->items[at], *before = words->items[at - 1];
    if (str_starts(word, "--env="))
        return word + strlen("--env=");
    if (str_starts(word, "--set="))
        return env_of_set(word + strlen("--set="));
    return str_equal(before, "--env") ? word : str_equal(before, "--set") ? env_of_set(word) : NULL;
}

bool respell_hide_env(struct strvec *words)
{
    bool any = false;
    for (size_t i = 1; i < words->count && !str_equal(words->items[i], "--"); i++) {
        const char *word = words->items[i], *env = env_of_word(words, i);
        const char *equals = env ? strchr(env, '=') : NULL;
        if (equals)
            str_set(&words->items[i], str_printf("%.*s=" HIDDEN, (int)(equals - word), word));
        any |= equals != NULL;
    }
    return any;
}

char *respell_find_hidden(const struct invocation *line)
{
    AUTO(strvec_free) struct strvec words = {0};
    respell_words(line, &words);
    for (size_t i = 1; i < words.count && !str_equal(words.items[i], "--"); i++) {
        const char *env = env_of_word(&words, i);
        if (env && str_equal(strchr(env, '='), "=" HIDDEN))
            return str_ndup(env, strcspn(env, "="));
    }
    return NULL;
}

char *respell_flag(const struct layer_entry *entry)
{
    AUTO(str_free) char *text = spell_value(&entry->value);
    struct flag_name flag = option_flag(entry->option->key);
    if (entry->option->kind->shape == SHAPE_SWITCH && str_equal(text, "true"))
        return str_dup(flag.text);
    return str_printf("%s=%s", flag.text, text);
}

static void add_positional(const struct layer *layer, const char *key, const char *mark,
                           struct strvec *words)
{
    if (layer_find(layer, key))
        strvec_push(words, mark);
    for (size_t i = 0; i < layer->count; i++)
        if (layer->items[i].value.text && str_equal(layer->items[i].option->key, key))
            strvec_push(words, layer->items[i].value.text);
}

void respell_words(const struct invocation *line, struct strvec *words)
{
    strvec_split(words, "snug run", ' ');
    if (line->flags.file)
        strvec_take(words, str_printf("--file=%s", line->flags.file));
    for (size_t i = 0; i < line->layer.count; i++)
        if (!(line->layer.items[i].option->traits & OPTION_KEY_ONLY))
            strvec_take(words, respell_flag(&line->layer.items[i]));
    for (size_t i = 0; i < line->flags.sets.count; i++)
        strvec_take(words, str_printf("--set=%s", line->flags.sets.items[i]));
    strvec_extend(words, &line->operands);
    add_positional(&line->layer, "command", "--", words);
    add_positional(&line->layer, "words", ":::", words);
}
