/* log_rule: the user's own rules for reading a failed program's log. */
#pragma once

#include "base/str.h"
#include "model/status.h"

/* Strings are owned. */
struct log_rule {
    char *match; /* a PCRE2 pattern, tried on each line; a group named `size` says what is needed */
    enum status status;
    char *detail; /* shown in place of the line, or NULL */
    char *where;  /* "rules.yaml:3:12" */
};

/* They are tried in order, before the built-in ones. */
struct log_rules {
    struct log_rule *items;
    size_t count;
};

static inline void log_rules_free(struct log_rules *rules)
{
    for (size_t i = 0; i < rules->count; i++) {
        free(rules->items[i].match);
        free(rules->items[i].detail);
        free(rules->items[i].where);
    }
    free(rules->items);
    *rules = (struct log_rules){0};
}
