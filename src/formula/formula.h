/* formula: one expression, parsed once and evaluated for each task.
 *
 * Checking is evaluation with unknown numbers: the same rules run over every branch, with
 * VALUE_ANY for what only a task can tell. A formula is not changed by either, so threads may
 * share it, each with its own scope. */
#pragma once

#include "formula/value.h"
#include "model/facts.h"

enum {
    FORMULA_MAX_LENGTH = 16384,
    FORMULA_MAX_NESTING = 100,
    FORMULA_MAX_ARGUMENTS = 100,
    FORMULA_MAX_HEIGHT = 1000, /* operations that depend on one another, through names too */
    FORMULA_MAX_TEXT = 65536,  /* what replace() and sub() may yield */
};

/* Each name once, in order of appearance. */
struct formula_name {
    const char *text;
    size_t at, length;
    int slot; /* the caller's to set: what its lookup is given */
};

struct formula {
    const char *text;
    const char *label, *where; /* "mem" and "--mem" */
    enum unit setting;         /* decides a lower-case m */
    struct formula_name *names;
    size_t name_count;
    struct measure *measures; /* those called as functions; a bare `lines` is a name */
    size_t measure_count;
    int height;
    const struct formula_node *root;
    struct arena arena;
};

/* Copies the strings. NULL on failure. */
struct formula *formula_parse(const char *text, const char *label, const char *where,
                              enum unit setting, struct error *err);
void formula_free(struct formula *formula); /* accepts NULL */

/* Embedded in the caller's own state. Either callback may return a fault. */
struct scope {
    struct value (*lookup)(struct scope *scope, int slot);
    /* `path` is NULL for the task's input. Not called while checking. */
    struct value (*measure)(struct scope *scope, const char *path, struct measure what);
    struct arena *arena; /* holds text and faults */
    bool checking;
};

struct value formula_evaluate(const struct formula *formula, struct scope *scope);
/* The value if it has the unit, else a fault that says how to fix the formula. */
struct value formula_expect(const struct formula *formula, struct value value, enum unit unit,
                            struct arena *arena);
/* Points a fault at the whole formula. */
struct value formula_blame(const struct formula *formula, struct value fault);
/* How far apart the two sides are, where the formula is one comparison of numbers; else 0. */
double formula_gap(const struct formula *formula, struct scope *scope);
/* Whether that one of its names stands anywhere but in the argument of a measure. */
bool formula_uses_value(const struct formula *formula, size_t name);
/* Whether it is one number as written, with no operation. */
bool formula_is_literal(const struct formula *formula);

/* Sets the error's place: the formula with a caret under that part. */
void formula_point(const struct formula *formula, size_t at, size_t length, struct error *err);
bool formula_error(const struct fault *fault, struct error *err); /* false */
/* Whether the text is what a formula would read as one name. */
bool formula_is_name(const char *text);
