/* Turns text into a tree, by recursive descent. */
#include <ctype.h>
#include <math.h>
#include <strings.h>

#include "base/text.h"
#include "formula/strings.h"
#include "formula/tree.h"

struct formula_parser {
    struct formula *formula;
    const char *text;
    size_t at;  /* always past any white space */
    size_t end; /* of the last thing read */
    int nesting;
    struct error *err;
};

/* From the loosest to the tightest. Within a level, longer spellings come first. */
enum level { OR, AND, NOT, COMPARISON, SUM, PRODUCT, SIGN, POWER };

static const char *const operators[][7] = {
    [OR] = {"or"},       [AND] = {"and"},
    [NOT] = {"not"},     [COMPARISON] = {"<=", ">=", "==", "!=", "<", ">"},
    [SUM] = {"+", "-"},  [PRODUCT] = {"*", "/"},
    [SIGN] = {"-", "+"}, [POWER] = {"^"},
};

/* What people bring from other languages. The first that matches wins. */
static const struct {
    const char *typed, *hint;
} mistakes[] = {
    {"*", "a power is written with ^, as in atoms^2"},
    {"/", "for whole division, write floor(a / b); a path goes in double quotes"},
    {"&", "write 'and'"},
    {"|", "write 'or'"},
    {"!", "write 'not'"},
    {"=", "to compare, write ==, <= or >="},
    {"%", "for a percentage, multiply, as in size * 1.2"},
    {"?", "write if(condition, a, b)"},
    {"{", "names in a formula have no braces: size, not {size}"},
    {"$", "a formula cannot read shell variables; inside double quotes the shell fills them in"},
    {",", "numbers have a decimal point and no thousands separator, as in 1.5G"},
    {")", "a value is missing, or this bracket closes nothing"},
};

static struct formula_node *parse_level(struct formula_parser *p, enum level level);

PRINTF(4, 5)
static struct formula_node *fail(struct formula_parser *p, size_t at, size_t length,
                                 const char *format, ...)
{
    va_list args;
    va_start(args, format);
    str_set(&p->err->what, str_vprintf(format, args));
    va_end(args);
    formula_point(p->formula, at, length, p->err);
    return NULL;
}

static void advance(struct formula_parser *p, size_t length)
{
    p->end = p->at + length;
    p->at = p->end + strspn(p->text + p->end, " \t\r\n");
}

static bool is_letter(char c)
{
    return isalpha((unsigned char)c) || c == '_' || (unsigned char)c >= 0x80;
}

/* Dots may be inside a name, for col.time. */
static size_t name_length(const char *text)
{
    size_t length = 0;
    while (is_letter(text[length]) ||
           (length && (isdigit((unsigned char)text[length]) || text[length] == '.')))
        length++;
    return length;
}

bool formula_is_name(const char *text)
{
    return *text && !text[name_length(text)] && !strchr(text, '.') && !operation_find(text, false);
}

static bool take(struct formula_parser *p, const char *token)
{
    const char *here = p->text + p->at;
    size_t length = strlen(token);
    if (strncasecmp(here, token, length) != 0 || (is_letter(*token) && name_length(here) != length))
        return false;
    advance(p, length);
    return true;
}

static const char *take_operator(struct formula_parser *p, enum level level)
{
    for (const char *const *token = operators[level]; *token; token++)
        if (take(p, *token))
            return *token;
    return NULL;
}

static struct formula_node *unexpected(struct formula_parser *p, const char *wanted)
{
    const char *here = p->text + p->at;
    if (!*here)
        return fail(p, p->end, 0, "the formula ends where %s should follow", wanted);
    size_t length = MAX(name_length(here), 1);
    if (isalnum((unsigned char)*here) || *here == '(')
        error_hint(p->err, "to multiply, write *, as in 3 * size");
    for (size_t i = 0; i < ARRAY_LEN(mistakes); i++)
        if (str_starts(here, mistakes[i].typed))
            error_hint(p->err, "%s", mistakes[i].hint);
    return fail(p, p->at, length, "expected %s, not '%.*s'", wanted, (int)MIN(length, 60), here);
}

/* A node for the text from `start` to what was last read. */
static struct formula_node *new_node(struct formula_parser *p, size_t start)
{
    struct formula_node *node = arena_alloc(&p->formula->arena, sizeof *node);
    *node = (struct formula_node){.name = -1, .height = 1, .at = start, .length = p->end - start};
    return node;
}

