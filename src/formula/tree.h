/* tree: a parsed formula, and the table of operations. Private to this folder. */
#pragma once

#include "formula/formula.h"

struct formula_node {
    const struct operation *operation; /* NULL: a literal or a name */
    const struct formula_node **args;
    size_t arg_count;
    struct value literal;
    int name; /* position in the formula's names, or -1 */
    int height;
    size_t at, length;
};

/* One operation, with its arguments evaluated. */
struct call {
    const struct formula *formula;
    const struct formula_node *node;
    struct scope *scope;
    const struct value *args;
    size_t count;
};

/* The operations that leave some argument unevaluated. */
enum lazy { LAZY_NO, LAZY_AND, LAZY_OR, LAZY_IF, LAZY_DEFAULT };

struct operation {
    const char *name;
    const char *usage; /* NULL for an operator */
    size_t min_args, max_args;
    /* Checks the arguments, and gives the result's dimension. Without `compute`, its value too. */
    struct value (*rule)(const struct call *call);
    double (*compute)(const struct value *args, size_t count);
    /* In its place, where the result is text. */
    bool (*write)(struct strbuf *out, const struct value *args, struct error *err);
    enum lazy lazy;
    bool measures;
    enum measure_kind measure;
};

/* NULL if there is none. The minus of one operand is "negate". */
const struct operation *operation_find(const char *name, bool is_function);
const char *operation_nearest(const char *name); /* a function's name, or NULL */
/* Gives a fault the place of a node. */
static inline struct value tree_blame(const struct formula *formula,
                                      const struct formula_node *node, struct value fault)
{
    if (fault.kind == VALUE_FAULT && !fault.fault->formula) {
        fault.fault->formula = formula;
        fault.fault->at = node->at;
        fault.fault->length = node->length;
    }
    return fault;
}

/* For the lazy operations: argument i as a condition, and the common type of the last two. */
struct value operation_condition(const struct call *call, size_t i);
struct value operation_either(const struct call *call);
