/* cell: what the text of one table cell looks like. This is the evidence that tells a header from
 * a row. All but cell_trim take trimmed text. */
#pragma once

#include "base/str.h"

enum cell_kind {
    CELL_BLANK, /* empty, or a word that stands in for a value: NA, -, none */
    CELL_TEXT,
    /* The others are values. */
    CELL_NUMBER,
    CELL_DATE, /* or a time of day */
    CELL_FILE,
    CELL_BASES,
};

/* Cuts white space, no-break spaces too, off both ends. Returns where the text now begins. */
char *cell_trim(char *cell);
enum cell_kind cell_kind(const char *cell);

static inline bool cell_kind_is_value(enum cell_kind kind)
{
    return kind > CELL_TEXT;
}

/* Whether its last word is one that headers use and rows seldom do: Sample_ID, fastq_1, dose. */
bool cell_is_usual_name(const char *cell);
/* Whether it is such a name, of a column that says what each row is about: gene, Sample_ID. */
bool cell_is_key_name(const char *cell);
/* Whether a first row shows no sign of being a header: by itself, and by a cell beneath it. */
bool cells_are_plain(char *const *cells, size_t count);
bool cell_is_plain_above(const char *cell, const char *beneath);
/* Whether a command or a script has it as a word, in any case. */
bool cell_is_named_in(const char *cell, const char *code);
bool cell_is_type_name(const char *cell);           /* int, categorical, <chr> */
bool cell_ends_alike(const char *a, const char *b); /* in the same word, digits aside */
/* Whether the two are members of one series: S1 and S12, rep_a and rep_b, yes and no, two
 * accessions. */
bool cell_is_sibling(const char *a, const char *b);