static struct formula_node *new_operation(struct formula_parser *p, size_t start,
                                          const struct operation *operation,
                                          struct formula_node *const *args, size_t count)
{
    struct formula_node *node = new_node(p, start);
    node->operation = operation;
    node->args = arena_alloc(&p->formula->arena, count * sizeof(void *));
    node->arg_count = count;
    for (size_t i = 0; i < count; i++) {
        node->args[i] = args[i];
        node->height = MAX(node->height, args[i]->height + 1);
    }
    if (node->height > FORMULA_MAX_HEIGHT)
        return fail(p, start, node->length, "the formula is deeper than the limit of %s operations",
                    show_count(FORMULA_MAX_HEIGHT).text);
    return node;
}

static struct formula_node *parse_nested(struct formula_parser *p, enum level level)
{
    if (p->nesting == FORMULA_MAX_NESTING)
        return fail(p, p->at, 0, "the formula is nested deeper than the limit of %d levels",
                    FORMULA_MAX_NESTING);
    p->nesting++;
    struct formula_node *node = parse_level(p, level);
    p->nesting--;
    return node;
}

static struct formula_node *parse_number(struct formula_parser *p)
{
    size_t start = p->at;
    struct amount amount;
    if (!units_scan(p->text + start, p->formula->setting, &amount, p->err)) {
        formula_point(p->formula, start, amount.length, p->err);
        return NULL;
    }
    if (!isfinite(amount.number))
        return fail(p, start, amount.length, "the number is too large");
    advance(p, amount.length);
    struct formula_node *node = new_node(p, start);
    node->literal = value_number(amount.number, amount.unit);
    if (amount.number == 0 && !amount.unit)
        node->literal.kind = VALUE_ZERO;
    return node;
}

/* Backslashes stay, for patterns, except before the closing quote. */
static const char *read_quoted(struct formula_parser *p)
{
    const char *here = p->text + p->at;
    AUTO(strbuf_free) struct strbuf text = {0};
    size_t i = 1;
    for (; here[i] && here[i] != *here; i++) {
        if (here[i] == '\\' && here[i + 1] == '\\')
            strbuf_putc(&text, here[i++]);
        else if (here[i] == '\\' && here[i + 1] == *here)
            i++;
        strbuf_putc(&text, here[i]);
    }
    if (!here[i]) {
        fail(p, p->at, i, "this text has no closing quote");
        return NULL;
    }
    advance(p, i + 1);
    return arena_dup(&p->formula->arena, strbuf_text(&text));
}

static bool at_quote(const struct formula_parser *p)
{
    return p->text[p->at] == '"' || p->text[p->at] == '\'';
}

static struct formula_node *parse_text(struct formula_parser *p)
{
    size_t start = p->at;
    const char *text = read_quoted(p);
    if (!text)
        return NULL;
    struct formula_node *node = new_node(p, start);
    node->literal = (struct value){.kind = VALUE_TEXT, .text = text};
    return node;
}

/* A pattern that is not written in quotes is checked when it is used. */
static bool check_pattern(struct formula_parser *p, const struct formula_node *node)
{
    AUTO(error_clear) struct error why = {0};
    return node->literal.kind != VALUE_TEXT || strings_check_pattern(node->literal.text, &why) ||
           fail(p, node->at, node->length, "%s", why.what);
}

static bool note_measure(struct formula_parser *p, const struct formula_node *node)
{
    struct measure what = {.kind = node->operation->measure};
    if (what.kind == MEASURE_COUNT) {
        const struct formula_node *pattern = node->args[0];
        if (pattern->literal.kind != VALUE_TEXT) {
            error_hint(p->err, "write it as in count(\"^ATOM\"), or count(\"^ATOM\", PATH)");
            return fail(p, pattern->at, pattern->length, "count needs a pattern in quotes first");
        }
        if (!check_pattern(p, pattern))
            return false;
        what.pattern = pattern->literal.text;
    }
    *ARRAY_PUSH(p->formula->measures, p->formula->measure_count) = what;
    return true;
}

static struct formula_node *parse_call(struct formula_parser *p, size_t start, const char *name)
{
    const struct operation *function = operation_find(name, true);
    if (!function) {
        const char *nearest = operation_nearest(name);
        if (nearest)
            error_hint(p->err, "did you mean %s?", operation_find(nearest, true)->usage);
        return fail(p, start, strlen(name), "unknown function '%.60s'", name);
    }
    struct formula_node *args[FORMULA_MAX_ARGUMENTS] = {0};
    size_t count = 0;
    while (!take(p, ")")) {
        if (count && !take(p, ","))
            return unexpected(p, "',' or ')'");
        if (count == FORMULA_MAX_ARGUMENTS)
            return fail(p, p->at, 0, "more than the limit of %d arguments", FORMULA_MAX_ARGUMENTS);
        if (!(args[count++] = parse_nested(p, OR)))
            return NULL;
    }
    if (count < function->min_args || count > function->max_args) {
        error_hint(p->err, "write %s", function->usage);
        return fail(p, start, p->end - start, "%s cannot take %zu argument%s", function->name,
                    count, plural((int64_t)count));
    }
    if (function->write == strings_sub && count > 1 && !check_pattern(p, args[1]))
        return NULL;
    struct formula_node *node = new_operation(p, start, function, args, count);
    return node && (!function->measures || note_measure(p, node)) ? node : NULL;
}

