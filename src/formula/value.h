/* value: what a formula yields. A number has a dimension, as powers of bytes and seconds, so that
 * size^2 / 1G is a size and size + 2 is an error. */
#pragma once

#include "base/arena.h"
#include "base/show.h"
#include "formula/units.h"

enum value_type {
    VALUE_NUMBER,
    VALUE_ZERO, /* a written 0, which has every dimension: max(0, mem - 8G) */
    VALUE_TEXT,
    VALUE_ANY, /* only while checking: the task decides, as with a cell */
    VALUE_FAULT,
};

/* Why there is no value. */
struct fault {
    const char *what, *hint;       /* hint may be NULL */
    bool missing;                  /* it cannot be had, which default() covers */
    const struct formula *formula; /* NULL until it is placed */
    size_t at, length;
};

struct value {
    uint8_t kind; /* enum value_type */
    bool is_cell; /* it was read from `text`, which still serves where text is wanted */
    float bytes, seconds;
    double number; /* while checking, NAN unless it is the same for every task */
    union {
        const char *text;
        struct fault *fault;
    };
};

struct value value_number(double number, enum unit unit);
/* A cell, a word or a probe's output. value_read says what it holds. */
struct value value_cell(const char *text);
/* A number, size, time, true or false if the whole cell is one, else unchanged. */
struct value value_read(struct value cell, enum unit setting);
struct value value_fault(struct arena *arena, const char *format, ...) PRINTF(2, 3);
/* Takes what and hint out of the error, and clears it. */
struct value value_from_error(struct arena *arena, struct error *err);
/* These two take a fault and return it. */
struct value value_hint(struct arena *arena, struct value fault, const char *format, ...)
    PRINTF(3, 4);
struct value value_missing(struct value fault);

bool value_is_number(struct value value);
bool value_has_unit(struct value value, enum unit unit); /* true of 0, and while undecided */
bool value_same_dimension(struct value a, struct value b);
bool value_is_blank(struct value value); /* a cell that says NA, N/A, NaN or null */
/* What to do about text where a number is needed, or NULL. */
const char *value_text_hint(struct value text);

struct shown value_noun(struct value value); /* "a size", "a plain number", "bytes^2" */
/* Exact, as a placeholder and JSON take it: whole values have no point or exponent. */
const char *value_digits(struct arena *arena, double number);
/* For people: 93.3 GiB, 4608, 'text'. */
void value_show(struct strbuf *out, struct value value);
