#include "diagnose/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* Compiling to machine code pays only for a pattern that is used this often. */
enum { USES_BEFORE_JIT = 200, MATCH_STEPS = 200000 };

struct pattern {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    size_t uses;
};

struct pattern *pattern_new(const char *source, bool any_case, struct error *err)
{
    int problem;
    PCRE2_SIZE offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED,
                                     any_case ? PCRE2_CASELESS : 0, &problem, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR message[200];
        pcre2_get_error_message(problem, message, sizeof(message));
        error_write_what(err, "bad pattern '%s': %s, at character %zu", source,
                         (const char *)message, (size_t)offset);
        return NULL;
    }
    struct pattern *pattern = xcalloc(1, sizeof(*pattern));
    pattern->code = code;
    pattern->match = pcre2_match_data_create_from_pattern(code, NULL);
    pattern->limits = pcre2_match_context_create(NULL);
    if (!pattern->match || !pattern->limits)
        abort();
    pcre2_set_match_limit(pattern->limits, MATCH_STEPS);
    return pattern;
}

struct pattern *pattern_builtin(const char *source)
{
    struct error err = {0};
    struct pattern *pattern = pattern_new(source, true, &err);
    if (!pattern) {
        error_print(&err, stderr);
        abort();
    }
    return pattern;
}

void pattern_free(struct pattern **pattern)
{
    if (!*pattern)
        return;
    pcre2_match_context_free((*pattern)->limits);
    pcre2_match_data_free((*pattern)->match);
    pcre2_code_free((*pattern)->code);
    free(STEAL(*pattern));
}

bool pattern_matches(struct pattern *pattern, const char *text)
{
    if (++pattern->uses == USES_BEFORE_JIT)
        pcre2_jit_compile(pattern->code, PCRE2_JIT_COMPLETE);
    return pcre2_match(pattern->code, (PCRE2_SPTR)text, strlen(text), 0, 0, pattern->match,
                       pattern->limits) > 0;
}

char *pattern_capture(struct pattern *pattern, const char *text, const char *group)
{
    PCRE2_UCHAR *found;
    PCRE2_SIZE length;
    if (!pattern_matches(pattern, text) ||
        pcre2_substring_get_byname(pattern->match, (PCRE2_SPTR)group, &found, &length) != 0)
        return NULL;
    char *copy = str_ndup((const char *)found, length);
    pcre2_substring_free(found);
    return copy;
}
