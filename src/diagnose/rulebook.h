/* rulebook: the compiled rules, the user's and the built-in ones, applied to one line. */
#pragma once

#include "base/error.h"
#include "diagnose/rules.h"
#include "model/log_rule.h"

struct rulebook;

/* Borrows `user`, which may be NULL. NULL on failure. */
struct rulebook *rulebook_new(const struct log_rules *user, struct error *err);
void rulebook_free(struct rulebook *book); /* accepts NULL */

/* The first rule that the line matches, or one with ROLE_PLAIN. */
const struct rule *rulebook_match(struct rulebook *book, const char *line);

/* The bytes that a line which matched `rule` says were wanted, or 0. */
double rulebook_wanted_bytes(struct rulebook *book, const struct rule *rule, const char *line);
/* The bytes that a device allocator's message says were held already, or 0. */
double rulebook_held_bytes(struct rulebook *book, const char *line);
