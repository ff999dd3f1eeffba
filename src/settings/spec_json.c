#include "settings/spec_json.h"

#include "base/emit.h"
#include "settings/option.h"

enum { MAX_PUBLIC_INPUTS = 100 };

/* Fields that follow from the options without being one. */
static const struct field implied[] = {
    {"has_words", STORAGE_BOOL, offsetof(struct spec, has_words), NULL},
    {"command_as_given", STORAGE_BOOL, offsetof(struct spec, command_as_given), NULL},
    {"max_jobs", STORAGE_INT64, offsetof(struct spec, caps.jobs), NULL},
    {"given", STORAGE_SETTINGS, offsetof(struct spec, given), NULL},
};

static struct field field_of(const struct option_row *option)
{
    const char *choices = option->kind == &value_choice ? option->value : NULL;
    return (struct field){option->key, option->kind->storage, option->offset, choices};
}

static bool is_default(const struct field *field, const struct spec *spec, const struct spec *plain)
{
    const void *a = (const char *)spec + field->offset, *b = (const char *)plain + field->offset;
    switch (field->storage) {
    case STORAGE_BOOL:
        return *(const bool *)a == *(const bool *)b;
    case STORAGE_INT:
        return *(const int *)a == *(const int *)b;
    case STORAGE_INT64:
        return *(const int64_t *)a == *(const int64_t *)b;
    case STORAGE_DOUBLE:
        return *(const double *)a == *(const double *)b;
    case STORAGE_TEXT:
        return str_equal(*(char *const *)a, *(char *const *)b);
    case STORAGE_TEXTS:
        return !((const struct strvec *)a)->count;
    case STORAGE_SETTING:
        return !((const struct setting *)a)->text;
    case STORAGE_SETTINGS:
        return !((const struct settings *)a)->count;
    case STORAGE_PARTS:
        break;
    }
    return true;
}

static void write_setting(struct strbuf *out, const char *key, const struct setting *setting,
                          bool hide)
{
    emit_object(out, key);
    if (setting->name)
        emit_string(out, "name", setting->name);
    if (!hide)
        emit_string(out, "text", setting->text);
    emit_string(out, "where", setting->where);
    emit_object_end(out);
}

static void write_settings(struct strbuf *out, const char *key, const struct settings *list,
                           bool hide)
{
    emit_list(out, key);
    for (size_t i = 0; i < list->count; i++)
        write_setting(out, NULL, &list->items[i], hide);
    emit_list_end(out);
}

static void write_field(struct strbuf *out, const struct field *field, const struct spec *spec,
                        bool hide)
{
    const void *at = (const char *)spec + field->offset;
    AUTO(str_free) char *text = NULL;
    switch (field->storage) {
    case STORAGE_BOOL:
        emit_bool(out, field->key, *(const bool *)at);
        break;
    case STORAGE_INT:
        if (field->choices)
            emit_string(out, field->key, text = choice_word(field->choices, *(const int *)at));
        else
            emit_int(out, field->key, *(const int *)at);
        break;
    case STORAGE_INT64:
        emit_int(out, field->key, *(const int64_t *)at);
        break;
    case STORAGE_DOUBLE:
        emit_raw(out, field->key, value_show_amount(*(const double *)at).text);
        break;
    case STORAGE_TEXT:
        emit_string(out, field->key, *(char *const *)at);
        break;
    case STORAGE_TEXTS:
        emit_strings(out, field->key, at);
        break;
    case STORAGE_SETTING:
        write_setting(out, field->key, at, hide);
        break;
    case STORAGE_SETTINGS:
        write_settings(out, field->key, at, hide);
        break;
    case STORAGE_PARTS:
        break;
    }
}

static void write_parts(struct strbuf *out, const struct option_row *option,
                        const struct spec *spec, const struct spec *plain)
{
    bool opened = false;
    for (const struct field *part = option->kind->parts; part->key; part++) {
        if (is_default(part, spec, plain))
            continue;
        if (!opened)
            emit_object(out, option->key);
        opened = true;
        write_field(out, part, spec, false);
    }
    if (opened)
        emit_object_end(out);
}

/* 0 for a field that is no list of inputs. */
static size_t count_inputs(const struct field *field, const struct spec *spec)
{
    if (field->offset == offsetof(struct spec, inputs))
        return spec->inputs.count;
    return field->offset == offsetof(struct spec, words) ? spec->words.count : 0;
}

