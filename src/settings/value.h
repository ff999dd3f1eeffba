/* value: the kinds of value that options take: how each is written, checked and stored. */
#pragma once

#include "base/error.h"
#include "base/show.h"
#include "model/spec.h"

enum value_shape {
    SHAPE_SWITCH,
    SHAPE_ONE,
    SHAPE_LIST,  /* may be repeated */
    SHAPE_NAMED, /* NAME=VALUE, once per name */
};

/* The C type of a field. */
enum field_type {
    STORAGE_BOOL,
    STORAGE_INT, /* or an enum, or a uint32_t below 2^31 */
    STORAGE_INT64,
    STORAGE_DOUBLE,
    STORAGE_TEXT,
    STORAGE_TEXTS,    /* struct strvec */
    STORAGE_SETTING,  /* struct setting */
    STORAGE_SETTINGS, /* struct settings */
    STORAGE_PARTS,    /* several fields of struct spec */
};

struct field {
    const char *key;
    enum field_type storage;
    size_t offset;
    const char *choices; /* an enum's names, as "a|b|c"; else NULL */
};

struct option_row;

struct value_kind {
    enum value_shape shape;
    enum field_type storage;
    /* Checks the value and stores it in `field`. The caller adds the place to an error. */
    bool (*read)(const struct option_row *option, const struct setting *value, void *field,
                 struct error *err);
    const struct field *parts; /* of STORAGE_PARTS; ends with a NULL key */
};

extern const struct value_kind value_switch, value_text, value_texts, value_path, value_paths,
    value_name, value_names, value_formula, value_formulas, value_named, value_env, value_vary,
    value_select, value_choice, value_scheduler, value_size, value_time, value_pause, value_count,
    value_limit, value_jobs, value_halt, value_factor, value_exit_code, value_signal, value_python,
    value_shard, value_collect, value_warn, value_pack, value_allocation, value_chunk, value_batch,
    value_budget, value_columns;

/* The position of a word among "a|b|c", or -1; and the word at a position, which is owned. */
int choice_index(const char *choices, const char *word);
char *choice_word(const char *choices, int index);

/* Scalars, for the files that are not in the option table too. */
bool value_read_whole(const char *text, int64_t least, int64_t most, int64_t *number,
                      struct error *err);
bool value_read_amount(const char *text, double *amount, struct error *err); /* 0 or more */
bool value_read_choice(const char *choices, const char *text, int *index, struct error *err);
bool value_read_signal(const char *text, int *number, struct error *err);
/* The shortest text that value_read_amount reads back exactly. */
struct shown value_show_amount(double amount);
