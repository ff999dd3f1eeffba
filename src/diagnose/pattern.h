/* pattern: a compiled regular expression over bytes. For one thread at a time. */
#pragma once

#include "base/error.h"

struct pattern;

/* NULL on failure, with err set. */
struct pattern *pattern_new(const char *source, bool any_case, struct error *err);
/* For snug's own patterns, in any letter case: a bad one aborts. */
struct pattern *pattern_builtin(const char *source) __attribute__((returns_nonnull));
void pattern_free(struct pattern **pattern); /* for AUTO */

/* A match that would take too long counts as none. */
bool pattern_matches(struct pattern *pattern, const char *text);
/* What a named group took in the match, as an owned string; NULL with no match or no group. */
char *pattern_capture(struct pattern *pattern, const char *text, const char *group);
