/* The operators and functions: each is a rule for its dimensions and a computation. */
#include <math.h>
#include <strings.h>

#include "base/compare.h"
#include "base/text.h"
#include "formula/strings.h"
#include "formula/tree.h"

static const struct value any = {.kind = VALUE_ANY, .number = NAN};

static struct value plain(double number)
{
    return value_number(number, UNIT_NONE);
}

static struct value blame_argument(const struct call *call, size_t i, struct value fault)
{
    return tree_blame(call->formula, call->node->args[i], fault);
}

static struct value refuse_text(const struct call *call, size_t i)
{
    struct arena *arena = call->scope->arena;
    struct value arg = call->args[i];
    AUTO(strbuf_free) struct strbuf shown = {0};
    if (arg.text)
        value_show(&shown, arg);
    struct value fault =
        value_fault(arena, "%s is text, where a number is needed", arg.text ? shown.data : "this");
    fault.fault->hint = value_text_hint(arg);
    fault.fault->missing = value_is_blank(arg);
    return blame_argument(call, i, fault);
}

static size_t first_text(const struct call *call)
{
    size_t i = 0;
    while (i < call->count && call->args[i].kind != VALUE_TEXT)
        i++;
    return i;
}

static struct value refuse_mix(const struct call *call, size_t a, size_t b)
{
    struct arena *arena = call->scope->arena;
    struct value fault =
        value_fault(arena, "'%s' cannot combine %s with %s", call->node->operation->name,
                    value_noun(call->args[a]).text, value_noun(call->args[b]).text);
    size_t odd = value_has_unit(call->args[a], UNIT_NONE) ? a : b;
    struct value bare = call->args[odd], other = call->args[odd == a ? b : a];
    bool is_size = value_has_unit(other, UNIT_BYTES), is_time = value_has_unit(other, UNIT_SECONDS);
    const struct formula_node *node = call->node->args[odd];
    if (bare.kind == VALUE_TEXT || other.kind == VALUE_TEXT)
        value_hint(arena, fault, "both must be text, or both numbers");
    else if (!value_has_unit(bare, UNIT_NONE) || !(is_size || is_time))
        value_hint(arena, fault,
                   "dividing by a unit gives a plain number, as in size / 1G * 10min");
    else if (!node->operation && node->name < 0)
        value_hint(arena, fault, "give it a unit, as in %.15g%s or %.15g%s", bare.number,
                   is_size ? "M" : "s", bare.number, is_size ? "G" : "min");
    else
        value_hint(arena, fault, "multiply it by a unit, such as %s", is_size ? "1M" : "1s");
    return blame_argument(call, odd, fault);
}

/* The dimension that the arguments from `first` on have in common. */
static struct value common(const struct call *call, size_t first)
{
    size_t known = first;
    for (size_t i = first + 1; i < call->count; i++) {
        if (!value_same_dimension(call->args[known], call->args[i]))
            return refuse_mix(call, known, i);
        if (call->args[known].kind != VALUE_NUMBER && call->args[i].kind != VALUE_ZERO)
            known = i;
    }
    const struct value *model = &call->args[known];
    return (struct value){
        .kind = model->kind, .bytes = model->bytes, .seconds = model->seconds, .number = NAN};
}

static struct value rule_same(const struct call *call)
{
    size_t text = first_text(call);
    return text < call->count ? refuse_text(call, text) : common(call, 0);
}

static struct value rule_compare(const struct call *call)
{
    struct value same = rule_same(call);
    return same.kind == VALUE_FAULT ? same : plain(NAN);
}

/* Differences that are only floating-point error count as none. */
static int compare(double a, double b)
{
    bool both_whole = a == round(a) && b == round(b);
    if (!both_whole && fabs(a - b) <= 1e-13 * fmax(fabs(a), fabs(b)))
        return 0;
    return COMPARE(a, b);
}

