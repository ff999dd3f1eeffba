/* The kinds that fill one field. */
#include "settings/value.h"

#include <ctype.h>

#include "formula/units.h"
#include "model/task.h"
#include "scheduler/scheduler.h"
#include "settings/name.h"
#include "settings/option.h"

#define READER(name)                                                                               \
    static bool name(const struct option_row *option __attribute__((unused)),                      \
                     const struct setting *value, void *field,                                     \
                     struct error *err __attribute__((unused)))

enum { MAX_COUNT = INT32_MAX };

static bool has_text(const struct setting *value, struct error *err)
{
    return value->text[strspn(value->text, " \t\r\n")] || error_set(err, "the value is empty");
}

READER(read_switch)
{
    int index = choice_index("false|true|no|yes|off|on|0|1", value->text);
    *(bool *)field = index % 2;
    return index >= 0 || error_set(err, "'%s' is neither true nor false", value->text);
}

READER(read_text)
{
    str_set(field, str_dup(value->text));
    return has_text(value, err);
}

READER(read_texts)
{
    strvec_push(field, value->text);
    return true;
}

/* Names, as A,B,C or as a list. They are kept as one text with commas between them. */
READER(read_columns)
{
    char **joined = field;
    str_set(joined, *joined ? str_printf("%s,%s", *joined, value->text) : str_dup(value->text));
    AUTO(strvec_free) struct strvec given = {0};
    AUTO(strvec_free) struct strvec names = {0};
    strvec_split(&given, *joined, ',');
    for (size_t i = 0; i < given.count; i++) {
        const char *name = str_trim(given.items[i]);
        if (!*name)
            return error_set(err, "column %zu has no name", i + 1);
        if (task_find_column(&names, name) >= 0)
            return error_set(err, "two columns are named '%s'", name);
        strvec_push(&names, name);
    }
    str_set(joined, strvec_join(&names, ","));
    return true;
}

READER(read_paths)
{
    strvec_push(field, value->text);
    return *value->text || error_set(err, "the value is empty");
}

READER(read_name)
{
    return name_check(value->text, err) && read_text(option, value, field, err);
}

READER(read_names)
{
    if (!strvec_has(field, value->text))
        strvec_push(field, value->text);
    return name_check(value->text, err);
}

READER(read_formula)
{
    setting_free(field);
    *(struct setting *)field = (struct setting){NULL, str_dup(value->text), str_dup(value->where)};
    return has_text(value, err);
}

READER(read_formulas)
{
    settings_set(field, value->name, value->text, value->where);
    return has_text(value, err);
}

static bool check_identifier(const char *name, struct error *err)
{
    const char *c = name;
    while (isalnum((unsigned char)*c) || *c == '_')
        c++;
    if (*name && !*c && !isdigit((unsigned char)*name))
        return true;
    error_hint(err, "a name has letters, digits and _, and does not begin with a digit");
    return error_set(err, "'%s' cannot be a name", name);
}

READER(read_named)
{
    return check_identifier(value->name, err) && read_formulas(option, value, field, err);
}

READER(read_env)
{
    settings_set(field, value->name, value->text, value->where);
    return check_identifier(value->name, err);
}

READER(read_select)
{
    return scheduler_check_select(value->name, value->text, err) &&
           read_formulas(option, value, field, err);
}

READER(read_choice)
{
    return value_read_choice(option->value, value->text, field, err);
}

/* A scheduler's name, or ON_LOCAL for the first choice. */
READER(read_scheduler)
{
    int index = 0;
    if (!value_read_choice(option->value, value->text, &index, err))
        return false;
    str_set(field, index ? choice_word(option->value, index) : ON_LOCAL);
    return true;
}

READER(read_size)
{
    return units_size(value->text, field, err);
}

READER(read_time)
{
    return units_time(value->text, field, err);
}

/* A time that keeps its fraction of a second. */
READER(read_pause)
{
    int64_t whole_s = 0;
    struct amount exact = {0};
    if (!units_time(value->text, &whole_s, err))
        return false;
    bool is_exact = whole_s && units_starts_number(value->text) &&
                    units_scan(value->text, UNIT_SECONDS, &exact, NULL) &&
                    !value->text[exact.length];
    *(double *)field = is_exact ? exact.number : (double)whole_s;
    return true;
}

READER(read_count)
{
    return value_read_whole(value->text, 1, MAX_COUNT, field, err);
}

