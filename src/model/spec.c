#include "model/spec.h"

const struct setting *settings_find(const struct settings *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++)
        if (str_equal(list->items[i].name, name))
            return &list->items[i];
    return NULL;
}

void settings_set(struct settings *list, const char *name, const char *text, const char *where)
{
    struct setting copy = {str_dup(name), str_dup(text), str_dup(where)};
    const struct setting *old = name ? settings_find(list, name) : NULL;
    struct setting *slot =
        old ? &list->items[old - list->items] : ARRAY_PUSH(list->items, list->count);
    setting_free(slot);
    *slot = copy;
}

void setting_free(struct setting *setting)
{
    free(setting->name);
    free(setting->text);
    free(setting->where);
    *setting = (struct setting){0};
}

void settings_free(struct settings *list)
{
    for (size_t i = 0; i < list->count; i++)
        setting_free(&list->items[i]);
    free(list->items);
    *list = (struct settings){0};
}

void spec_init(struct spec *spec)
{
    *spec = (struct spec){
        .dir = str_dup("snug-run"),
        .jobs = JOBS_AUTO,
        .probe_time_s = 60,
        .caps = caps_unset(),
        .recycle = 50,
        .merge_every_s = 3600,
    };
}

void spec_drop_inputs(struct spec *spec)
{
    struct strvec *lists[] = {&spec->inputs, &spec->words, &spec->lists};
    char **texts[] = {&spec->table, &spec->table_columns, &spec->id, &spec->by};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        strvec_free(lists[i]);
        *lists[i] = (struct strvec){0};
    }
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        str_set(texts[i], NULL);
    settings_free(&spec->vary);
    spec->vary = (struct settings){0};
    spec->chunk = (struct piece_size){0};
    spec->batch_tasks = spec->batch_bytes = 0;
    spec->has_words = false;
}

void spec_free(struct spec *spec)
{
    char *texts[] = {spec->dir,     spec->name,          spec->table,
                     spec->id,      spec->site,          spec->rules,
                     spec->check,   spec->collect_file,  spec->checkpoint_check,
                     spec->python,  spec->on_end,        spec->partition,
                     spec->account, spec->project,       spec->setup,
                     spec->on,      spec->image,         spec->namespace,
                     spec->context, spec->table_columns, spec->collect_columns,
                     spec->by};
    struct strvec *lists[] = {&spec->command, &spec->inputs,  &spec->words,       &spec->lists,
                              &spec->expect,  &spec->depends, &spec->writes,      &spec->checkpoint,
                              &spec->only,    &spec->after,   &spec->submit_args, &spec->gather,
                              &spec->volumes};
    struct settings *named[] = {&spec->vary,    &spec->env,    &spec->lets,   &spec->probes,
                                &spec->require, &spec->shrink, &spec->select, &spec->given};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        free(texts[i]);
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        strvec_free(lists[i]);
    for (size_t i = 0; i < ARRAY_LEN(named); i++)
        settings_free(named[i]);
    for (size_t i = 0; i < RESOURCE_COUNT; i++)
        setting_free(&spec->request[i]);
    setting_free(&spec->spill);
    *spec = (struct spec){0};
}