static struct value rule_clamp(const struct call *call)
{
    struct value same = rule_same(call);
    if (same.kind == VALUE_FAULT || compare(call->args[1].number, call->args[2].number) <= 0)
        return same;
    struct arena *arena = call->scope->arena;
    struct value fault = value_fault(arena, "clamp's lower bound is above its upper bound");
    return blame_argument(call, 1, value_hint(arena, fault, "the order is clamp(x, lo, hi)"));
}

static bool serves_as_text(struct value value)
{
    return value.kind == VALUE_TEXT || value.kind == VALUE_ANY || value.is_cell;
}

static struct value rule_equal(const struct call *call)
{
    const struct value *args = call->args;
    bool wanted = *call->node->operation->name == '=';
    if (first_text(call) < 2 && serves_as_text(args[0]) && serves_as_text(args[1]))
        return plain(call->scope->checking ? NAN : str_equal(args[0].text, args[1].text) == wanted);
    struct value result = rule_compare(call);
    if (result.kind != VALUE_FAULT && !call->scope->checking)
        result.number = (compare(args[0].number, args[1].number) == 0) == wanted;
    return result;
}

static struct value need_plain(const struct call *call, size_t i, const char *hint)
{
    struct arena *arena = call->scope->arena;
    if (call->args[i].kind == VALUE_TEXT)
        return refuse_text(call, i);
    if (value_has_unit(call->args[i], UNIT_NONE))
        return plain(call->args[i].number);
    struct value fault = value_fault(arena, "'%s' needs a plain number here, not %s",
                                     call->node->operation->name, value_noun(call->args[i]).text);
    return blame_argument(call, i, value_hint(arena, fault, "%s", hint));
}

struct value operation_condition(const struct call *call, size_t i)
{
    return need_plain(call, i, "a condition is a comparison, such as size > 1G");
}

struct value operation_either(const struct call *call)
{
    size_t first = call->count - 2;
    struct value a = call->args[first], b = call->args[first + 1];
    if (a.kind == VALUE_TEXT && b.kind == VALUE_TEXT)
        return (struct value){.kind = VALUE_TEXT, .number = NAN};
    if (serves_as_text(a) && serves_as_text(b))
        return any;
    return common(call, first);
}

static struct value rule_not(const struct call *call)
{
    return operation_condition(call, 0);
}

static struct value rule_logarithm(const struct call *call)
{
    return need_plain(call, 0, "divide by a unit first, as in log(size / 1M)");
}

static struct value rule_product(const struct call *call)
{
    size_t text = first_text(call);
    if (text < call->count)
        return refuse_text(call, text);
    struct value a = call->args[0], b = call->args[1];
    float sign = *call->node->operation->name == '/' ? -1 : 1;
    if (a.kind == VALUE_ANY || b.kind == VALUE_ANY)
        return any;
    bool zero = a.kind == VALUE_ZERO || b.kind == VALUE_ZERO;
    struct value product = {.kind = zero ? VALUE_ZERO : VALUE_NUMBER};
    if (!zero) {
        product.bytes = a.bytes + sign * b.bytes;
        product.seconds = a.seconds + sign * b.seconds;
    }
    return product;
}

static struct value raised(struct value base, double power)
{
    if (base.kind == VALUE_ANY)
        return any;
    if (base.kind == VALUE_ZERO && power > 0)
        return (struct value){.kind = VALUE_ZERO};
    if (value_has_unit(base, UNIT_NONE))
        return plain(NAN);
    if (isnan(power))
        return any;
    power = fmax(-1e6, fmin(power, 1e6));
    return (struct value){.kind = VALUE_NUMBER,
                          .bytes = base.bytes * (float)power,
                          .seconds = base.seconds * (float)power};
}

static struct value rule_power(const struct call *call)
{
    if (call->args[0].kind == VALUE_TEXT)
        return refuse_text(call, 0);
    struct value power = need_plain(call, 1, "an exponent has no unit, as in atoms^2 * 5K");
    return power.kind == VALUE_FAULT ? power : raised(call->args[0], power.number);
}

