/* option: the one table that defines flags, YAML keys, help, the manual and completions. */
#pragma once

#include "settings/value.h"

/* The commands that take an option. */
enum {
    FOR_RUN = 1 << 0,
    FOR_PLAN = 1 << 1,
    FOR_EXEC = 1 << 2,
    FOR_STATUS = 1 << 3,
    FOR_EXPLAIN = 1 << 4,
    FOR_CAT = 1 << 5,
    FOR_MERGE = 1 << 6,
    FOR_REPORT = 1 << 7,
    FOR_CANCEL = 1 << 8,
    FOR_DIAGNOSE = 1 << 9,
    FOR_REPLAY = 1 << 10,
    FOR_SITE = 1 << 11,
    FOR_DOCTOR = 1 << 12,
    FOR_RESUME = 1 << 20, /* beside those of run */
    FOR_LOGS = 1 << 21,
    FOR_EXPORT = 1 << 22,
    FOR_CLEAN = 1 << 23,
    FOR_CAMPAIGN = FOR_RUN | FOR_PLAN,
    FOR_TASK = FOR_CAMPAIGN | FOR_EXEC,
    FOR_READERS = FOR_LOGS | FOR_STATUS | FOR_EXPLAIN | FOR_CAT | FOR_MERGE | FOR_REPORT |
                  FOR_CANCEL | FOR_EXPORT | FOR_CLEAN,
};

enum option_trait {
    OPTION_OWN = 1 << 0,        /* stored in struct flags, not in the spec; no YAML key */
    OPTION_KEY_ONLY = 1 << 1,   /* the command line gives it by position, not by a flag */
    OPTION_PER_DEVICE = 1 << 2, /* may stand in on_gpu and on_cpu */
    OPTION_ONCE = 1 << 3,       /* a second one is refused, since it would drop the first */
    OPTION_SECRET = 1 << 4,     /* its values stay out of files that others may read */
    OPTION_VERBATIM = 1 << 5,   /* its value may look like one of snug's flags */
};

struct option_row {
    const char *key;   /* "max_mem"; the flag is --max-mem */
    const char *value; /* "SIZE", or the choices, "refuse|skip|run"; NULL for a switch */
    const struct value_kind *kind;
    size_t offset;
    unsigned commands;
    const char *help;
    unsigned traits;
    char letter;
    const char *alias;
};

/* Rows under a heading. A list of rows ends with a NULL key, and the groups with a NULL title. */
struct option_group {
    const char *title;
    const struct option_row *rows;
};

extern const struct option_group option_groups[];

/* Every row in turn: for (struct option_walk w = {0}; option_next(&w);) */
struct option_walk {
    const struct option_group *group;
    const struct option_row *row;
};

bool option_next(struct option_walk *walk);
bool option_next_key(struct option_walk *walk); /* only the rows that are YAML keys */

/* The row with this YAML key or alias, or NULL. */
const struct option_row *option_find(const char *key);
bool option_is_flag_of(const struct option_row *option, unsigned commands);

struct flag_name {
    char text[32];
};

struct flag_name option_flag(const char *key); /* "--max-mem" */

/* How a command takes what is not an option. */
struct syntax {
    const char *command;
    unsigned bit;
    const char *operand; /* its name in messages */
    size_t least, most;
};

const struct syntax *syntax_find(const char *command); /* or NULL */
/* The commands among `commands`, as "run, plan, exec". The caller frees it. */
char *syntax_names(unsigned commands);
