#include "diagnose/rulebook.h"

#include <ctype.h>
#include <math.h>

#include "diagnose/pattern.h"

static const struct rule_family *const rule_families[] = {
    &rules_quoted, &rules_scheduler, &rules_survived, &rules_lookalike,
    &rules_device, &rules_storage,   &rules_memory,   &rules_ending,
};

#define NUMBER "(?<![\\w.,])\\d[\\d,]*(?:\\.\\d*)?(?:e\\+?\\d+)?"
#define SIZE NUMBER "[ -]?(?:[kmgtpezy]i?b?|[kmg]?bytes?|(?:kilo|mega|giga|tera)bytes?|b)\\b"

/* "allocated" is left out on purpose: it is what a program has, not what it wanted. */
static const char WANTED[] =
    "(?J)(?:alloc(?:ate|ating|ation)?|\\bm?map|reserve|request(?:ed|ing)?|needs?|requires?|"
    "at least|killed: p?v?mem)\\b[^\\d;]{0,45}?(?<size>" SIZE ")"
    "|StepId=\\S+ exceeded memory limit \\((?<size>\\d+) >"
    "|(?:alloc|allocate|allocation)\\b[^\\d;]{0,30}\\b(?:size|bytes)[ =:]+(?:of )?"
    "(?<size>\\d{4,})\\b(?!\\.\\d| ?[a-z])"
    "|\\b[mc]alloc\\((?<size>\\d{4,})\\)|(?<size>" SIZE ") (?:requested|required|needed)"
    "|(?:map|alloc)\\w*\\(size=(?<size>\\d{4,})\\)";
/* As calloc takes it. */
static const char ITEMS[] =
    "alloc\\w*\\b[^\\d;]{0,30}(?<count>\\d+)(?: (?:elements|items|objects))?"
    "(?: of(?: size)? | ?[x*] ?)(?<size>\\d+)\\b(?!\\.\\d| ?[kmgt]i?b\\b)";
static const char HELD[] = "(?J)(?<size>" SIZE ") (?:already allocated|is allocated by)"
                           "|allocated so far: (?<size>" SIZE ")";

struct compiled_rule {
    struct rule rule;
    struct pattern *pattern;
};

struct rulebook {
    struct compiled_rule *entries; /* the user's, then, once any is needed, the built-in ones */
    size_t count;
    struct pattern *wanted, *items, *held;
};

static bool add_user_rule(struct rulebook *book, const struct log_rule *rule, struct error *err)
{
    bool is_ending = status_is_failure(rule->status) || rule->status == STATUS_INTERRUPTED ||
                     rule->status == STATUS_CANCELLED;
    if (!is_ending) {
        error_hint(err, "give the cause of a failure, such as out_of_memory or error");
        return error_set(err, "a log rule cannot have the status '%s'", status_name(rule->status));
    }
    struct pattern *pattern = pattern_new(rule->match, false, err);
    if (!pattern)
        return false;
    *ARRAY_PUSH(book->entries, book->count) =
        (struct compiled_rule){{ROLE_USER, rule->status, rule->detail, rule->match}, pattern};
    return true;
}

struct rulebook *rulebook_new(const struct log_rules *user, struct error *err)
{
    struct rulebook *book = xcalloc(1, sizeof(*book));
    for (size_t i = 0; user && i < user->count; i++) {
        if (add_user_rule(book, &user->items[i], err))
            continue;
        if (user->items[i].where)
            error_where(err, "%s", user->items[i].where);
        rulebook_free(book);
        return NULL;
    }
    return book;
}

void rulebook_free(struct rulebook *book)
{
    if (!book)
        return;
    for (size_t i = 0; i < book->count; i++)
        pattern_free(&book->entries[i].pattern);
    pattern_free(&book->wanted);
    pattern_free(&book->items);
    pattern_free(&book->held);
    free(book->entries);
    free(book);
}

static void compile_builtins(struct rulebook *book)
{
    for (size_t family = 0; family < ARRAY_LEN(rule_families); family++) {
        for (size_t i = 0; i < rule_families[family]->count; i++) {
            const struct rule *rule = &rule_families[family]->rules[i];
            struct compiled_rule entry = {*rule, pattern_builtin(rule->pattern)};
            *ARRAY_PUSH(book->entries, book->count) = entry;
        }
    }
    book->wanted = pattern_builtin(WANTED);
    book->items = pattern_builtin(ITEMS);
    book->held = pattern_builtin(HELD);
}

const struct rule *rulebook_match(struct rulebook *book, const char *line)
{
    static const struct rule plain = {.role = ROLE_PLAIN};
    if (!book->wanted)
        compile_builtins(book);
    for (size_t i = 0; i < book->count; i++)
        if (pattern_matches(book->entries[i].pattern, line))
            return &book->entries[i].rule;
    return &plain;
}

/* "25,600,000 bytes", "7.5 Gb", "7,5 Go" */
static double parse_size(const char *text)
{
    static const char prefixes[] = "kmgtpezy";
    AUTO(strbuf_free) struct strbuf digits = {0};
    for (const char *at = text; *at; at++) {
        if (*at != ',')
            strbuf_putc(&digits, *at);
        else if (strspn(at + 1, "0123456789") != 3)
            strbuf_putc(&digits, '.');
    }
    char *unit;
    double number = strtod(strbuf_text(&digits), &unit);
    unit += strspn(unit, " -");
    const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
    double bytes = prefix ? number * pow(1024, (double)(prefix - prefixes + 1)) : number;
    return bytes > 0 ? bytes : 0;
}

static double captured_size(struct pattern *pattern, const char *line)
{
    AUTO(str_free) char *text = pattern_capture(pattern, line, "size");
    return text ? parse_size(text) : 0;
}

double rulebook_wanted_bytes(struct rulebook *book, const struct rule *rule, const char *line)
{
    for (size_t i = 0; rule->role == ROLE_USER && i < book->count; i++)
        if (&book->entries[i].rule == rule)
            return captured_size(book->entries[i].pattern, line);
    AUTO(str_free) char *count = pattern_capture(book->items, line, "count");
    if (count)
        return parse_size(count) * captured_size(book->items, line);
    return captured_size(book->wanted, line);
}

double rulebook_held_bytes(struct rulebook *book, const char *line)
{
    return captured_size(book->held, line);
}