static struct value rule_root(const struct call *call)
{
    return call->args[0].kind == VALUE_TEXT ? refuse_text(call, 0) : raised(call->args[0], 0.5);
}

/* Any value but a fault if all the arguments can be text. */
static struct value need_texts(const struct call *call)
{
    for (size_t i = 0; i < call->count; i++) {
        if (serves_as_text(call->args[i]))
            continue;
        struct arena *arena = call->scope->arena;
        struct value fault =
            value_fault(arena, "'%s' needs text here, not %s", call->node->operation->name,
                        value_noun(call->args[i]).text);
        return blame_argument(call, i, value_hint(arena, fault, "text goes in double quotes"));
    }
    return any;
}

static struct value rule_text(const struct call *call)
{
    struct value checked = need_texts(call);
    if (checked.kind == VALUE_FAULT)
        return checked;
    if (call->scope->checking)
        return (struct value){.kind = VALUE_TEXT, .number = NAN};
    AUTO(strbuf_free) struct strbuf out = {0};
    struct error err = {0};
    if (!call->node->operation->write(&out, call->args, &err))
        return value_from_error(call->scope->arena, &err);
    if (out.length > FORMULA_MAX_TEXT)
        return value_fault(call->scope->arena, "the text is longer than the limit of %s bytes",
                           show_count(FORMULA_MAX_TEXT).text);
    return (struct value){.kind = VALUE_TEXT,
                          .text = arena_dup(call->scope->arena, strbuf_text(&out))};
}

static struct value rule_measure(const struct call *call)
{
    struct measure what = {.kind = call->node->operation->measure};
    struct value checked = need_texts(call);
    if (checked.kind == VALUE_FAULT)
        return checked;
    if (call->scope->checking)
        return value_number(NAN, measure_is_bytes(what.kind) ? UNIT_BYTES : UNIT_NONE);
    size_t path = what.kind == MEASURE_COUNT;
    if (what.kind == MEASURE_COUNT)
        what.pattern = call->args[0].text;
    return call->scope->measure(call->scope, path < call->count ? call->args[path].text : NULL,
                                what);
}

/* Defines a computation on x, the first argument, and y, the last. */
#define COMPUTE(name, expression)                                                                  \
    static double compute_##name(const struct value *args, size_t count)                           \
    {                                                                                              \
        double x = args[0].number, y __attribute__((unused)) = args[count - 1].number;             \
        return expression;                                                                         \
    }

COMPUTE(add, x + y)
COMPUTE(subtract, compare(x, y) ? x - y : 0)
COMPUTE(multiply, (x * y))
COMPUTE(divide, x / y)
COMPUTE(power, pow(x, y))
COMPUTE(negate, 0 - x)
COMPUTE(below, compare(x, y) < 0)
COMPUTE(at_most, compare(x, y) <= 0)
COMPUTE(above, compare(x, y) > 0)
COMPUTE(at_least, compare(x, y) >= 0)
COMPUTE(invert, x == 0)
COMPUTE(clamp, fmin(fmax(x, args[1].number), y))
COMPUTE(ceil, ceil(units_snap(x)))
COMPUTE(floor, floor(units_snap(x)))
COMPUTE(round, round(units_snap(2 * x) / 2))
COMPUTE(roundup, y > 0 ? ceil(units_snap(x / y)) * y : NAN)
COMPUTE(sqrt, sqrt(x))
COMPUTE(log, log(x))
COMPUTE(log2, log2(x))

static double fold(const struct value *args, size_t count, double (*pick)(double, double))
{
    double best = args[0].number;
    for (size_t i = 1; i < count; i++)
        best = pick(best, args[i].number);
    return best;
}

COMPUTE(min, fmin(x, fold(args, count, fmin)))
COMPUTE(max, fmax(x, fold(args, count, fmax)))

static double compute_bucket(const struct value *args, size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (compare(args[0].number, args[i].number) <= 0)
            return args[i].number;
    return args[0].number;
}

#define MANY FORMULA_MAX_ARGUMENTS
#define MEASURES(kind) .rule = rule_measure, .measures = true, .measure = kind

