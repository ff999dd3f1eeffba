#include "settings/option.h"

static const struct syntax syntaxes[] = {
    {"run", FOR_RUN, "INPUT", 0, SIZE_MAX},
    {"resume", FOR_RUN | FOR_RESUME, NULL, 0, 0},
    {"plan", FOR_PLAN, "INPUT", 0, SIZE_MAX},
    {"exec", FOR_EXEC, NULL, 0, 0},
    {"status", FOR_STATUS, NULL, 0, 0},
    {"logs", FOR_LOGS, "TASK", 0, 1},
    {"explain", FOR_EXPLAIN, "TASK", 1, 1},
    {"cat", FOR_CAT, "TASK", 0, SIZE_MAX},
    {"merge", FOR_MERGE, NULL, 0, 0},
    {"report", FOR_REPORT, NULL, 0, 0},
    {"cancel", FOR_CANCEL, "TASK", 0, SIZE_MAX},
    {"export", FOR_EXPORT, "DIR", 1, 1},
    {"clean", FOR_CLEAN, NULL, 0, 0},
    {"diagnose", FOR_DIAGNOSE, "JOBID", 0, 1},
    {"replay", FOR_REPLAY, "TRACE.csv", 1, 1},
    {"site", FOR_SITE, NULL, 0, 0},
    {"doctor", FOR_DOCTOR, NULL, 0, 0},
};

const struct syntax *syntax_find(const char *command)
{
    for (size_t i = 0; i < ARRAY_LEN(syntaxes); i++)
        if (str_equal(syntaxes[i].command, command))
            return &syntaxes[i];
    return NULL;
}

char *syntax_names(unsigned commands)
{
    struct strbuf names = {0};
    for (size_t i = 0; i < ARRAY_LEN(syntaxes); i++)
        if (commands & syntaxes[i].bit)
            strbuf_printf(&names, "%s%s", names.length ? ", " : "", syntaxes[i].command);
    return strbuf_take(&names);
}

bool option_next(struct option_walk *walk)
{
    if (walk->row && (++walk->row)->key)
        return true;
    walk->group = walk->group ? walk->group + 1 : option_groups;
    walk->row = walk->group->rows;
    return walk->row != NULL;
}

bool option_next_key(struct option_walk *walk)
{
    while (option_next(walk))
        if (!(walk->row->traits & OPTION_OWN) && (walk->row->commands & FOR_RUN))
            return true;
    return false;
}

const struct option_row *option_find(const char *key)
{
    for (struct option_walk w = {0}; option_next_key(&w);)
        if (str_equal(w.row->key, key) || str_equal(w.row->alias, key))
            return w.row;
    return NULL;
}

bool option_is_flag_of(const struct option_row *option, unsigned commands)
{
    return (option->commands & commands) && !(option->traits & OPTION_KEY_ONLY);
}

struct flag_name option_flag(const char *key)
{
    struct flag_name flag;
    snprintf(flag.text, sizeof flag.text, "--%s", key);
    for (char *c = flag.text; (c = strchr(c, '_'));)
        *c = '-';
    return flag;
}