/* A count, or a word that stands for `meaning`. */
static bool count_or(const char *word, int64_t meaning, int64_t least, const char *text,
                     int64_t *count, struct error *err)
{
    *count = meaning;
    if (choice_index(word, text) >= 0 || value_read_whole(text, least, MAX_COUNT, count, err))
        return true;
    error_hint(err, "give a number, or '%s'", word);
    return false;
}

READER(read_limit)
{
    return count_or("none", 0, 0, value->text, field, err);
}

READER(read_jobs)
{
    return count_or("auto", JOBS_AUTO, 0, value->text, field, err);
}

READER(read_halt)
{
    return count_or("never", HALT_NEVER, 1, value->text, field, err);
}

READER(read_factor)
{
    struct error ignored = {0};
    bool sound = value_read_amount(value->text, field, &ignored) && *(double *)field > 1;
    error_clear(&ignored);
    return sound || error_set(err, "'%s' is not a number above 1, such as 1.5", value->text);
}

READER(read_exit_code)
{
    return value_read_whole(value->text, 0, INT16_MAX, field, err);
}

READER(read_signal)
{
    *(int *)field = 0;
    return str_equal(value->text, "0") || value_read_signal(value->text, field, err);
}

READER(read_python)
{
    const char *colon = strrchr(value->text, ':');
    if (colon && colon != value->text && colon[1])
        return read_text(option, value, field, err);
    error_hint(err, "name the function after a colon, as in analysis.py:run");
    return error_set(err, "'%s' is not FILE_OR_MODULE:FUNCTION", value->text);
}

const struct value_kind value_switch = {SHAPE_SWITCH, STORAGE_BOOL, read_switch, NULL};
const struct value_kind value_text = {SHAPE_ONE, STORAGE_TEXT, read_text, NULL};
const struct value_kind value_texts = {SHAPE_LIST, STORAGE_TEXTS, read_texts, NULL};
const struct value_kind value_columns = {SHAPE_LIST, STORAGE_TEXT, read_columns, NULL};
const struct value_kind value_path = {SHAPE_ONE, STORAGE_TEXT, read_text, NULL};
const struct value_kind value_paths = {SHAPE_LIST, STORAGE_TEXTS, read_paths, NULL};
const struct value_kind value_name = {SHAPE_ONE, STORAGE_TEXT, read_name, NULL};
const struct value_kind value_names = {SHAPE_LIST, STORAGE_TEXTS, read_names, NULL};
const struct value_kind value_formula = {SHAPE_ONE, STORAGE_SETTING, read_formula, NULL};
const struct value_kind value_formulas = {SHAPE_LIST, STORAGE_SETTINGS, read_formulas, NULL};
const struct value_kind value_named = {SHAPE_NAMED, STORAGE_SETTINGS, read_named, NULL};
const struct value_kind value_env = {SHAPE_NAMED, STORAGE_SETTINGS, read_env, NULL};
const struct value_kind value_vary = {SHAPE_NAMED, STORAGE_SETTINGS, read_named, NULL};
const struct value_kind value_select = {SHAPE_NAMED, STORAGE_SETTINGS, read_select, NULL};
const struct value_kind value_choice = {SHAPE_ONE, STORAGE_INT, read_choice, NULL};
const struct value_kind value_scheduler = {SHAPE_ONE, STORAGE_TEXT, read_scheduler, NULL};
const struct value_kind value_size = {SHAPE_ONE, STORAGE_INT64, read_size, NULL};
const struct value_kind value_pause = {SHAPE_ONE, STORAGE_DOUBLE, read_pause, NULL};
const struct value_kind value_time = {SHAPE_ONE, STORAGE_INT64, read_time, NULL};
const struct value_kind value_count = {SHAPE_ONE, STORAGE_INT64, read_count, NULL};
const struct value_kind value_limit = {SHAPE_ONE, STORAGE_INT64, read_limit, NULL};
const struct value_kind value_jobs = {SHAPE_ONE, STORAGE_INT64, read_jobs, NULL};
const struct value_kind value_halt = {SHAPE_ONE, STORAGE_INT64, read_halt, NULL};
const struct value_kind value_factor = {SHAPE_ONE, STORAGE_DOUBLE, read_factor, NULL};
const struct value_kind value_exit_code = {SHAPE_ONE, STORAGE_INT64, read_exit_code, NULL};
const struct value_kind value_signal = {SHAPE_ONE, STORAGE_INT, read_signal, NULL};
const struct value_kind value_python = {SHAPE_ONE, STORAGE_TEXT, read_python, NULL};