static const struct operation operations[] = {
    {"+", .rule = rule_same, .compute = compute_add},
    {"-", .rule = rule_same, .compute = compute_subtract},
    {"*", .rule = rule_product, .compute = compute_multiply},
    {"/", .rule = rule_product, .compute = compute_divide},
    {"^", .rule = rule_power, .compute = compute_power},
    {"negate", .rule = rule_same, .compute = compute_negate},
    {"<", .rule = rule_compare, .compute = compute_below},
    {"<=", .rule = rule_compare, .compute = compute_at_most},
    {">", .rule = rule_compare, .compute = compute_above},
    {">=", .rule = rule_compare, .compute = compute_at_least},
    {"==", .rule = rule_equal},
    {"!=", .rule = rule_equal},
    {"not", .rule = rule_not, .compute = compute_invert},
    {"and", .lazy = LAZY_AND},
    {"or", .lazy = LAZY_OR},
    {"min", "min(a, b, ...)", 1, MANY, .rule = rule_same, .compute = compute_min},
    {"max", "max(a, b, ...)", 1, MANY, .rule = rule_same, .compute = compute_max},
    {"clamp", "clamp(x, lo, hi)", 3, 3, .rule = rule_clamp, .compute = compute_clamp},
    {"ceil", "ceil(x)", 1, 1, .rule = rule_same, .compute = compute_ceil},
    {"floor", "floor(x)", 1, 1, .rule = rule_same, .compute = compute_floor},
    {"round", "round(x)", 1, 1, .rule = rule_same, .compute = compute_round},
    {"roundup", "roundup(x, step)", 2, 2, .rule = rule_same, .compute = compute_roundup},
    {"bucket", "bucket(x, b1, b2, ...)", 2, MANY, .rule = rule_same, .compute = compute_bucket},
    {"sqrt", "sqrt(x)", 1, 1, .rule = rule_root, .compute = compute_sqrt},
    {"log", "log(x)", 1, 1, .rule = rule_logarithm, .compute = compute_log},
    {"log2", "log2(x)", 1, 1, .rule = rule_logarithm, .compute = compute_log2},
    {"if", "if(condition, a, b)", 3, 3, .lazy = LAZY_IF},
    {"default", "default(x, fallback)", 2, 2, .lazy = LAZY_DEFAULT},
    {"replace", "replace(text, old, new)", 3, 3, .rule = rule_text, .write = strings_replace},
    {"sub", "sub(text, \"REGEX\", new)", 3, 3, .rule = rule_text, .write = strings_sub},
    {"basename", "basename(path)", 1, 1, .rule = rule_text, .write = strings_basename},
    {"dirname", "dirname(path)", 1, 1, .rule = rule_text, .write = strings_dirname},
    {"size", "size(PATH)", 0, 1, MEASURES(MEASURE_SIZE)},
    {"disk_size", "disk_size(PATH)", 0, 1, MEASURES(MEASURE_DISK_SIZE)},
    {"lines", "lines(PATH)", 0, 1, MEASURES(MEASURE_LINES)},
    {"records", "records(PATH)", 0, 1, MEASURES(MEASURE_RECORDS)},
    {"residues", "residues(PATH)", 0, 1, MEASURES(MEASURE_RESIDUES)},
    {"count", "count(\"REGEX\") or count(\"REGEX\", PATH)", 1, 2, MEASURES(MEASURE_COUNT)},
};

const struct operation *operation_find(const char *name, bool is_function)
{
    for (size_t i = 0; i < ARRAY_LEN(operations); i++)
        if (!operations[i].usage == !is_function && strcasecmp(operations[i].name, name) == 0)
            return &operations[i];
    return NULL;
}

const char *operation_nearest(const char *name)
{
    struct nearest search = {.typed = name};
    for (size_t i = 0; i < ARRAY_LEN(operations); i++)
        if (operations[i].usage)
            nearest_offer(&search, operations[i].name);
    return search.best;
}
