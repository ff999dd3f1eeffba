#include "settings/layer.h"

#include "settings/option.h"

/* Refused together in one layer. Across layers, the higher one switches the other off. */
static const struct conflict {
    const char *a, *b, *hint;
} conflicts[] = {
    {"rerun", "keep_results", "--rerun does every task again, and --keep-results keeps what is ok"},
    {"rerun_stale", "keep_results",
     "--rerun-stale redoes the stale tasks, and --keep-results accepts their results"},
    {"command", "python", "--python stands for the command: give one or the other"},
};

static void blame(const struct option_row *option, const char *where, struct error *err)
{
    if (str_starts(where, "--"))
        error_where(err, "in %s", where);
    else
        error_where(err, "%s, in '%s'", where, option->key);
}

void layer_add(struct layer *layer, const struct option_row *option, const char *name,
               const char *text, const char *where)
{
    *ARRAY_PUSH(layer->items, layer->count) =
        (struct layer_entry){option, {str_dup(name), str_dup(text), str_dup(where)}};
}

bool layer_add_text(struct layer *layer, const struct option_row *option, const char *text,
                    const char *where, struct error *err)
{
    const char *equals = strchr(text, '=');
    if (option->kind->shape != SHAPE_NAMED ||
        (option->kind == &value_budget && str_equal(text, "none"))) {
        layer_add(layer, option, NULL, text, where);
        return true;
    }
    if (!equals) {
        blame(option, where, err);
        error_hint(err, "%s", option->help);
        return error_set(err, "'%s' is not %s", text, option->value);
    }
    AUTO(str_free) char *name = str_ndup(text, (size_t)(equals - text));
    layer_add(layer, option, str_trim(name), equals + 1, where);
    return true;
}

const struct layer_entry *layer_find(const struct layer *layer, const char *key)
{
    for (size_t i = layer->count; i-- > 0;)
        if (str_equal(layer->items[i].option->key, key))
            return &layer->items[i];
    return NULL;
}

bool entry_store(const struct layer_entry *entry, void *base, struct error *err)
{
    const struct option_row *option = entry->option;
    if (!entry->value.text ||
        option->kind->read(option, &entry->value, (char *)base + option->offset, err))
        return true;
    blame(option, entry->value.where, err);
    return false;
}

static void clear_field(const struct option_row *option, struct spec *spec)
{
    void *field = (char *)spec + option->offset;
    if (option->kind->storage == STORAGE_BOOL)
        *(bool *)field = false;
    else if (option->kind->storage == STORAGE_TEXT)
        str_set(field, NULL);
    else if (option->kind->storage == STORAGE_TEXTS)
        strvec_free(field);
    else if (option->kind->storage == STORAGE_SETTINGS)
        settings_free(field);
}

static bool turns_on(const struct layer_entry *entry, const struct spec *spec)
{
    return entry && (entry->option->kind->shape != SHAPE_SWITCH ||
                     *(const bool *)((const char *)spec + entry->option->offset));
}

static bool settle(const struct conflict *conflict, const struct layer *layer, struct spec *spec,
                   struct error *err)
{
    const struct layer_entry *a = layer_find(layer, conflict->a),
                             *b = layer_find(layer, conflict->b);
    bool has_a = turns_on(a, spec), has_b = turns_on(b, spec);
    if (has_a && has_b) {
        error_hint(err, "%s", conflict->hint);
        if (str_starts(b->value.where, "--"))
            return error_set(err, "%s and %s cannot be given together",
                             str_equal(a->value.where, "--") ? "a command" : a->value.where,
                             b->value.where);
        error_where(err, "%s", b->value.where);
        return error_set(err, "'%s' and '%s' cannot be given together", conflict->a, conflict->b);
    }
    if (has_a || has_b)
        clear_field(option_find(has_a ? conflict->b : conflict->a), spec);
    return true;
}

bool layer_apply(const struct layer *layer, struct spec *spec, struct error *err)
{
    for (size_t i = 0; i < layer->count; i++)
        if (layer->items[i].option->kind->shape == SHAPE_LIST)
            clear_field(layer->items[i].option, spec);
    for (size_t i = 0; i < layer->count; i++) {
        const struct layer_entry *entry = &layer->items[i];
        if (!entry_store(entry, spec, err))
            return false;
        if (entry->option->kind->shape <= SHAPE_ONE)
            settings_set(&spec->given, entry->option->key, entry->value.text, entry->value.where);
    }
    for (size_t i = 0; i < ARRAY_LEN(conflicts); i++)
        if (!settle(&conflicts[i], layer, spec, err))
            return false;
    spec->has_words |= layer_find(layer, "words") != NULL;
    return true;
}

void layer_free(struct layer *layer)
{
    for (size_t i = 0; i < layer->count; i++)
        setting_free(&layer->items[i].value);
    free(layer->items);
    *layer = (struct layer){0};
}