static struct formula_node *new_name(struct formula_parser *p, size_t start, const char *name)
{
    struct formula *formula = p->formula;
    struct formula_node *node = new_node(p, start);
    size_t i = 0;
    while (i < formula->name_count && !str_equal(formula->names[i].text, name))
        i++;
    if (i == formula->name_count)
        *ARRAY_PUSH(formula->names, formula->name_count) =
            (struct formula_name){.text = name, .at = start, .length = node->length};
    node->name = (int)i;
    return node;
}

static struct formula_node *parse_name(struct formula_parser *p)
{
    size_t start = p->at, length = name_length(p->text + start);
    const char *name = arena_ndup(&p->formula->arena, p->text + start, length);
    if (strcasecmp(name, "and") == 0 || strcasecmp(name, "or") == 0 || strcasecmp(name, "not") == 0)
        return unexpected(p, "a value");
    advance(p, length);
    if (strcasecmp(name, "col.") == 0 && at_quote(p)) {
        const char *column = read_quoted(p);
        AUTO(str_free) char *whole = column ? str_printf("col.%s", column) : NULL;
        return whole ? new_name(p, start, arena_dup(&p->formula->arena, whole)) : NULL;
    }
    return take(p, "(") ? parse_call(p, start, name) : new_name(p, start, name);
}

static struct formula_node *parse_operand(struct formula_parser *p)
{
    size_t start = p->at;
    if (units_starts_number(p->text + start))
        return parse_number(p);
    if (at_quote(p))
        return parse_text(p);
    if (is_letter(p->text[start]))
        return parse_name(p);
    if (!take(p, "("))
        return unexpected(p, "a value");
    struct formula_node *node = parse_nested(p, OR);
    return !node || take(p, ")") ? node : unexpected(p, "an operator or ')'");
}

static struct formula_node *parse_prefix(struct formula_parser *p, enum level level)
{
    size_t start = p->at;
    const char *token = take_operator(p, level);
    if (!token)
        return parse_level(p, level + 1);
    struct formula_node *operand = parse_nested(p, level);
    if (!operand || *token == '+')
        return operand;
    return new_operation(p, start, operation_find(level == NOT ? "not" : "negate", false), &operand,
                         1);
}

static struct formula_node *parse_level(struct formula_parser *p, enum level level)
{
    if (level == NOT || level == SIGN)
        return parse_prefix(p, level);
    size_t start = p->at;
    struct formula_node *left = level == POWER ? parse_operand(p) : parse_level(p, level + 1);
    const char *token;
    for (int chained = 0; left && (token = take_operator(p, level)); chained++) {
        if (level == COMPARISON && chained) {
            error_hint(p->err, "join two comparisons with 'and', as in 1 < x and x < 9");
            return fail(p, p->end - strlen(token), strlen(token), "comparisons do not chain");
        }
        struct formula_node *args[] = {left, level == POWER ? parse_nested(p, SIGN)
                                                            : parse_level(p, level + 1)};
        left = args[1] ? new_operation(p, start, operation_find(token, false), args, 2) : NULL;
    }
    return left;
}

static const struct formula_node *parse_whole(struct formula_parser *p)
{
    if (strlen(p->text) > FORMULA_MAX_LENGTH)
        return fail(p, 0, 0, "the formula is longer than the limit of %s bytes",
                    show_count(FORMULA_MAX_LENGTH).text);
    advance(p, 0);
    if (!p->text[p->at])
        return fail(p, 0, 0, "the formula is empty");
    struct formula_node *root = parse_level(p, OR);
    return root && p->text[p->at] ? unexpected(p, "an operator") : root;
}

struct formula *formula_parse(const char *text, const char *label, const char *where,
                              enum unit setting, struct error *err)
{
    struct formula *formula = xcalloc(1, sizeof *formula);
    formula->text = arena_dup(&formula->arena, text);
    formula->label = arena_dup(&formula->arena, label);
    formula->where = arena_dup(&formula->arena, where ? where : label);
    formula->setting = setting;
    formula->root = parse_whole(
        &(struct formula_parser){.formula = formula, .text = formula->text, .err = err});
    if (!formula->root) {
        formula_free(formula);
        return NULL;
    }
    formula->height = formula->root->height;
    return formula;
}

void formula_free(struct formula *formula)
{
    if (!formula)
        return;
    free(formula->names);
    free(formula->measures);
    arena_free(&formula->arena);
    free(formula);
}
