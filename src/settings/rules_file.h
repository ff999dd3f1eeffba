/* rules_file: the user's own log rules (--rules), as YAML: a list of {match, status, detail},
 * bare or under the key `rules`. The diagnoser checks the patterns. */
#pragma once

#include "base/error.h"
#include "model/log_rule.h"

/* Fills zeroed rules, which the caller frees in either case. A NULL path gives no rules. */
bool rules_file_read(const char *path, struct log_rules *rules, struct error *err);
