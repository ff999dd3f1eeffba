/* preview: the first records of a table as one delimiter cuts them, and what each looks like. */
#pragma once

#include "base/arena.h"
#include "base/csv.h"
#include "input/cell.h"

/* How a line begins. */
enum mark {
    MARK_NONE,
    MARK_NUMBER,  /* #12: a value, or a row that was commented out */
    MARK_WORD,    /* #CHROM: a header, a comment, or a row that was commented out */
    MARK_SPACED,  /* # x,y: a comment, or a header */
    MARK_COMMENT, /* ##fileformat, #q2:types: never a header or a row */
};

struct record {
    char **cells; /* trimmed */
    enum cell_kind *kinds;
    size_t count, filled;
    size_t extent;                 /* up to its last cell that is not empty */
    size_t numbers, values, names; /* how many cells are numbers, any value, usual names */
    uint32_t line;
    enum mark mark;
    bool after_gap;  /* an empty line is above it */
    bool has_id;     /* a cell says "id", as only a header's does */
    bool has_phrase; /* a cell has several words; or the line has, if spaces separate */
    bool is_phrase;  /* the first cell has several words, or ends as a label or a log line does */
    bool is_log;     /* it begins or ends as a program's messages do */
    bool is_spaced;  /* a space follows each delimiter */
    bool is_prose;   /* and that is a comma, as in "Smith, J" */
    bool is_aligned; /* several spaces stand between two words */
};

struct preview {
    char delimiter;
    struct record *rows; /* empty lines aside, those that are not marked as comments */
    size_t count;
    struct record *comments; /* those that could be a header */
    size_t comment_count;
    struct arena arena;
};

/* Reads from a copy of `start`, and stops at a fault, which reading the rows will meet again. */
void preview_take(struct preview *preview, struct csv start);
void preview_free(struct preview *preview);

/* The reader's current record. Its cells are kept in the arena. */
struct record record_of(const struct csv *csv, struct arena *arena);
enum mark record_mark(const struct csv *csv);