void spec_json_write(struct strbuf *out, const char *key, const struct spec *spec,
                     enum spec_detail detail)
{
    AUTO(spec_free) struct spec plain = {0};
    spec_init(&plain);
    emit_object(out, key);
    for (struct option_walk w = {0}; option_next_key(&w);) {
        struct field field = field_of(w.row);
        if (w.row->kind->parts)
            write_parts(out, w.row, spec, &plain);
        else if (detail == SPEC_PUBLIC && count_inputs(&field, spec) > MAX_PUBLIC_INPUTS)
            emit_int(out, field.key, (int64_t)count_inputs(&field, spec));
        else if (!is_default(&field, spec, &plain))
            write_field(out, &field, spec, detail == SPEC_PUBLIC && w.row->traits & OPTION_SECRET);
    }
    for (size_t i = 0; i < ARRAY_LEN(implied); i++)
        if (!is_default(&implied[i], spec, &plain))
            write_field(out, &implied[i], spec, false);
    emit_object_end(out);
}

static char *text_of(const struct json *value)
{
    char *text = json_dup_bytes(value);
    return text ? text : str_dup("");
}

static struct setting read_setting(const struct json *value)
{
    return (struct setting){json_dup_bytes(json_get(value, "name")),
                            text_of(json_get(value, "text")),
                            json_dup_bytes(json_get(value, "where"))};
}

static enum json_kind kind_of(const struct field *field)
{
    static const enum json_kind kinds[] = {
        [STORAGE_BOOL] = JSON_BOOL,      [STORAGE_INT] = JSON_NUMBER,
        [STORAGE_INT64] = JSON_NUMBER,   [STORAGE_DOUBLE] = JSON_NUMBER,
        [STORAGE_TEXT] = JSON_STRING,    [STORAGE_TEXTS] = JSON_LIST,
        [STORAGE_SETTING] = JSON_OBJECT, [STORAGE_SETTINGS] = JSON_LIST,
        [STORAGE_PARTS] = JSON_OBJECT,
    };
    return field->choices ? JSON_STRING : kinds[field->storage];
}

static bool read_field(const struct json *object, const struct field *field, struct spec *spec,
                       struct error *err)
{
    const struct json *value = json_get(object, field->key);
    void *at = (char *)spec + field->offset;
    struct settings *list = at;
    if (!value)
        return true;
    if (json_kind(value) != kind_of(field))
        return error_set(err, "the recorded setting '%s' is damaged", field->key);
    switch (field->storage) {
    case STORAGE_BOOL:
        *(bool *)at = json_is_true(value);
        break;
    case STORAGE_INT:
        if (field->choices)
            return value_read_choice(field->choices, json_string(value), at, err);
        *(int *)at = (int)json_int(value, 0);
        break;
    case STORAGE_INT64:
        *(int64_t *)at = json_int(value, 0);
        break;
    case STORAGE_DOUBLE:
        *(double *)at = json_double(value, 0);
        break;
    case STORAGE_TEXT:
        str_set(at, text_of(value));
        break;
    case STORAGE_TEXTS:
        for (size_t i = 0; i < json_count(value); i++)
            strvec_take(at, text_of(json_at(value, i)));
        break;
    case STORAGE_SETTING:
        *(struct setting *)at = read_setting(value);
        break;
    case STORAGE_SETTINGS:
        for (size_t i = 0; i < json_count(value); i++)
            *ARRAY_PUSH(list->items, list->count) = read_setting(json_at(value, i));
        break;
    case STORAGE_PARTS:
        break;
    }
    return true;
}

bool spec_json_read(const struct json *object, struct spec *spec, struct error *err)
{
    spec_init(spec);
    if (json_kind(object) != JSON_OBJECT)
        return error_set(err, "the recorded settings are missing");
    for (struct option_walk w = {0}; option_next_key(&w);) {
        struct field field = field_of(w.row);
        if (!read_field(object, &field, spec, err))
            return false;
        for (const struct field *part = w.row->kind->parts; part && part->key; part++)
            if (!read_field(json_get(object, field.key), part, spec, err))
                return false;
    }
    for (size_t i = 0; i < ARRAY_LEN(implied); i++)
        if (!read_field(object, &implied[i], spec, err))
            return false;
    return true;
}
