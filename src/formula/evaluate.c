/* Walks a formula's tree, to check it or to evaluate it for a task. */
#include <math.h>

#include "formula/tree.h"

static struct value evaluate(const struct formula *formula, const struct formula_node *node,
                             struct scope *scope);

struct value formula_blame(const struct formula *formula, struct value fault)
{
    return tree_blame(formula, formula->root, fault);
}

static struct value refuse_result(const struct call *call, double number)
{
    struct arena *arena = call->scope->arena;
    if (*call->node->operation->name != '/' || call->args[1].number != 0)
        return value_fault(arena, "the result is %s", isnan(number) ? "undefined" : "infinite");
    struct value fault = value_fault(arena, "division by zero");
    value_hint(arena, fault, "keep the divisor above zero, as in max(lines, 1)");
    return tree_blame(call->formula, call->node->args[1], fault);
}

static struct value apply(const struct call *call)
{
    const struct operation *operation = call->node->operation;
    struct value result = operation->rule(call);
    if (result.kind == VALUE_FAULT || !operation->compute)
        return result;
    result.number = NAN;
    for (size_t i = 0; i < call->count; i++)
        if (isnan(call->args[i].number))
            return result;
    double number = operation->compute(call->args, call->count);
    if (isfinite(number))
        result.number = number;
    else if (!call->scope->checking) /* a branch that no task takes may divide by zero */
        return refuse_result(call, number);
    return result;
}

static struct value check_lazy(const struct call *call)
{
    enum lazy lazy = call->node->operation->lazy;
    size_t conditions = lazy == LAZY_DEFAULT ? 0 : lazy == LAZY_IF ? 1 : 2;
    for (size_t i = 0; i < conditions; i++) {
        struct value condition = operation_condition(call, i);
        if (condition.kind == VALUE_FAULT)
            return condition;
    }
    return conditions == 2 ? value_number(NAN, UNIT_NONE) : operation_either(call);
}

static struct value evaluate_eager(const struct formula *formula, const struct formula_node *node,
                                   struct scope *scope)
{
    struct value args[node->arg_count + 1];
    for (size_t i = 0; i < node->arg_count; i++) {
        args[i] = evaluate(formula, node->args[i], scope);
        if (args[i].kind == VALUE_FAULT)
            return args[i];
    }
    struct call call = {formula, node, scope, args, node->arg_count};
    return node->operation->lazy ? check_lazy(&call) : apply(&call);
}

/* Argument i as 0 or 1, or a fault. */
static struct value evaluate_condition(const struct formula *formula,
                                       const struct formula_node *node, struct scope *scope,
                                       size_t i)
{
    struct value args[2] = {{0}};
    args[i] = evaluate(formula, node->args[i], scope);
    if (args[i].kind == VALUE_FAULT)
        return args[i];
    struct value truth = operation_condition(&(struct call){formula, node, scope, args, 2}, i);
    truth.number = truth.number != 0;
    return truth;
}

static struct value evaluate_lazy(const struct formula *formula, const struct formula_node *node,
                                  struct scope *scope)
{
    enum lazy lazy = node->operation->lazy;
    if (lazy == LAZY_DEFAULT) {
        struct value x = evaluate(formula, node->args[0], scope);
        bool missing = x.kind == VALUE_FAULT ? x.fault->missing : value_is_blank(x);
        return missing ? evaluate(formula, node->args[1], scope) : x;
    }
    struct value first = evaluate_condition(formula, node, scope, 0);
    if (first.kind == VALUE_FAULT)
        return first;
    if (lazy == LAZY_IF)
        return evaluate(formula, node->args[first.number != 0 ? 1 : 2], scope);
    bool settled = (first.number != 0) == (lazy == LAZY_OR);
    return settled ? first : evaluate_condition(formula, node, scope, 1);
}

static struct value evaluate(const struct formula *formula, const struct formula_node *node,
                             struct scope *scope)
{
    struct value value;
    if (node->name >= 0)
        value = value_read(scope->lookup(scope, formula->names[node->name].slot), formula->setting);
    else if (!node->operation)
        return node->literal;
    else if (node->operation->lazy && !scope->checking)
        value = evaluate_lazy(formula, node, scope);
    else
        value = evaluate_eager(formula, node, scope);
    return tree_blame(formula, node, value);
}

struct value formula_evaluate(const struct formula *formula, struct scope *scope)
{
    return evaluate(formula, formula->root, scope);
}

double formula_gap(const struct formula *formula, struct scope *scope)
{
    const struct formula_node *root = formula->root;
    if (!root->operation || !strchr("<>", *root->operation->name))
        return 0;
    struct value a = evaluate(formula, root->args[0], scope);
    struct value b = evaluate(formula, root->args[1], scope);
    return value_is_number(a) && value_is_number(b) ? fabs(a.number - b.number) : 0;
}

static bool node_uses_value(const struct formula_node *node, int name)
{
    if (!node->operation)
        return node->name == name;
    for (size_t i = 0; !node->operation->measures && i < node->arg_count; i++)
        if (node_uses_value(node->args[i], name))
            return true;
    return false;
}

bool formula_uses_value(const struct formula *formula, size_t name)
{
    return node_uses_value(formula->root, (int)name);
}

bool formula_is_literal(const struct formula *formula)
{
    return !formula->root->operation && formula->root->name < 0;
}

static struct value refuse_bare_number(double number, enum unit unit, struct arena *arena)
{
    struct error err = {0};
    units_hint_spellings(number, unit, &err);
    error_write_what(&err, "'%.15g' has no unit, and means different %ss in different tools",
                     number, unit == UNIT_BYTES ? "size" : "time");
    return value_from_error(arena, &err);
}

static const char *unit_hint(struct value value, enum unit unit)
{
    bool is_plain = value_has_unit(value, UNIT_NONE);
    if (value.kind == VALUE_TEXT)
        return value_text_hint(value);
    if (unit == UNIT_BYTES)
        return is_plain ? "multiply it by a unit, as in lines * 2K"
                        : "dividing by a unit gives a plain number, as in (size / 1M)^2 * 5K";
    if (unit == UNIT_SECONDS)
        return is_plain
                   ? "multiply it by a unit, as in lines * 2s"
                   : "times end in s, min, h or d; to scale by a size, write size / 1G * 10min";
    return "divide it by a unit, as in size / 1G, or compare it, as in size < 1G";
}

struct value formula_expect(const struct formula *formula, struct value value, enum unit unit,
                            struct arena *arena)
{
    if (value.kind == VALUE_FAULT || value_has_unit(value, unit))
        return value;
    if (formula_is_literal(formula) && value_has_unit(value, UNIT_NONE))
        return formula_blame(formula, refuse_bare_number(value.number, unit, arena));
    struct value fault =
        value_fault(arena, "%s must be %s, but this is %s", formula->label,
                    value_noun(value_number(1, unit)).text, value_noun(value).text);
    fault.fault->hint = unit_hint(value, unit);
    return formula_blame(formula, fault);
}
